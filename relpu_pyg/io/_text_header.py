"""Where the rows of a text file start, what separates their cells, and what the lines above them say."""

import re
from typing import NamedTuple

from relpu_pyg.io import _names, _table
from relpu_pyg.io.errors import FileError
from relpu_pyg.io.layout import Layout

#: Rows that are looked at to find the table's width and its columns of text.
_SAMPLE = 100
_COMMENT_MARK = re.compile(r"^\s*(#+|//|%|\$) *(\w+: )?")
_SPACE_BEFORE_UNIT = re.compile(r" +(?=[(\[])")
_GRID_KEYWORD = re.compile(r"\s*(ncols|nrows|cols:|rows:)\s*\d+\s*$", re.IGNORECASE)


class Outline(NamedTuple):
    start: int  # the index of the first row among the lines
    delimiter: str | None  # None for white space
    sample: list[list[str]]  # the cells of the first rows
    width: int  # of the rows, without columns at the end that are empty and unnamed
    header: list[str]  # the file's own words for its columns; empty if it has none


def outline(lines: list[str], layout: Layout | None) -> Outline:
    start = next((i for i, line in enumerate(lines) if _is_data(line) or _fits(line, layout)), None)
    if start is None:
        raise FileError("no line holds x, y and z as plain numbers between spaces, tabs, commas or semicolons")
    if any(map(_GRID_KEYWORD.match, lines[:start])):
        raise FileError(
            "this is an ESRI or GRASS height grid, not a list of points; convert it with `gdal_translate -of XYZ`"
        )
    delimiter = _delimiter(lines[start])
    rows = [i for i in range(start, min(start + _SAMPLE, len(lines))) if not _table.is_remark(lines[i])]
    sample = [_table.split(lines[i], delimiter) for i in rows]
    if delimiter and len(sample) > 1 and _is_numbered_header(*sample[:2]):
        header = [cell if cell.isdecimal() else "" for cell in sample[0]]
        return Outline(rows[1], delimiter, sample[1:], len(header), header)
    width = min(len(sample[0]), max(map(_width, sample)))
    header = _naming_axes(lines[:start], delimiter) or _words_above(lines[:start], delimiter, width)
    if len(header) <= len(sample[0]):
        width = max(width, len(header))
    return Outline(start, delimiter, sample, width, header)


def text_columns(sample: list[list[str]], width: int) -> list[int]:
    """The columns in which most cells that are not empty are not numbers."""

    def is_text(place: int) -> bool:
        cells = [row[place] for row in sample if place < len(row) and not _table.is_missing(row[place])]
        return 2 * sum(map(_table.is_number, cells)) < len(cells)

    return [place for place in range(width) if is_text(place)]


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


def _fits(line: str, layout: Layout | None) -> bool:
    """Whether a line has numbers where the user says that x, y and z are, however many words surround them."""
    if layout is None or _table.is_remark(line):
        return False
    cells = _table.split(line, _delimiter(line))
    return len(cells) == len(layout.names) and all(_table.is_number(cells[i]) for i in _names.axis_places(layout.names))


def _width(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _is_numbered_header(first: list[str], second: list[str]) -> bool:
    """Whether the first row is pandas' `0,1,2` for unnamed columns, or `,0,1,2` or `id,0,1,2` over an index."""
    numbers = first if _table.is_number(first[0]) else first[1:]
    if len(numbers) < 3 or numbers != [str(i) for i in range(len(numbers))]:
        return False
    return not first[0] or not all(cell.lstrip("-").isdecimal() for cell in second[-len(numbers) :])


def _words(line: str, delimiter: str | None) -> list[str]:
    cells = _table.split(_SPACE_BEFORE_UNIT.sub("", _COMMENT_MARK.sub("", line)), delimiter)
    return cells[: _width(cells)]


def _naming_axes(preamble: list[str], delimiter: str | None) -> list[str]:
    """The words of the last line that names x, y and z. A line of units or a count may follow it."""
    for line in reversed(preamble):
        for separator in (delimiter, ",", ";", None):
            if _names.axis_places(words := _words(line, separator)):
                return words
    return []


def _words_above(preamble: list[str], delimiter: str | None, width: int) -> list[str]:
    """The line directly above the rows, or above their count, if it has one word for each column."""
    above = [line for line in preamble if not line.strip().isdecimal()][-1:]
    for line in above:
        for separator in (delimiter, ",", ";"):
            words = _words(line, separator)
            if len(words) == width and not any(map(_table.is_number, words)):
                return words
    return []
