"""Normals that agree in sign along a surface."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph, triu

#: A step of less doubt than this is along one smooth surface. Creases and most steps in foliage have more.
SURE = 0.2
#: Fewer points than this that agree may do so by chance.
SHEET_POINTS = 32
#: A sheet ends where the steps to its points' neighbours climb by this sine on average, or twice the usual.
CALM = 0.1
#: A point takes a neighbour's plane if that fits this many times better than its own, in squared distance.
CLEARLY_BETTER = 10
#: Planes are handed on this many times, as the points within two neighbourhoods of a 30 degree edge see both sides.
CREASE_ROUNDS = 2


class Links(NamedTuple):
    """Pairs of nodes `here [L]` and `there [L]`, whether their signs `disagree`, and the `doubt` of that."""

    here: np.ndarray
    there: np.ndarray
    disagree: np.ndarray
    doubt: np.ndarray


class Sheets(NamedTuple):
    """Points in smooth sheets, and the doubtful `links` by which those hang together.

    Attributes:
        normal: `[N, 3]`, with signs that agree along the sheets and the links.
        sheet: `[N]`, each point's, numbered from 0.
        smooth: `[N]`, false for a point that only hangs on to its sheet, as at a crease or in foliage.
    """

    normal: np.ndarray
    sheet: np.ndarray
    smooth: np.ndarray
    links: Links


def plane_normals(neighborhoods: np.ndarray) -> np.ndarray:
    """Unit normals `[N, 3]`, of either sign, of the least-squares planes through `[N, k, 3]` points."""
    offsets = neighborhoods - neighborhoods.mean(1, keepdims=True)
    return np.linalg.eigh(offsets.mT @ offsets).eigenvectors[:, :, 0]


def sharp_normals(pos: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`plane_normals` of the neighbours `index [N, k]`, but a point at a crease takes the plane of one of its sides.

    At an acute edge the plain fit lies between the sides, and would make them one smooth sheet with one sign.
    """
    around = pos[index]
    center, normal = around.mean(1), plane_normals(around)
    misfit = np.square(np.vecdot(around - center[:, None], normal[:, None])).mean(1)
    plane, cost = np.arange(len(pos)), misfit / CLEARLY_BETTER
    for _ in range(CREASE_ROUNDS):
        for offered in plane[index].T:
            offered_cost = misfit[offered] + np.vecdot(pos - center[offered], normal[offered]) ** 2
            plane, cost = np.where(offered_cost < cost, offered, plane), np.minimum(offered_cost, cost)
    return normal[plane]


def find_sheets(pos: np.ndarray, normal: np.ndarray, neighbors: np.ndarray) -> Sheets:
    """Signs spread along the spanning tree of the surest `neighbors [N, k]` of distinct points (Hoppe et al., 1992)."""
    size = len(pos)
    climb, doubts = _doubts(pos, normal, neighbors)
    here, there, doubt = _surest_edges(neighbors, doubts)
    reverse, piece = spread_signs(here, there, _agreement(pos, normal, here, there) < 0, size)
    normal = np.where(reverse[:, None], -normal, normal)

    is_calm = climb < max(CALM, 2 * np.median(climb))
    is_sure = (doubt < SURE) & is_calm[here] & is_calm[there]
    patch = components(here[is_sure], there[is_sure], size)
    smooth = np.bincount(patch)[patch] >= SHEET_POINTS
    tree = coo_array((doubt, (here, there)), (size, size)).tocsr()
    *_, anchor = csgraph.dijkstra(tree, False, np.flatnonzero(smooth), return_predecessors=True, min_only=True)
    _, sheet = np.unique(np.where(anchor < 0, -1 - piece, patch[anchor.clip(0)]), return_inverse=True)

    # One edge across a crease says little, so each point votes, with its nearest neighbour in another sheet.
    is_across = sheet[neighbors] != sheet[:, None]
    here = np.flatnonzero(is_across.any(1))
    there = neighbors[here, is_across[here].argmax(1)]
    return Sheets(normal, sheet, smooth, vote(sheet[here], sheet[there], _agreement(pos, normal, here, there)))


def vote(here: np.ndarray, there: np.ndarray, agreement: np.ndarray, least_doubt: float = SURE) -> Links:
    """One link for each pair of nodes, from the sum of their votes' `agreement`, which is from -1 to 1."""
    pairs, pair = np.unique(np.minimum(here, there) << 32 | np.maximum(here, there), return_inverse=True)
    votes = np.bincount(pair, agreement)
    return Links(*np.divmod(pairs, 1 << 32), votes < 0, least_doubt + SURE / (1 + abs(votes)))


def spread_signs(here: np.ndarray, there: np.ndarray, disagree: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For the edges of a forest: which nodes to reverse so that all agree, and each node's tree."""
    # Node i + N is node i reversed. Each tree falls into two components: its two orientations.
    starts = np.concatenate([here, here + size])
    ends = np.concatenate([there + size * disagree, there + size * ~disagree])
    as_given, as_reversed = components(starts, ends, 2 * size).reshape(2, size)
    return as_given > as_reversed, np.minimum(as_given, as_reversed)


def components(a: np.ndarray, b: np.ndarray, size: int) -> np.ndarray:
    """Each of `size` nodes' connected component, in the graph of the edges from `a` to `b`."""
    return csgraph.connected_components(coo_array((np.ones(len(a)), (a, b)), (size, size)).tocsr(), directed=False)[1]


def _doubts(pos: np.ndarray, normal: np.ndarray, neighbors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's mean climb `[N]`, and each step's doubt `[N, k]`. A step along a normal may cross a thin sheet."""
    step, own, other = _directions(pos[:, None], pos.take(neighbors, 0)), normal[:, None], normal.take(neighbors, 0)
    climb = np.abs(np.vecdot(step, own))
    turn = 1 - np.abs(np.vecdot(own, other))
    doubt = turn + (climb + np.abs(np.vecdot(step, other))) + 0.001  # SciPy takes a weight of zero for no edge.
    return climb.mean(1), doubt


def _surest_edges(neighbors: np.ndarray, doubt: np.ndarray) -> tuple[np.ndarray, ...]:
    """The ends and doubts of a minimum spanning forest's edges."""
    size, k = neighbors.shape
    ends = np.arange(size, dtype=np.int32).repeat(k), neighbors.ravel().astype(np.int32)
    graph = coo_array((doubt.ravel(), ends), (size, size)).tocsr()
    forest = csgraph.minimum_spanning_tree(triu(graph.maximum(graph.T))).tocoo()  # Each edge is then sorted once.
    return forest.row, forest.col, forest.data


def _agreement(pos: np.ndarray, normal: np.ndarray, here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """On a circle through both points, one's normal is the other's mirror image along the step."""
    step = _directions(pos[here], pos[there])
    return np.vecdot(normal[here] - 2 * step * np.vecdot(step, normal[here])[:, None], normal[there])


def _directions(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    step = end - start
    return step / (np.sqrt(np.vecdot(step, step))[..., None] + np.finfo(step.dtype).tiny)
