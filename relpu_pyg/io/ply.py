"""PLY vertices, as text or binary. Faces are not parsed here, so no kind of face can stop a cloud from loading."""

import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from relpu_pyg.io import _color, _columns, _numbers, _splats, _table
from relpu_pyg.io.cloud import Cloud, Stream
from relpu_pyg.io.errors import FileError

_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double"}
_CODES = {name: code for code, name in _NAMES.items()} | {np.dtype(code).name: code for code in (*_NAMES, "i8", "u8")}
_BYTE_ORDER = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
#: PLY has no 64-bit integers. One that a double would round is stored in two properties, with these endings.
_HIGH, _LOW = "_high32", "_low32"


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None = None  # of a list's length; None for a single value


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def lists(self) -> list[str]:
        return [each.name for each in self.properties if each.length_dtype is not None]

    @property
    def dtype(self) -> np.dtype:
        """A row without its lists."""
        return np.dtype([(each.name, each.dtype) for each in self.properties if each.length_dtype is None])


def read(path: Path) -> Cloud:
    with path.open("rb") as file:
        encoding, elements, header_lines = _read_header(file)
        place = next((i for i, element in enumerate(elements) if element.name == "vertex" and element.count), None)
        if place is None:
            raise FileError("the file holds no points")
        before, vertices = elements[:place], elements[place]
        if encoding == "ascii":
            columns = _read_text(file, header_lines, sum(element.count for element in before), vertices)
        else:
            for element in before:
                _read_binary(file, element)
            records = _read_binary(file, vertices)
            columns = {name: records[name] for name in records.dtype.names or ()}
    if vertices.lists:
        warnings.warn(f"{path}: lists of values are left out: {', '.join(vertices.lists)}", stacklevel=2)
    if _splats.holds_splats(columns):
        columns = _splats.to_centres(columns, path)
    return _columns.from_columns(_join_halves(columns))


def _read_header(file: BinaryIO) -> tuple[str, list[_Element], int]:
    """The encoding, the elements, and the number of header lines."""
    if file.readline(100).decode("utf-8-sig", errors="replace").strip().lower() != "ply":
        raise FileError("not a PLY file: the first line is not 'ply'")
    encoding = ""
    elements: list[_Element] = []

    def dtype(kind: str) -> np.dtype:
        return np.dtype(_BYTE_ORDER.get(encoding, "=") + _CODES[kind])

    for number, line in enumerate(file, 2):
        match line.decode(errors="replace").split():
            case ["format", name, _] if name in _BYTE_ORDER and not elements:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                elements.append(_Element(name, int(count)))
            case ["property", "list", length, kind, name] if elements and _CODES.keys() >= {length, kind}:
                elements[-1].properties.append(_Property(name, dtype(kind), dtype(length)))
            case ["property", kind, *words] if elements and words and kind in _CODES:
                elements[-1].properties.append(_Property("_".join(words), dtype(kind)))
            case ["end_header"] if encoding:
                return encoding, elements, number
            case ["format" | "element" | "property" | "end_header", *_] as words:
                raise FileError(f"line {number} is not valid in a PLY header: {' '.join(words)[:60]!r}")
    raise FileError("the file is cut short: the header has no end_header")


def _cut_short(element: _Element, found: int) -> FileError:
    kind = "points" if element.name == "vertex" else f"rows of {element.name}"
    return FileError(f"the file is cut short: it announces {element.count} {kind} and holds {found}")


def _read_text(file: BinaryIO, header_lines: int, rows_before: int, vertices: _Element) -> dict[str, np.ndarray]:
    with io.TextIOWrapper(file, "utf-8", errors="replace") as text:
        start = header_lines + sum(1 for _ in islice(text, rows_before)) + 1
        lines: list[str] = []
        found = 0
        while found < vertices.count and (more := list(islice(text, vertices.count - found))):
            lines += more
            found += sum(not row.isspace() for row in more)
    if vertices.lists:
        lines = [line if line.isspace() else _without_lists(line, vertices.properties) for line in lines]
    columns = _table.parse(lines, start, len(vertices.dtype.names or ()))
    if found < vertices.count:
        raise _cut_short(vertices, found)
    return _columns.from_text(columns, vertices.dtype)


def _without_lists(line: str, properties: list[_Property]) -> str:
    cells, kept, at = line.split(), [], 0
    for each in properties:
        if each.length_dtype is None:
            kept.append(cells[at])
            at += 1
        else:
            at += 1 + int(cells[at])
    return " ".join(kept)


def _read_binary(file: BinaryIO, element: _Element) -> np.ndarray:
    """The element's rows without their lists. The file is left at the next element."""
    start, dtype = file.tell(), element.dtype
    if element.lists:
        values, size = _strip_lists(file.read(), element)
        file.seek(start + size)
        return np.frombuffer(values, dtype) if dtype.itemsize else np.empty(0)
    available = file.seek(0, io.SEEK_END) - start
    if available < element.count * dtype.itemsize:
        raise _cut_short(element, available // dtype.itemsize)
    file.seek(start)
    return np.fromfile(file, dtype, element.count) if dtype.itemsize else np.empty(0)


def _strip_lists(data: bytes, element: _Element) -> tuple[bytearray, int]:
    """The bytes of the single values, and the element's size. Rows differ in length, so they are walked in turn."""
    runs, values_size = [], 0  # For each list: the bytes of values before it, of its length, and of an item.
    for each in element.properties:
        if each.length_dtype is None:
            values_size += each.dtype.itemsize
        else:
            runs.append((values_size, each.length_dtype.itemsize, each.dtype.itemsize))
            values_size = 0
    runs.append((values_size, 0, 0))
    big_endian = any((each.length_dtype or each.dtype).str[0] == ">" for each in element.properties)
    values, at = bytearray(), 0
    for row in range(element.count):
        for values_size, length_size, item_size in runs:
            values += data[at : at + values_size]
            at += values_size
            length = int.from_bytes(data[at : at + length_size], "big" if big_endian else "little")
            at += length_size + length * item_size
        if at > len(data):
            raise _cut_short(element, row)
    return values, at


def _join_halves(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    joined = dict(columns)
    for name in columns:
        stem = name.removesuffix(_HIGH)
        if name != stem and stem + _LOW in columns and stem not in columns:
            high, low = joined.pop(name), joined.pop(stem + _LOW)
            dtype = np.uint64 if high.dtype.kind == "u" else np.int64
            joined[stem] = high.astype(dtype) << 32 | low.astype(dtype)
    return joined


def write(path: Path, stream: Stream) -> list[str]:
    _write(path, stream.first, stream.chunks, stream.count)
    return []


def write_mesh(path: Path, vertices: Cloud, faces: np.ndarray) -> None:
    """The vertices, and the triangles `faces [F, 3]`."""
    _write(path, vertices, [vertices], len(vertices), faces)


def _write(path: Path, first: Cloud, chunks: Iterable[Cloud], count: int, faces: np.ndarray | None = None) -> None:
    halved = {
        name for name, values in _columns.to_columns(first).items() if not _numbers.fits_float(values, np.float64)
    }
    sample = _flatten(first[:1], halved)
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {count}"]
    lines += [f"property {_NAMES[values.dtype.str[1:]]} {name}" for name, values in sample.items()]
    if faces is not None:
        lines += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "end_header\n"]).encode())
        for chunk in chunks:
            file.write(_columns.to_records(_flatten(chunk, halved), _columns.record_dtype(sample)).data)
        if faces is not None:
            triangles = np.empty(len(faces), [("length", "u1"), ("corners", "<i4", 3)])
            triangles["length"], triangles["corners"] = 3, faces
            file.write(triangles.data)


def _flatten(cloud: Cloud, halved: set[str]) -> dict[str, np.ndarray]:
    """The columns in PLY's types, and colour in the 8 bits that viewers expect."""
    columns = {}
    for name, values in _columns.to_columns(_color.with_depth(cloud, np.uint8)).items():
        if values.dtype.str[1:] in _NAMES:
            columns[name] = values
        elif name in halved:
            columns[name + _HIGH] = (values >> 32).astype(f"{values.dtype.kind}4")
            columns[name + _LOW] = values.astype(np.uint32)
        elif _numbers.fits_float(values, np.float64):
            columns[name] = values.astype(np.float64)
        else:
            raise FileError(f"a double would round the later integers in {name}; write .laz, .csv or .npz")
    return columns
