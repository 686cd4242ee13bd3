"""NumPy's NPY: a plain table, or a structured array."""

from pathlib import Path

import numpy as np

from relpu_pyg.io import _arrays, _columns
from relpu_pyg.io.cloud import Cloud, Stream


def read(path: Path) -> Cloud:
    with path.open("rb") as file:
        return _arrays.from_array(np.lib.format.read_array(file, allow_pickle=False))


def write(path: Path, stream: Stream) -> list[str]:
    """A plain table has no names, so it holds only fields that their values or their place identify."""
    fields, structured = stream.first.fields, stream.header.structured
    held = [name for name in fields if structured or name in ("intensity", "color", "normal") or name[:6] == "column"]
    held.sort(key=lambda name: not structured and name != "intensity")
    sample = _columns.to_columns(_columns.select(stream.first[:1], held))
    floats = [values.dtype for values in sample.values() if values.dtype.kind == "f"]
    dtype = _columns.record_dtype(sample) if structured else np.result_type(*floats)
    shape = (int(stream.count),) if structured else (int(stream.count), len(sample))
    with path.open("wb") as file:
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in stream.chunks:
            columns = _columns.to_columns(_columns.select(chunk, held))
            rows = _columns.to_records(columns, dtype) if structured else np.stack(list(columns.values()), axis=1)
            file.write(np.ascontiguousarray(rows, dtype).data)
    return [name for name in fields if name not in held]
