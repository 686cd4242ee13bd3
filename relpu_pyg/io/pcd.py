"""PCL's PCD: text, binary and compressed, organised or not."""

from pathlib import Path
from typing import Literal

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from relpu_pyg.io import _columns, _table
from relpu_pyg.io.cloud import Cloud, Header, Stream

_PADDING = "#$%&~~"  # pypcd4's prefix for fields named `_`
_TYPES: dict[str, Literal["F", "U", "I"]] = {"f": "F", "u": "U", "i": "I"}
_PCL_NAMES = {"nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}


def read(path: Path) -> Cloud:
    with path.open("rb") as file:
        lines = []
        for line in file:
            lines.append(line.decode("utf-8-sig", errors="replace").strip())
            if lines[-1].startswith("DATA"):
                break
        else:
            raise ValueError("not a PCD file, or cut short: the header has no DATA line")
        try:
            meta = MetaData.parse_header(lines)
        except ValueError as error:
            raise ValueError(f"the PCD header is not valid: {' '.join(str(error).splitlines()[1:3])}") from error
        dtype = meta.build_dtype()
        names = dtype.names or ()
        if not meta.points:
            raise ValueError("the file holds no points")
        if meta.data == Encoding.ASCII:
            body = file.read().decode(errors="replace").split("\n")
            table = _table.parse(body, len(lines) + 1, len(names))
            columns = {name: _cast(name, values, dtype[name]) for name, values in zip(names, table.T, strict=True)}
            columns |= _columns.precise_axes(table, names)
            found = len(table)
        else:
            found = (
                (path.stat().st_size - file.tell()) // dtype.itemsize if meta.data == Encoding.BINARY else meta.points
            )
            columns = _read_binary(path) if found >= meta.points else {}
    if found < meta.points:
        raise ValueError(f"the file is cut short: it announces {meta.points} points and holds {found}")
    unpacked: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        if name.lower() in ("rgb", "rgba") and values.itemsize == 4:
            blue, green, red, alpha = np.ascontiguousarray(values).view(np.uint8).reshape(-1, 4).T
            unpacked |= {"red": red, "green": green, "blue": blue}
            if name.lower() == "rgba" and np.ptp(alpha):
                unpacked["alpha"] = alpha
        elif not name.startswith(_PADDING):
            unpacked[name] = values
    return _columns.from_columns(unpacked, Header(viewpoint=meta.viewpoint))


def _cast(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if name.lower() in ("rgb", "rgba") and _columns.is_whole(values):
        return values.astype(np.int64).astype(np.uint32)  # PCL prints the packed bits as an integer, whatever the type
    return _columns.cast(values, dtype)


def _read_binary(path: Path) -> dict[str, np.ndarray]:
    cloud = PointCloud.from_path(path)
    columns = {name: cloud.pc_data[name] for name in cloud.pc_data.dtype.names or ()}
    if cloud.metadata.data != Encoding.BINARY:
        # A compressed field of several values is stored point by point, but pypcd4 cuts it into equal runs.
        names = iter(list(columns))
        for count in cloud.metadata.count:
            parts = [next(names) for _ in range(count)]
            columns |= zip(parts, np.concatenate([columns[p] for p in parts]).reshape(-1, count).T, strict=True)
    return columns


def write(path: Path, stream: Stream) -> list[str]:
    def columns(cloud: Cloud) -> dict[str, np.ndarray]:
        flat = _columns.to_columns(_columns.with_color(cloud, np.uint8))
        if "color" in cloud.fields:
            red, green, blue = (flat.pop(name).astype(np.uint32) for name in _columns.VECTORS["color"])
            flat["rgb"] = (red << 16 | green << 8 | blue).view(np.float32)
        return {_PCL_NAMES.get(name, name): values for name, values in flat.items()}

    sample = columns(stream.first[:1])
    meta = MetaData(
        fields=tuple(sample),
        size=tuple(values.itemsize for values in sample.values()),
        type=tuple(_TYPES[values.dtype.kind] for values in sample.values()),
        count=(1,) * len(sample),
        points=stream.count,
        width=stream.count,
        viewpoint=stream.header.viewpoint or (0, 0, 0, 1, 0, 0, 0),
    )
    with path.open("wb") as file:
        file.write(meta.compose_header(Encoding.BINARY).encode())
        for chunk in stream.chunks:
            file.write(_columns.to_records(columns(chunk), _columns.record_dtype(sample)).data)
    return []
