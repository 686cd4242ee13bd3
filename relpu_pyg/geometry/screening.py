"""Points that say nothing of a surface: duplicates, strays, and clouds that have no surface at all."""

import numpy as np
import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.geometry.neighborhoods import Graph, build_graph, fills_volume
from relpu_pyg.geometry.points import distinct_rows

FEWEST_POINTS = 32
#: A point is a stray if its neighbours are this many times further from it than one of them is from its own. So is a
#: group of under 16, far from the rest. Dust is as many times sparser than is usual, and fills a volume.
STRAY_FACTOR = 8
#: Points are a line if they are less wide than this share of their steps along it.
LINE_WIDTH = 0.05


def find_strays(graph: Graph) -> np.ndarray:
    """Whether each point is far from the rest, by itself or as dust among others that are."""
    spread = graph.spread
    is_sparse, in_volume = spread > STRAY_FACTOR * np.median(spread), np.zeros(len(spread), bool)
    in_volume[is_sparse] = fills_volume(graph.covariances(is_sparse))
    near = graph.neighbors[is_sparse]
    is_stray = spread > STRAY_FACTOR * spread[graph.neighbors].min(1)
    is_stray[is_sparse] |= 2 * in_volume[near].sum(1) > is_sparse[near].sum(1)
    return is_stray


@ops.host_step
def screen(pos: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of the distinct points that are no strays, in `cache_order`; and the rows of the strays."""
    points = pos.detach().cpu().double().numpy()
    distinct = distinct_rows(points)
    is_stray = find_strays(build_graph(points[distinct]))
    surface, strays = cache_order(points, distinct[~is_stray]), distinct[is_stray]
    return torch.from_numpy(surface).to(pos.device), torch.from_numpy(strays).to(pos.device)


def cache_order(pos: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows in an order that keeps neighbours in the processor's cache."""
    return rows[ops.morton_order(torch.from_numpy(pos[rows])).numpy()]


def check_surface(pos: np.ndarray) -> None:
    """Refuse distinct points that are too few, or that lie on one straight line."""
    if len(pos) < FEWEST_POINTS:
        raise ValueError(f"too few points to describe a surface: {len(pos)} distinct, and {FEWEST_POINTS} are needed")
    offset = pos - pos.mean(0)
    _, middle_axis, longest_axis = np.linalg.eigh(offset.T @ offset).eigenvectors.T
    width = np.ptp(offset @ middle_axis)
    step = np.median(np.diff(np.sort(offset @ longest_axis)))
    # The width is set against the steps along the line, so a long road, or two objects far apart, is no line.
    if width < LINE_WIDTH * step:
        raise ValueError("the points lie on one straight line, so there is no surface to add points to")
