"""Which number type holds a column, and the refusal of one that would not."""

import numpy as np

from relpu_pyg.io.cloud import Stream
from relpu_pyg.io.errors import FileError

#: float64 holds every integer below this, and not all above.
EXACT_IN_FLOAT64 = 2**53
#: float32's grid resolves a cloud if it is this much finer than the spacing. Points then move by 5% of that at most.
_STEPS_PER_SPACING = 10
#: A grid this much finer than the extent resolves any cloud of up to 100 million points, so none need be measured.
_STEPS_PER_EXTENT = 1e5


def is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool(np.isfinite(values).all() and (values == np.rint(values)).all())


def narrow(values: np.ndarray) -> np.ndarray:
    """Whole numbers as integers: text and plain tables cannot say which columns are."""
    if not is_whole(values):
        return values
    size = max(-float(values.min(initial=0)), float(values.max(initial=0)))
    if size < 2**31:
        return values.astype(np.int32)
    return values.astype(np.int64) if values.dtype == np.float64 and size < EXACT_IN_FLOAT64 else values


def cast(column: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Text in its declared type, unless that would change an integer."""
    with np.errstate(invalid="ignore", over="ignore"):
        typed = column.astype(dtype)
    return typed if dtype.kind == "f" or (typed == column).all() else column


def fits_float(values: np.ndarray, dtype: type[np.floating] | np.dtype) -> bool:
    """False for integers that are too large for the float type to tell apart."""
    if values.dtype.kind not in "iu":
        return True
    size = max(-int(values.min(initial=0)), int(values.max(initial=0)))
    return size <= 2 ** (np.finfo(dtype).nmant + 1)


def check_single_precision(stream: Stream, suffix: str) -> None:
    """Refuse points that float32 would visibly move, as at a UTM northing, where its grid is 0.5 m wide."""
    if stream.first.pos.dtype == np.float32:
        return
    step = np.spacing(np.float32(min(np.abs(stream.bounds).max(), 1e38)))
    if not stream.spacing and step * _STEPS_PER_EXTENT <= np.ptp(stream.bounds, axis=0).max():
        return
    spacing = stream.spacing or _spacing(stream.first.pos)
    if step * _STEPS_PER_SPACING > spacing > 0:
        raise FileError(
            f"{suffix} holds float32, which would snap points {spacing:.3g} apart to a grid of {step:.3g}; "
            "write PLY or LAS (.ply, .las or .laz)"
        )


def _spacing(pos: np.ndarray) -> float:
    """The median distance from a point to the nearest at another place. 0 if there is none."""
    from scipy.spatial import KDTree

    pos = np.unique(pos[np.isfinite(pos).all(axis=1)], axis=0)
    if len(pos) < 2:
        return 0.0
    sample = pos[:: len(pos) // 1000 + 1]
    return float(np.median(KDTree(pos, balanced_tree=False).query(sample, 2)[0][:, 1]))
