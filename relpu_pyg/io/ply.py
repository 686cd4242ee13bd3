"""PLY vertices, as text or binary. Faces are not parsed here, so no kind of face can stop a cloud from loading."""

import io
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from relpu_pyg.io import _columns, _table
from relpu_pyg.io.cloud import Cloud, Stream

_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double"}
_CODES = {name: code for code, name in _NAMES.items()} | {np.dtype(code).name: code for code in (*_NAMES, "i8", "u8")}
_BYTE_ORDER = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


def read(path: Path) -> Cloud:
    with path.open("rb") as file:
        encoding, elements, line = _read_header(file)
        text = io.TextIOWrapper(file, "utf-8", errors="replace")
        for element, count, properties in elements:
            if element == "vertex" and count:
                break
            if encoding == "ascii":
                line += sum(1 for _ in islice(text, count))
            elif count:
                file.seek(count * _dtype(properties, encoding).itemsize, io.SEEK_CUR)
        else:
            raise ValueError("the file holds no points")
        dtype = _dtype(properties, encoding)
        names = dtype.names or ()
        if encoding == "ascii":
            lines: list[str] = []
            found = 0
            while found < count and (more := list(islice(text, count - found))):
                lines += more
                found += sum(not row.isspace() for row in more)
            table = _table.parse(lines, line + 1, len(names))
            columns = {name: _columns.cast(column, dtype[name]) for name, column in zip(names, table.T, strict=True)}
        else:
            found = max(0, path.stat().st_size - file.tell()) // dtype.itemsize
            records = np.fromfile(file, dtype, min(count, found))
            columns = {name: records[name] for name in names}
    if found < count:
        raise ValueError(f"the file is cut short: it announces {count} points and holds {found}")
    if encoding == "ascii":
        columns |= _columns.precise_axes(table, names)
    return _columns.from_columns(columns)


def _read_header(file: BinaryIO) -> tuple[str, list[tuple[str, int, list[list[str]]]], int]:
    """The encoding, each element's name, count and properties, and the number of header lines."""
    if file.readline(100).decode("utf-8-sig", errors="replace").strip().lower() != "ply":
        raise ValueError("not a PLY file: the first line is not 'ply'")
    encoding = None
    elements: list[tuple[str, int, list[list[str]]]] = []
    for number, line in enumerate(file, 2):
        match line.decode(errors="replace").split():
            case ["format", name, _] if name in _BYTE_ORDER:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                elements.append((name, int(count), []))
            case ["property", kind, _, *_] as words if elements and (kind == "list" or kind in _CODES):
                elements[-1][2].append(words[1:])
            case ["end_header"] if encoding:
                return encoding, elements, number
            case ["format" | "element" | "property" | "end_header", *_] as words:
                raise ValueError(f"line {number} is not valid in a PLY header: {' '.join(words)[:60]!r}")
    raise ValueError("the file is cut short: the header has no end_header")


def _dtype(properties: list[list[str]], encoding: str) -> np.dtype:
    for kind, *_, name in properties:
        if kind == "list":
            raise ValueError(f"the list property {name!r} is in or before the vertices; export the cloud without it")
    return np.dtype([("_".join(name), _BYTE_ORDER[encoding] + _CODES[kind]) for kind, *name in properties])


def write(path: Path, stream: Stream) -> list[str]:
    def columns(cloud: Cloud) -> dict[str, np.ndarray]:
        # Viewers expect 8-bit colour, and PLY has no 64-bit integers.
        flat = _columns.to_columns(_columns.with_color(cloud, np.uint8))
        return {name: v if v.dtype.str[1:] in _NAMES else v.astype(np.float64) for name, v in flat.items()}

    sample = columns(stream.first[:1])
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {stream.count}"]
    lines += [f"property {_NAMES[values.dtype.str[1:]]} {name}" for name, values in sample.items()]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "end_header\n"]).encode())
        for chunk in stream.chunks:
            file.write(_columns.to_records(columns(chunk), _columns.record_dtype(sample)).data)
    return []
