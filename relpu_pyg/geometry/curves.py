"""Which points lie on wires and other curves, and not on the scan lines of a surface."""

import numpy as np
import torch

from relpu_pyg import ops
from relpu_pyg.geometry.clumps import FEWEST_IN_OBJECT
from relpu_pyg.geometry.neighborhoods import NEIGHBORS, Graph, components, covariances, sq_widths
from relpu_pyg.geometry.screening import cache_order

#: The fewest neighbours that show a line. They reach three steps, so lines four steps apart are told apart.
SHORT = 6
#: Neighbours are a line below this `sq_widths`: a seventh as wide as they are long.
LINE = 0.02
#: A cloud is sampled in lines if this share of its points lie on them. Wires are a few percent of a survey.
LINED_SHARE = 1 / 3
#: A shorter run of points in line comes about by chance.
FEWEST_IN_CHAIN = 8
#: A run is a curve if this share of its points say so. Those at its ends see further, and so see more.
CHAIN_SHARE = 0.3
#: The next scan line is sought among one point in this many, as the Average Segments do. That reaches 60 steps.
SIDE_STRIDE = 8
#: A point is to the side of a line below this cosine from it. The line's own bend stays above that.
SIDE_COSINE = 0.6
#: A bundle of wires is seen among one in this many points, and has `sq_widths` below this: 0.4 as wide as it is long.
BUNDLE_STRIDE, BUNDLE = 16, 0.12


def on_lines(graph: Graph) -> np.ndarray:
    """Whether each point's nearest neighbours, or for a noisy line all of them, are in line."""
    on_line = np.zeros(len(graph.pos), bool)
    for count in (SHORT, NEIGHBORS):
        if (is_thin := sq_widths(graph.covariances(count=count)) < LINE).any():
            on_line |= is_thin & (graph.last_jump(count) < FEWEST_IN_OBJECT - 1)  # Two small objects are in line too.
    return on_line


def find_curves(graph: Graph, on_line: np.ndarray, is_lined: bool) -> np.ndarray:
    """Whether each point is on a curve. In a cloud that `is_lined`, only a line with none beside it is one."""
    is_curve = np.zeros(len(on_line), bool)
    rows = np.flatnonzero(on_line & (2 * on_line[graph.neighbors[:, :SHORT]].sum(1) > SHORT))
    if len(rows) < FEWEST_IN_CHAIN:
        return is_curve
    is_curve[rows] = True
    chain = components(graph.neighbors, is_curve[:, None] & is_curve[graph.neighbors[:, :SHORT]])[rows]
    says_so = ~_has_side(graph, rows) if is_lined else _is_apart(graph, rows, on_line)
    size, share = np.bincount(chain), 1 - CHAIN_SHARE if is_lined else CHAIN_SHARE
    is_curve[rows] = ((size >= FEWEST_IN_CHAIN) & (np.bincount(chain, says_so) >= share * size))[chain]
    return is_curve | (
        2 * is_curve[graph.neighbors].sum(1) > NEIGHBORS
    )  # Ends, and points at a gap, see the next wire.


def tangents(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """The direction of each point's line. Where its neighbours include the next wire's, that of the lines near it."""
    short, long = graph.covariances(count=SHORT), graph.covariances()
    own = np.where((sq_widths(short) < sq_widths(long))[:, None, None], short, long)
    width, covariance = sq_widths(own), own[rows]
    near = graph.neighbors[rows[is_wide := width[rows] >= LINE]]
    covariance[is_wide] = np.einsum("mk,mkij->mij", (width[near] + LINE) ** -2, own[near])
    return np.linalg.eigh(covariance).eigenvectors[..., 2]


def _has_side(graph: Graph, rows: np.ndarray) -> np.ndarray:
    offsets = graph.pos[_sampled_neighbors(graph.pos, graph.pos[rows], SIDE_STRIDE)] - graph.pos[rows, None]
    length, along = np.linalg.norm(offsets, axis=2), np.vecdot(offsets, tangents(graph, rows)[:, None])
    return ((abs(along) < SIDE_COSINE * length) & (length > graph.distance[rows, 2:3])).any(1)


def _is_apart(graph: Graph, rows: np.ndarray, on_line: np.ndarray) -> np.ndarray:
    """Whether nothing is near the line, or only a few others. A slanted surface has many, or runs into a plain one."""
    pos = graph.pos[rows]
    bundle = _sampled_neighbors(pos, pos, BUNDLE_STRIDE)
    in_bundle = sq_widths(covariances(pos, bundle, NEIGHBORS)) < BUNDLE
    return (sq_widths(graph.covariances(rows)) < LINE) | (in_bundle & on_line[graph.neighbors[rows]].all(1))


def _sampled_neighbors(pos: np.ndarray, query: np.ndarray, stride: int) -> np.ndarray:
    """The rows `[M, 16]` of each query's neighbours among one in `stride` of the points."""
    sample = cache_order(pos, np.arange(len(pos)))[:: np.clip(len(pos) // NEIGHBORS, 1, stride)]
    return sample[ops.knn(torch.from_numpy(pos[sample]), NEIGHBORS, query=torch.from_numpy(query)).index.numpy()]
