"""NumPy's NPY: a plain table, or a structured array."""

from pathlib import Path

import numpy as np

from relpu_pyg.io import _arrays, _columns, _numbers
from relpu_pyg.io.cloud import Cloud, Stream
from relpu_pyg.io.errors import FileError
from relpu_pyg.io.layout import Layout


def read(path: Path, layout: Layout | None) -> Cloud:
    with path.open("rb") as file:
        return _arrays.from_array(np.lib.format.read_array(file, allow_pickle=False), layout)


def write(path: Path, stream: Stream) -> list[str]:
    fields, structured = stream.first.fields, stream.header.structured
    held = list(fields) if structured else _held_by_table(fields)
    sample = _columns.to_columns(_columns.select(stream.first, held))
    dtype = _columns.record_dtype(sample) if structured else _table_dtype(sample)
    shape = (int(stream.count),) if structured else (int(stream.count), len(sample))
    with path.open("wb") as file:
        file.write(_header(dtype, shape))
        for chunk in stream.chunks:
            columns = _columns.to_columns(_columns.select(chunk, held))
            file.write((_columns.to_records(columns, dtype) if structured else _to_table(columns, dtype)).data)
    return [name for name in fields if name not in held]


def _held_by_table(fields: dict[str, np.ndarray]) -> list[str]:
    """A plain table has no names, so it holds only fields that their values or their place identify."""
    held = [name for name in fields if name in ("intensity", "color", "normal") or name.startswith("column")]
    held = [name for name in held if _numbers.fits_float(fields[name], np.float64)]
    return sorted(held, key=lambda name: name != "intensity")


def _table_dtype(columns: dict[str, np.ndarray]) -> np.dtype:
    dtype = np.result_type(*(values.dtype for values in columns.values() if values.dtype.kind == "f"))
    return dtype if all(_numbers.fits_float(values, dtype) for values in columns.values()) else np.dtype(np.float64)


def _to_table(columns: dict[str, np.ndarray], dtype: np.dtype) -> np.ndarray:
    for name, values in columns.items():
        if not _numbers.fits_float(values, dtype):
            raise FileError(f"a table of {dtype} would round the integers in {name}; write .npz")
    return np.ascontiguousarray(np.stack(list(columns.values()), axis=1, dtype=dtype))


def _header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """Version 1.0, whose text is a Python literal. NumPy's writer for it does not escape names beyond Latin-1."""
    text = ascii({"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape})
    magic = np.lib.format.magic(1, 0)
    padding = -(len(magic) + 2 + len(text) + 1) % 64  # The data starts at a multiple of 64 bytes.
    body = f"{text}{' ' * padding}\n".encode()
    return magic + len(body).to_bytes(2, "little") + body
