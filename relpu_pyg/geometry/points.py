"""Small measurements of one cloud, on NumPy alone."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

#: A k-d tree cannot split points at one place, and searches them one by one. Fewer than this cost nothing.
_PILE = 64


def as_points(pos: ArrayLike, name: str = "the cloud") -> np.ndarray:
    """`pos` as float64 `[N, 3]`. It must be finite, with two distinct points; `name` goes into the error."""
    pos = np.ascontiguousarray(np.asarray(pos), dtype=np.float64)
    if pos.ndim != 2 or pos.shape[1] != 3:
        raise ValueError(f"{name} must have shape [N, 3], not {list(pos.shape)}")
    if bad := np.count_nonzero(~np.isfinite(pos).all(1)):
        raise ValueError(f"{name} has NaN or infinite coordinates in {bad} of {len(pos)} points")
    if not (pos != pos[:1]).any():
        raise ValueError(f"{name} needs at least two distinct points")
    return pos


def nearest(pos: np.ndarray, query: np.ndarray, k: int | list[int] = 1) -> tuple[np.ndarray, np.ndarray]:
    """Distances (not squared) from each query to its `k` nearest points of `pos`, and their rows."""
    if _has_pile(query):
        distinct, inverse = np.unique(query, axis=0, return_inverse=True)
        distance, index = _search(pos, distinct, k)
        return distance[inverse.ravel()], index[inverse.ravel()]
    return _search(pos, query, k)


def _search(pos: np.ndarray, query: np.ndarray, k: int | list[int]) -> tuple[np.ndarray, np.ndarray]:
    rows = _thin_piles(pos, int(np.max(k))) if _has_pile(pos) else None
    tree = KDTree(pos if rows is None else pos[rows], balanced_tree=False)
    distance, index = tree.query(query, k, workers=-1 if len(query) > 50_000 else 1)
    return distance, index if rows is None else rows[index]


def _has_pile(pos: np.ndarray) -> bool:
    """Whether many points seem to be at one place."""
    key = np.sort(_keys(pos))
    return bool((key[_PILE:] == key[:-_PILE]).any())


def _keys(pos: np.ndarray) -> np.ndarray:
    """One number for each row, which few others share. Sorting those is far quicker than sorting rows."""
    factors = np.sqrt(np.arange(1, 1 + pos.shape[1])) / 8  # The sum then cannot overflow.
    return (pos.T * factors[:, None]).sum(0)


def _thin_piles(pos: np.ndarray, most: int) -> np.ndarray:
    """Row numbers, with no more than `most` of them for one position."""
    order = np.lexsort(pos.T)
    surplus = (pos[order[most:]] == pos[order[:-most]]).all(1)
    return np.delete(order, most + np.flatnonzero(surplus))


def nearest_other(pos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's distance to the nearest other point, and that point's row."""
    distance, index = nearest(pos, pos, 2)
    # Among duplicates, the point itself need not come first.
    return distance[:, 1], np.where(index[:, 1] == np.arange(len(pos)), index[:, 0], index[:, 1])


def radius(pos: np.ndarray) -> float:
    """The largest distance from the mean."""
    return float(np.linalg.norm(pos - pos.mean(0), axis=1).max())


def distinct_rows(pos: np.ndarray) -> np.ndarray:
    """Row numbers of the finite points, each position once, in their order."""
    finite = np.flatnonzero(np.isfinite(pos).all(1))
    _, key, sharing = np.unique(_keys(pos[finite]), return_inverse=True, return_counts=True)
    is_first = sharing[key] == 1
    shared = np.flatnonzero(~is_first)
    order = shared[np.lexsort(pos[finite[shared]].T)]
    is_first[order] = np.diff(pos[finite[order]], axis=0, prepend=np.nan).any(1)
    return finite[is_first]
