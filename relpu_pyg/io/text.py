"""XYZ, TXT, CSV, PTS and ASC: one point to a line."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from relpu_pyg.io import _color, _columns, _names, _table, _text_header, _unnamed
from relpu_pyg.io._columns import SKIP
from relpu_pyg.io._names import AXES, VECTORS
from relpu_pyg.io._text_header import Outline
from relpu_pyg.io.cloud import Cloud, Stream
from relpu_pyg.io.errors import FileError, LayoutError
from relpu_pyg.io.layout import Layout

_HEADER_PREFIX = {".csv": "", ".asc": "//"}
_PTS_NAMES = (*AXES, "intensity", *VECTORS["color"])
#: PDAL adds 2,048 to a PTS intensity, and refuses the whole file if a sum passes 16 bits.
_PTS_BRIGHTEST = 65535 - 2048
_ROWS_AT_ONCE = 50_000


def read(path: Path, layout: Layout | None) -> Cloud:
    lines = _read_lines(path)
    outline = _text_header.outline(lines, layout)
    first_row = lines[outline.start].strip()
    if outline.width < 3:
        raise FileError(f"line {outline.start + 1} has {outline.width} values, but a point needs x, y and z")
    if layout and layout.applies(outline.width, outline.header):
        names = _stated_names(layout, outline, first_row)
    else:
        names = _header_names(outline, first_row)

    axes = _names.axis_places(names)
    words = [place for place in _text_header.text_columns(outline.sample, outline.width) if place not in axes]
    skipped = {*words, *(place for place, name in enumerate(names) if name == SKIP)}
    columns = _parse(path, lines, outline, skipped)
    left_out = [names[place] if names else f"column {place + 1}" for place in words]
    if names:
        names = [SKIP if place in skipped else name for place, name in enumerate(names)]
    else:
        names = _names_from_values(path, columns, outline, words, first_row)
    if left_out := [name for name in left_out if name != SKIP]:
        warnings.warn(f"{path}: columns of text are left out: {', '.join(left_out)}", stacklevel=2)
    return _columns.from_untyped(names, columns)


def _read_lines(path: Path) -> list[str]:
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise FileError("this is binary or UTF-16 data; save it as UTF-8 text")
    return text.split("\n")


def _stated_names(layout: Layout, outline: Outline, first_row: str) -> Sequence[str]:
    if not outline.width <= len(layout.names) <= len(outline.sample[0]):  # Empty columns at the end may be named.
        _unnamed.check_width(layout, outline.width, first_row)
    return layout.names[: outline.width]


def _header_names(outline: Outline, first_row: str) -> Sequence[str]:
    """The names that the file's header gives. Empty if it has none, or one that says nothing of the columns."""
    header = outline.header
    if _names.axis_places(header):
        if len(header) != outline.width:
            doubt = f"the header names {len(header)} columns, but line {outline.start + 1} has {outline.width} values"
            raise LayoutError(doubt, first_row=first_row)
        names = [name or f"column{place + 1}" for place, name in enumerate(header)]
        if len(set(names)) < len(names):
            raise LayoutError(f"the header repeats a column name: {', '.join(names)}", first_row=first_row)
        return names
    words = header[1:] if _has_index(outline) else header
    only_numbers = all(word.isdecimal() for word in words)
    only_coordinates = len(words) == 3 and not any(map(_has_meaning, words))
    if not (only_numbers or only_coordinates):
        raise LayoutError(f"the header does not name all of x, y and z: {', '.join(header)}", first_row=first_row)
    return []


def _has_meaning(word: str) -> bool:
    """Whether a header's word stands for a particular column. The `b` of `a,b,c` is not blue."""
    return _names.plain(word) in (*AXES, "id") or (len(word) > 1 and _names.is_known(word))


def _has_index(outline: Outline) -> bool:
    """pandas and R leave the header's first cell empty, above the rows' labels."""
    return outline.header[:1] == [""]


def _parse(path: Path, lines: list[str], outline: Outline, skipped: set[int]) -> list[np.ndarray]:
    preamble, body = lines[: outline.start], lines[outline.start :]
    counts = [int(line) for line in preamble[-2:] if line.strip().isdecimal()]
    if counts and path.suffix.lower() == ".pts":  # each further scan starts with its own count
        counts += [int(line) for line in body if line.strip().isdecimal()]
        body = ["" if line.strip().isdecimal() else line for line in body]
    if outline.delimiter != "," and not any("." in line and not _table.is_remark(line) for line in body):
        body = [line.replace(",", ".") for line in body]
    try:
        columns = _table.parse(body, outline.start + 1, outline.width, outline.delimiter, skipped)
    except _table.CellError as error:
        raise FileError(f"{error}; mend it, or skip that column with _ in --columns") from error
    if len(columns[0]) < sum(counts):
        raise FileError(f"the file is cut short: it announces {sum(counts)} points and holds {len(columns[0])}")
    return columns


def _names_from_values(
    path: Path, columns: list[np.ndarray], outline: Outline, words: list[int], first_row: str
) -> list[str]:
    """A name for each column of a file that gives none. Those of text, and an index, are skipped."""
    places = [place for place in range(_has_index(outline), outline.width) if place not in words]
    if len(places) < 3:
        raise LayoutError("fewer than three columns hold plain numbers such as -1234.5", first_row=first_row)
    for place in words:
        # A name may stand before the coordinates. `12.5m` or `1,234.5` there is more likely one of them.
        cell = outline.sample[0][place]
        if _has_index(outline) <= place < places[2] and not cell[:1].isalpha():
            raise LayoutError(f"{cell!r} is not a plain number such as -1234.5", first_row=first_row)
    found = dict(zip(places, _identify(path, [columns[place] for place in places], first_row), strict=True))
    return [found.get(place, SKIP) for place in range(outline.width)]


def _identify(path: Path, columns: Sequence[np.ndarray], first_row: str = "") -> Sequence[str]:
    if len(columns) == 3:
        return AXES
    if path.suffix.lower() == ".pts" and len(columns) in (4, 7):
        _unnamed.check_starts_with_x(columns, _PTS_NAMES[: len(columns)], first_row)
        return _PTS_NAMES[: len(columns)]
    with np.errstate(invalid="ignore"):  # A packed colour can have the bits of a signalling NaN.
        return _unnamed.identify(np.array(columns).T, first_row)


def write(path: Path, stream: Stream) -> list[str]:
    suffix = path.suffix.lower()
    delimiter = "," if suffix == ".csv" else " "
    with path.open("w", encoding="utf-8", newline="\n") as file:
        if suffix == ".pts":
            return _write_pts(file, stream)
        sample = _columns.to_columns(stream.first)
        if suffix == ".csv" or _needs_header(path, sample):
            file.write(_HEADER_PREFIX.get(suffix, "# ") + delimiter.join(sample) + "\n")
        for chunk in stream.chunks:
            _write_rows(file, chunk, delimiter)
    return []


def _write_pts(file: TextIO, stream: Stream) -> list[str]:
    """PTS has three columns, or four with intensity, or seven with intensity and colour."""
    file.write(f"{stream.count}\n")
    saturated = False
    for chunk in stream.chunks:
        fields = {}
        if chunk.fields.keys() & {"intensity", "color"}:
            intensity = chunk.fields.get("intensity", np.zeros(len(chunk), np.int16))
            if (intensity > _PTS_BRIGHTEST).any():
                intensity, saturated = np.minimum(intensity, _PTS_BRIGHTEST), True
            fields["intensity"] = intensity
        if "color" in chunk.fields:
            fields["color"] = _color.convert(chunk.fields["color"], np.uint8)
        _write_rows(file, Cloud(chunk.pos, fields), " ")
    lost = [name for name in stream.first.fields if name not in ("intensity", "color")]
    return [*lost, f"intensity above {_PTS_BRIGHTEST:,}"] if saturated else lost


def _write_rows(file: TextIO, cloud: Cloud, delimiter: str) -> None:
    for start in range(0, len(cloud), _ROWS_AT_ONCE):
        block = _columns.to_columns(cloud[start : start + _ROWS_AT_ONCE]).values()
        # Nine digits restore any float32; repr is the shortest text that restores a float64.
        row = delimiter.join("%.9g" if column.dtype == np.float32 else "%r" for column in block) + "\n"
        file.write("".join(map(row.__mod__, zip(*(column.tolist() for column in block), strict=True))))


def _needs_header(path: Path, columns: dict[str, np.ndarray]) -> bool:
    """Whether the values alone would not give the columns their names again."""
    try:
        return list(_identify(path, list(columns.values()))) != list(columns)
    except LayoutError:
        return True
