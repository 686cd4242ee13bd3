"""PCL's PCD: text, binary and compressed, organised or not, from version 0.5 on."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lzf
import numpy as np

from relpu_pyg.io import _color, _columns, _frames, _numbers, _table
from relpu_pyg.io._names import AXES, VECTORS
from relpu_pyg.io.cloud import Cloud, Stream
from relpu_pyg.io.errors import FileError

_PADDING = "_"
_NO_POSE = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
_PCL_NAMES = {"nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}
#: PCL finds these fields only if they are float32, and Open3D reads any other float as zero.
_SINGLE_PRECISION = (*AXES, *VECTORS["normal"], "intensity", "curvature")


class _Field(NamedTuple):
    name: str
    dtype: np.dtype
    repeats: int  # PCD's COUNT


class _Description(NamedTuple):
    fields: list[_Field]
    points: int
    height: int  # above 1 in an organised cloud
    viewpoint: tuple[float, ...]
    encoding: str
    lines: int  # in the header


def read(path: Path) -> Cloud:
    with path.open("rb") as file:
        description = _read_header(file)
        if not description.points:
            raise FileError("the file holds no points")
        readers = {"ascii": _read_text, "binary": _read_binary, "binary_compressed": _read_compressed}
        if description.encoding not in readers:
            raise FileError(f"the PCD header is not valid: DATA is {description.encoding!r}")
        found = readers[description.encoding](file, description)
    columns: dict[str, np.ndarray] = {}
    for name, values in found.items():
        if len(values) < description.points:
            raise FileError(f"the file is cut short: it announces {description.points} points and holds {len(values)}")
        if _color.is_packed(name, values) and values.itemsize == 4:
            columns |= _color.split_bits(name, values)
        elif not name.startswith(f"{_PADDING} "):
            columns[name] = values
    cloud = _columns.from_columns(columns)
    cloud.header = replace(_frames.organised(cloud.pos, description.height), viewpoint=description.viewpoint)
    if description.viewpoint != _NO_POSE:  # Every file has a viewpoint, so the default one says nothing.
        cloud.header = replace(cloud.header, sensors=np.array([description.viewpoint[:3]]))
    return cloud


def _read_header(file: BinaryIO) -> _Description:
    """Only the fields' names and the number of points must be there. The rest defaults as it does in PCL."""
    entries: dict[str, list[str]] = {}
    lines = 0
    while "DATA" not in entries:
        if not (line := file.readline()):
            raise FileError("not a PCD file, or cut short: the header has no DATA line")
        key, *words = line.decode("utf-8-sig", errors="replace").split() or [""]
        entries[key.upper()] = words
        lines += 1
    names = entries.get("FIELDS") or entries.get("COLUMNS")
    if not names or not entries.keys() & {"POINTS", "WIDTH"}:
        raise FileError("the PCD header is not valid: it needs FIELDS, and POINTS or WIDTH")
    defaults = {"TYPE": "F", "SIZE": "4", "COUNT": "1"}
    kinds, sizes, counts = (entries.get(key, [default] * len(names)) for key, default in defaults.items())
    if not len(names) == len(kinds) == len(sizes) == len(counts):
        raise FileError("the PCD header is not valid: FIELDS, SIZE, TYPE and COUNT differ in length")
    fields = [
        _Field(name, np.dtype(f"<{kind.lower()}{int(size)}"), int(count))
        for name, kind, size, count in zip(names, kinds, sizes, counts, strict=True)
    ]
    height = int(entries.get("HEIGHT", ["1"])[0])
    points = int(entries["POINTS"][0]) if "POINTS" in entries else int(entries["WIDTH"][0]) * height
    viewpoint = tuple(map(float, entries.get("VIEWPOINT", ())))
    viewpoint = viewpoint if len(viewpoint) == len(_NO_POSE) else _NO_POSE
    return _Description(fields, points, height, viewpoint, entries["DATA"][0], lines)


def _column_names(field: _Field, place: int) -> list[str]:
    stem = f"{_PADDING} {place}" if field.name == _PADDING else field.name  # Padding may come more than once.
    return [stem] if field.repeats == 1 else [f"{stem}__{i:04d}" for i in range(field.repeats)]


def _record_dtype(fields: list[_Field]) -> np.dtype:
    return np.dtype([(name, field.dtype) for place, field in enumerate(fields) for name in _column_names(field, place)])


def _read_text(file: BinaryIO, description: _Description) -> dict[str, np.ndarray]:
    dtype = _record_dtype(description.fields)
    body = file.read().decode(errors="replace").split("\n")
    return _columns.from_text(_table.parse(body, description.lines + 1, len(dtype.names or ())), dtype)


def _read_binary(file: BinaryIO, description: _Description) -> dict[str, np.ndarray]:
    dtype = _record_dtype(description.fields)
    data = file.read()
    records = np.frombuffer(data, dtype, min(description.points, len(data) // dtype.itemsize))
    return {name: records[name] for name in dtype.names or ()}


def _read_compressed(file: BinaryIO, description: _Description) -> dict[str, np.ndarray]:
    """One LZF block, which holds each field for all the points in turn."""
    packed_size, size = struct.unpack("<II", file.read(8))
    fields = description.fields
    if size < description.points * _record_dtype(fields).itemsize:  # PCL stores no padding here.
        fields = [field for field in fields if field.name != _PADDING]
    packed = file.read(packed_size)
    data = lzf.decompress(packed, size) if len(packed) == packed_size else None
    if data is None or len(data) < description.points * _record_dtype(fields).itemsize:
        raise FileError("the file is cut short or damaged: its compressed block does not hold all the points")
    columns: dict[str, np.ndarray] = {}
    offset = 0
    for place, field in enumerate(fields):
        values = np.frombuffer(data, field.dtype, description.points * field.repeats, offset)
        columns |= zip(_column_names(field, place), values.reshape(-1, field.repeats).T, strict=True)
        offset += values.nbytes
    return columns


def write(path: Path, stream: Stream) -> list[str]:
    _numbers.check_single_precision(stream, ".pcd")
    sample = _flatten(stream.first[:1])
    entries: dict[str, Sequence[object]] = {
        "VERSION": ["0.7"],
        "FIELDS": list(sample),
        "SIZE": [values.itemsize for values in sample.values()],
        "TYPE": [values.dtype.kind.upper() for values in sample.values()],
        "COUNT": [1] * len(sample),
        "WIDTH": [stream.count],
        "HEIGHT": [1],
        "VIEWPOINT": stream.header.viewpoint or _NO_POSE,
        "POINTS": [stream.count],
        "DATA": ["binary"],
    }
    with path.open("wb") as file:
        file.write("".join(f"{key} {' '.join(map(str, words))}\n" for key, words in entries.items()).encode())
        for chunk in stream.chunks:
            file.write(_columns.to_records(_flatten(chunk), _columns.record_dtype(sample)).data)
    return []


def _flatten(cloud: Cloud) -> dict[str, np.ndarray]:
    """The columns under PCL's names and in its types."""
    columns = _columns.to_columns(_color.with_depth(cloud, np.uint8))
    if "color" in cloud.fields:
        columns["rgb"] = _color.pack(*(columns.pop(name) for name in VECTORS["color"]))
    columns |= {name: columns[name].astype(np.float32, copy=False) for name in _SINGLE_PRECISION if name in columns}
    return {_PCL_NAMES.get(name, name): values for name, values in columns.items()}
