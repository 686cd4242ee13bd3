"""Normals that agree in sign along a surface."""

import numpy as np
from scipy.sparse import coo_array, csgraph

#: Normals face away from a point this far below a cloud's middle, as a share of its size. On terrain that is up.
INNER_DEPTH = 0.25


def plane_normals(neighborhoods: np.ndarray) -> np.ndarray:
    """Unit normals `[N, 3]`, of either sign, of the least-squares planes through `[N, k, 3]` points."""
    offsets = neighborhoods - neighborhoods.mean(1, keepdims=True)
    return np.linalg.eigh(offsets.mT @ offsets).eigenvectors[:, :, 0]


def inner_point(pos: np.ndarray) -> np.ndarray:
    """The point for a cloud's normals to face away from. Outliers do not move it."""
    low, middle, high = np.percentile(pos, [5, 50, 95], axis=0)
    return middle - (0, 0, INNER_DEPTH * (high - low).max())


def orient(pos: np.ndarray, normal: np.ndarray, neighbors: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The normals `[N, 3]` of distinct points, with signs that agree along the surface (Hoppe et al., 1992).

    Signs spread along the spanning tree of the surest of the `neighbors [N, k]`. Each connected piece then faces, on
    the whole, away from `inside`. A closed one faces outwards wherever that is, as its flux is three times its volume.
    """
    size = len(pos)
    here, there = _surest_edges(pos, normal, neighbors)
    step = _directions(pos, here, there)
    # On a circle through both points, one's normal is the other's mirror image along the step.
    mirrored = normal[here] - 2 * step * np.vecdot(step, normal[here])[:, None]
    disagree = np.vecdot(mirrored, normal[there]) < 0

    # Node i + N is point i with its normal reversed. Each tree falls into two components: its two orientations.
    starts = np.concatenate([here, here + size])
    ends = np.concatenate([there + size * disagree, there + size * ~disagree])
    as_given, as_reversed = components(starts, ends, 2 * size).reshape(2, size)
    normal = np.where((as_given > as_reversed)[:, None], -normal, normal)

    piece = np.minimum(as_given, as_reversed)
    flux = np.bincount(piece, np.vecdot(normal, pos - inside))
    return np.where((flux < 0)[piece, None], -normal, normal)


def components(a: np.ndarray, b: np.ndarray, size: int) -> np.ndarray:
    """Each of `size` nodes' connected component, in the graph of the edges from `a` to `b`."""
    return csgraph.connected_components(coo_array((np.ones(len(a)), (a, b)), (size, size)).tocsr(), directed=False)[1]


def _surest_edges(pos: np.ndarray, normal: np.ndarray, neighbors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of a minimum spanning forest's edges. A step along a normal is unsure: it may cross a thin sheet."""
    here = np.arange(len(pos), dtype=np.int32).repeat(neighbors.shape[1])
    there = neighbors.ravel().astype(np.int32)
    step, own, other = _directions(pos, here, there), normal[here], normal[there]
    turn = 1 - np.abs(np.vecdot(own, other))
    climb = np.abs(np.vecdot(step, own)) + np.abs(np.vecdot(step, other))
    doubt = turn + climb + 0.001  # SciPy takes a weight of zero for no edge.
    graph = coo_array((doubt, (here, there)), (len(pos), len(pos))).tocsr()
    return csgraph.minimum_spanning_tree(graph).nonzero()


def _directions(pos: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    step = pos[end] - pos[start]
    return step / (np.linalg.norm(step, axis=1, keepdims=True) + np.finfo(step.dtype).tiny)
