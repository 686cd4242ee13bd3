"""XYZ, TXT, CSV, PTS and ASC: one point to a line."""

import re
import warnings
from pathlib import Path

import numpy as np

from relpu_pyg.io import _columns, _table
from relpu_pyg.io._columns import AXES
from relpu_pyg.io.cloud import Cloud, Header, Stream

_HEADER_PREFIX = {".csv": "", ".asc": "//"}
_ROWS_AT_ONCE = 50_000


def read(path: Path) -> Cloud:
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise ValueError("this is binary or UTF-16 data; save it as UTF-8 text")
    lines = text.split("\n")
    del text
    start = next((i for i, line in enumerate(lines) if _is_data(line)), None)
    if start is None:
        raise ValueError("no line holds x, y and z as plain numbers between spaces, tabs, commas or semicolons")
    preamble, body = lines[:start], lines[start:]
    delimiter = _delimiter(body[0])
    cells = _table.split(body[0], delimiter)
    names = _find_names(preamble, delimiter)
    width = _width(cells) if names is None else max(_width(names), _width(cells))
    if names is not None and _width(names) != width:
        raise ValueError(f"the header names {_width(names)} columns, but line {start + 1} has {width} values")
    if width < 3:
        raise ValueError(f"line {start + 1} has {width} values, but a point needs x, y and z")
    above = _table.split(preamble[-1], delimiter) if preamble and not names else []
    if _width(above) == width and any(_columns.plain(name) in AXES for name in above):
        raise ValueError(f"the header in line {start} does not name all of x, y and z: {', '.join(above)}")
    names = names and [name or f"column{i + 1}" for i, name in enumerate(names[:width])]
    if names and len(set(names)) < width:
        raise ValueError(f"the header repeats a column name: {', '.join(names)}")

    axes = [i for i, name in enumerate(_columns.canonical_names(names).values()) if name in AXES] if names else range(3)
    words = [i for i, cell in enumerate(cells) if i not in axes and cell and not _table.is_number(cell)]
    words = [i for i in words if not any(_has_number(line, delimiter, i) for line in body[:100])]
    counts = [int(line) for line in preamble[-2:] if line.strip().isdecimal()]
    if counts and path.suffix.lower() == ".pts":  # each further scan starts with its own count
        counts += [int(line) for line in body if line.strip().isdecimal()]
        body = ["" if line.strip().isdecimal() else line for line in body]
    if delimiter != "," and not any("." in line and not _table.is_remark(line) for line in body):
        body = [line.replace(",", ".") for line in body]
    table = _table.parse(body, start + 1, width, delimiter, words)
    if len(table) < sum(counts):
        raise ValueError(f"the file is cut short: it announces {sum(counts)} points and holds {len(table)}")
    if words:
        left_out = ", ".join(names[i] if names else f"column {i + 1}" for i in words)
        warnings.warn(f"{path}: columns of text are left out: {left_out}", stacklevel=2)
        table = np.delete(table, words, axis=1)
        names = names and [name for i, name in enumerate(names) if i not in words]
    return _build(table, names or _layout(table, path))


def _delimiter(line: str) -> str | None:
    for delimiter in ";|":
        if line.count(delimiter) >= 2:
            return delimiter
    if all(_table.is_number(cell) and cell == cell.strip(",") for cell in _table.split(line, None)):
        return None
    return "\t" if line.strip().count("\t") >= 2 and ",\t" not in line else "," if "," in line else None


def _is_data(line: str) -> bool:
    """Three numbers, or mostly numbers: a first point with a fault must be reported, not skipped as a title."""
    if _table.is_remark(line):
        return False
    delimiter = _delimiter(line)
    cells = [cell for cell in _table.split(line, delimiter) if cell]
    numbers = sum(bool(re.match(r"\W?\.?\d", cell)) or _table.is_number(cell) for cell in cells)
    return numbers >= 2 and (2 * numbers > len(cells) or (numbers >= 3 and delimiter is not None))


def _has_number(line: str, delimiter: str | None, column: int) -> bool:
    return any(_table.is_number(cell) for cell in _table.split(line, delimiter)[column : column + 1])


def _width(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _find_names(preamble: list[str], delimiter: str | None) -> list[str] | None:
    """The last line above the data that names x, y and z. Other lines there are titles or comments."""
    for line in reversed(preamble):
        line = re.sub(r"^\s*(#+|//|%) *(\w+: )?| +(?=[(\[])", "", line)
        for separator in (delimiter, ",", ";", None):
            names = _table.split(line, separator)
            if set(AXES) <= set(_columns.canonical_names(names).values()):
                return names
    return None


def _layout(table: np.ndarray, path: Path) -> list[str]:
    """Names for the columns of a file without a header."""
    if path.suffix.lower() == ".pts" and table.shape[1] in (4, 7):
        return [*AXES, "intensity", *_columns.VECTORS["color"]][: table.shape[1]]
    if table.shape[1] > 3 and len(table) > 3 and (np.diff(table[:, 0]) == 1).all():
        return ["id", *_columns.guess_names(table[:, 1:])]
    return _columns.guess_names(table)


def _build(table: np.ndarray, names: list[str]) -> Cloud:
    standard = _columns.canonical_names(names)
    columns = {
        name: column if standard[name] in AXES else _columns.narrow(column)
        for name, column in zip(names, table.T, strict=True)
    }
    degrees = any(standard[name] == "y" and _columns.plain(name).startswith("lat") for name in names)
    return _columns.from_columns(columns, Header(degrees=True) if degrees else None)


def write(path: Path, stream: Stream) -> list[str]:
    suffix = path.suffix.lower()
    delimiter = "," if suffix == ".csv" else " "
    held = list(stream.first.fields)
    if suffix == ".pts":
        held = [name for name in ("intensity", "color") if name in held]

    def columns(cloud: Cloud) -> dict[str, np.ndarray]:
        cloud = _columns.select(cloud, held)
        return _columns.to_columns(_columns.with_color(cloud, np.uint8) if suffix == ".pts" else cloud)

    sample = columns(stream.first)
    with path.open("w", encoding="ascii", newline="\n") as file:
        if suffix == ".pts":
            file.write(f"{stream.count}\n")
        elif suffix == ".csv" or (held and _layout(np.column_stack(list(sample.values())), path) != list(sample)):
            file.write(_HEADER_PREFIX.get(suffix, "# ") + delimiter.join(sample) + "\n")
        for chunk in stream.chunks:
            for start in range(0, len(chunk), _ROWS_AT_ONCE):
                block = columns(chunk[start : start + _ROWS_AT_ONCE]).values()
                # Nine digits restore any float32; repr is the shortest text that restores a float64.
                row = delimiter.join("%.9g" if column.dtype == np.float32 else "%r" for column in block) + "\n"
                file.write("".join(map(row.__mod__, zip(*(column.tolist() for column in block), strict=True))))
    return [name for name in stream.first.fields if name not in held]
