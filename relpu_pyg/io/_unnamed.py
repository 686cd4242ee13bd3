"""Names for the columns of a table that has none, where its values leave no doubt.

A column that is not identified is called `column4`, `column5` and so on. Its values are then only ever copied.
"""

from collections.abc import Sequence

import numpy as np

from relpu_pyg.io._names import AXES, VECTORS
from relpu_pyg.io._numbers import is_whole
from relpu_pyg.io.errors import LayoutError
from relpu_pyg.io.layout import Layout

#: x y z, intensity, colour, a normal and a label. A wider table holds features.
WIDEST = 11
#: Return numbers and LAS's standard classes go no higher.
_LARGEST_CODE = 31
#: In fewer rows than this, a column can rise or count by chance.
_FEWEST_ROWS = 4
#: The channels of a colour differ by less than this share of what a run with another column in it does.
_CLEARLY_CLOSER = 0.85
#: No channel of a colour has this many times fewer distinct values than another, among this many rows.
_LEVELS_RATIO, _SAMPLE = 10, 10_000
#: A first column whose range is below this share of the next two's may not be a length at all.
_NARROW = 0.1
#: Smaller "fractions" are the bits of a packed colour.
_SMALLEST_INTENSITY = 1e-30


def name_columns(table: np.ndarray, layout: Layout | None, first_row: str) -> Sequence[str]:
    """The stated names, if they apply to `table [N, 3 or more]`, or else those that its values show."""
    width = table.shape[1]
    if layout and layout.applies(width):
        check_width(layout, width, first_row)
        return layout.names
    return identify(table, first_row)


def check_width(layout: Layout, width: int, first_row: str) -> None:
    if len(layout.names) != width:
        raise LayoutError(f"{layout} names {len(layout.names)} columns, but there are {width}", first_row=first_row)


def identify(table: np.ndarray, first_row: str = "") -> list[str]:
    """x, y, z and the attributes, perhaps after a count of the rows. Raises LayoutError where there is doubt."""
    if table.shape[1] == 3:
        return list(AXES)
    with np.errstate(invalid="ignore"):  # A packed colour can have the bits of a signalling NaN.
        table = table.astype(np.float64, order="F", copy=False)  # All that follows runs along columns.
        counts_rows = len(table) >= _FEWEST_ROWS and (np.diff(table[:, 0]) == 1).all()
        if counts_rows:
            return ["id", *_identify_from_x(table[:, 1:], first_row)]
        return _identify_from_x(table, first_row)


def _identify_from_x(table: np.ndarray, first_row: str) -> list[str]:
    names = [*AXES, *(f"column{i + 1}" for i in range(3, table.shape[1]))]
    if len(names) == 3 or not len(table):
        return names
    if len(names) <= WIDEST:
        _name_vectors(table, names, first_row)
        if _is_intensity(_finite_rows(table[:, 3:4]), names):
            names[3] = "intensity"
    elif _is_raster(table):
        raise LayoutError("this looks like a grid of heights or depths, not a list of points", first_row=first_row)
    check_starts_with_x(list(table.T), names, first_row)
    return names


def check_starts_with_x(columns: Sequence[np.ndarray], names: Sequence[str], first_row: str) -> None:
    finite = [_finite_rows(column[:, None])[:, 0] for column in columns]
    if min(map(len, finite[:3])) >= _FEWEST_ROWS and _may_precede_x(finite, names):
        raise LayoutError("the first column could be x, or a point's number or time", first_row=first_row)


def _name_vectors(table: np.ndarray, names: list[str], first_row: str) -> None:
    """Name the three adjacent columns that are a normal, and the three that are a colour, if there are such."""

    def free_triples() -> dict[int, np.ndarray]:
        starts = [i for i in range(3, len(names) - 2) if all(name.startswith("column") for name in names[i : i + 3])]
        return {start: _finite_rows(table[:, start : start + 3]) for start in starts}

    normals = {start: _length_error(block) for start, block in free_triples().items() if _is_normal(block)}
    if normals:
        start = min(normals, key=normals.__getitem__)
        names[start : start + 3] = VECTORS["normal"]
    # In `i r g b` and `r g b label` two runs can pass for colour. Its channels resemble each other most.
    colors = sorted((_discord(block), start) for start, block in free_triples().items() if _is_color(block))
    if len(colors) > 1 and colors[0][0] >= _CLEARLY_CLOSER * colors[1][0]:
        raise LayoutError("more than one run of three columns could be the colour", first_row=first_row)
    if colors:
        start = colors[0][1]
        names[start : start + 3] = VECTORS["color"]


def _finite_rows(block: np.ndarray) -> np.ndarray:
    finite = np.isfinite(block).all(axis=1)
    return block if finite.all() else block[finite]


def _length_error(block: np.ndarray) -> float:
    return float(np.abs(np.linalg.norm(block, axis=1) - 1).mean())


def _is_normal(block: np.ndarray) -> bool:
    """Unit length, to within two printed digits, in all but a few of the rows that are not zero."""
    length = np.linalg.norm(block, axis=1)
    return bool(length.any() and (np.abs(length[length > 0] - 1) < 0.02).mean() > 0.95)


def _discord(block: np.ndarray) -> float:
    return float(np.ptp(block, axis=1).mean())


def _is_color(block: np.ndarray) -> bool:
    """Fractions up to 1, or whole numbers whose ranges are alike, which those of `intensity return class` are not."""
    if not len(block) or block.min() < 0:
        return False
    top = block.max(axis=0)
    if not is_whole(block):
        return bool(top.max() <= 1)
    if not _LARGEST_CODE < top.max() <= 65535:
        return False
    varies = top > block.min(axis=0)
    is_code = (top > 0) & (top <= _LARGEST_CODE)
    is_dim = varies & (top < top.max() / 4)
    levels = np.array([len(np.unique(channel)) for channel in block[:: len(block) // _SAMPLE + 1].T])
    is_coarse = varies & (levels < levels.max() / _LEVELS_RATIO)
    return not varies.any() or not (is_code | is_dim | is_coarse).any()


def _is_intensity(fourth: np.ndarray, names: list[str]) -> bool:
    """Whether the fourth column is the only one left, and a reflectance from 0 to 1 or the `i` of `i r g b`."""
    if [name for name in names if name.startswith("column")] != ["column4"] or not len(fourth):
        return False
    if names[4:5] == ["red"]:
        return not is_whole(fourth) or np.abs(fourth).max() > _LARGEST_CODE
    return not is_whole(fourth) and fourth.min() >= 0 and _SMALLEST_INTENSITY < fourth.max() <= 1


def _is_raster(table: np.ndarray) -> bool:
    """Whether the first columns rise and fall together, as neighbouring columns of a height map do."""
    block = _finite_rows(table[:, :4])
    return len(block) >= _FEWEST_ROWS and bool((np.corrcoef(block.T).diagonal(1) > 0.9).all())


def _may_precede_x(columns: list[np.ndarray], names: Sequence[str]) -> bool:
    """Whether the first column looks like numbers or times, while later ones could be the coordinates."""
    first = columns[0]
    in_vector = {part for parts in VECTORS.values() for part in parts}
    measured = [name not in in_vector and not is_whole(column) for name, column in zip(names, columns, strict=True)]
    coordinates_later = any(all(measured[start : start + 3]) for start in range(1, len(names) - 2))
    steps = np.diff(first)
    ordered = ((steps >= 0).all() or (steps <= 0).all()) and np.count_nonzero(steps) > len(steps) / 2
    if not is_whole(first):
        ticks = ordered and np.ptp(steps) < np.abs(steps).min()  # A clock's steps are alike, and a sorted x's are not.
        narrow = np.ptp(first) < _NARROW * min(np.ptp(columns[1]), np.ptp(columns[2]))
        unexplained = names[3] == "column4"
        return bool(coordinates_later and (ticks or (unexplained and (ordered or narrow))))
    if coordinates_later:
        return True
    distinct = len(np.unique(first))
    if is_whole(columns[1]):  # Grids, voxels and millimetres are whole in x and y alike.
        numbers_rows = distinct == len(first) and np.ptp(first) < 2 * distinct
        return bool((ordered or numbers_rows) and names[3] not in in_vector)
    return distinct > len(first) / 2
