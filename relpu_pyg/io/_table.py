"""Lines of text to columns of numbers, with errors that name the line."""

import csv
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np

from relpu_pyg.io._numbers import EXACT_IN_FLOAT64
from relpu_pyg.io.errors import FileError

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
_COMMENT = f"(?:#(?!{'|'.join(re.escape(error[1:]) for error in _SPREADSHEET_ERRORS)})|//|%)"
_REMARK = re.compile(rf'[\s"]*{_COMMENT}|[\s,;"\x1a]*$')
_END_COMMENT = re.compile(rf"(?<=\S)\s+{_COMMENT}.*")
_MISSING = {"", "NA", "N/A", "NULL", "NONE", *_SPREADSHEET_ERRORS}


class CellError(FileError):
    """A cell that should hold a number and does not."""


def split(line: str, delimiter: str | None) -> list[str]:
    """The cells of a line, without a comment at its end. `None` splits at white space."""
    line = _END_COMMENT.sub("", line)
    if delimiter is None:
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or a decimal comma."""
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def is_missing(cell: str) -> bool:
    return cell.upper() in _MISSING


def is_remark(line: str) -> bool:
    return bool(_REMARK.match(line))


def parse(
    lines: Sequence[str], start: int, width: int, delimiter: str | None = None, skipped: Collection[int] = ()
) -> list[np.ndarray]:
    """Parse `lines`, the first of which is line `start` of its file, into `width` columns.

    They are float64, but for integers that need all of 64 bits. Empty cells and the columns `skipped` become NaN.
    Blank lines and comments are passed over.
    """
    columns = list(_floats(lines, start, width, delimiter, skipped).T)
    for place, column in enumerate(columns):
        if EXACT_IN_FLOAT64 <= np.fmax.reduce(np.abs(column), initial=0) <= 2**64:
            columns[place] = _long_integers(lines, delimiter, place, column)
    return columns


def _floats(
    lines: Sequence[str], start: int, width: int, delimiter: str | None, skipped: Collection[int]
) -> np.ndarray:
    if all(map(is_remark, lines)):
        return np.empty((0, width))
    # With its first cell unread, a comment could pass for a row.
    rows = [line for line in lines if not is_remark(line)] if skipped else lines
    unread: dict[int | str, Callable[[str], float]] = {place: lambda _: np.nan for place in skipped}
    with suppress(ValueError):  # The slow way below reads more, and names the line that it cannot read.
        table = np.loadtxt(rows, delimiter=delimiter, comments=None, quotechar='"', ndmin=2, converters=unread or None)
        if table.shape[1] == width:
            return table
    return np.fromiter(_values(lines, start, width, delimiter, skipped), np.float64).reshape(-1, width)


def _values(
    lines: Sequence[str], start: int, width: int, delimiter: str | None, skipped: Collection[int]
) -> Iterator[float]:
    for number, line in enumerate(lines, start):
        if is_remark(line):
            continue
        cells = split(line, delimiter)
        if len(cells) < width or any(cells[width:]):
            raise FileError(f"line {number} has {len(cells)} values where {width} are expected: {line.strip()[:60]!r}")
        for column, cell in enumerate(cells[:width]):
            try:
                yield np.nan if column in skipped or is_missing(cell) else float(cell)
            except ValueError:
                place = f"in column {column + 1}"
                raise CellError(f"line {number}: {cell[:40]!r} {place} is not a plain number such as -1234.5") from None


def _long_integers(lines: Sequence[str], delimiter: str | None, place: int, rounded: np.ndarray) -> np.ndarray:
    """A column again, as integers if it is written as such: ids and nanoseconds that float64 has `rounded`."""
    rows = [line for line in lines if not is_remark(line)]
    cells = np.loadtxt(rows, str, delimiter=delimiter, comments=None, quotechar='"', usecols=place, ndmin=1)
    for dtype in (np.int64, np.uint64):
        with suppress(ValueError, OverflowError):
            return cells.astype(dtype)
    if cells[np.nanargmax(np.abs(rounded))].strip(" +-").isdecimal():
        warnings.warn(f"column {place + 1} has gaps or fractions, so its long integers are rounded", stacklevel=2)
    return rounded
