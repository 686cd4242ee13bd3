"""Lines of text to a table of numbers, with errors that name the line."""

import csv
import re
from collections.abc import Iterator, Sequence

import numpy as np

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
_COMMENT = f"(?:#(?!{'|'.join(re.escape(error[1:]) for error in _SPREADSHEET_ERRORS)})|//|%)"
_REMARK = re.compile(rf'[\s"]*{_COMMENT}|[\s,;"\x1a]*$')
_END_COMMENT = re.compile(rf"(?<=\S)\s+{_COMMENT}.*")
_MISSING = {"", "NA", "N/A", "NULL", "NONE", *_SPREADSHEET_ERRORS}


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


def is_remark(line: str) -> bool:
    return bool(_REMARK.match(line))


def parse(
    lines: Sequence[str], start: int, width: int, delimiter: str | None = None, words: Sequence[int] = ()
) -> np.ndarray:
    """Parse `lines`, the first of which is line `start` of its file, into [N, width] float64.

    Empty cells and the columns `words`, which hold text, become NaN. Blank lines and comments are skipped.
    """
    if all(map(is_remark, lines)):
        return np.empty((0, width))
    try:
        table = np.loadtxt(lines, delimiter=delimiter, comments=None, quotechar='"', ndmin=2)
        if table.shape[1] == width:
            return table
    except ValueError:
        pass
    return np.fromiter(_values(lines, start, width, delimiter, words), np.float64).reshape(-1, width)


def _values(
    lines: Sequence[str], start: int, width: int, delimiter: str | None, words: Sequence[int]
) -> Iterator[float]:
    for number, line in enumerate(lines, start):
        if is_remark(line):
            continue
        cells = split(line, delimiter)
        if len(cells) < width or any(cells[width:]):
            raise ValueError(f"line {number} has {len(cells)} values where {width} are expected: {line.strip()[:60]!r}")
        for column, cell in enumerate(cells[:width]):
            try:
                yield np.nan if column in words or cell.upper() in _MISSING else float(cell)
            except ValueError:
                raise ValueError(f"line {number}: {cell[:40]!r} is not a plain number such as -1234.5") from None
