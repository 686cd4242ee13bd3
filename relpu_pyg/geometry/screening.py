"""Points that say nothing of a surface: duplicates, strays, and clouds that have no surface at all."""

from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.geometry.points import distinct_rows

FEWEST_POINTS = 32
#: A point is a stray if its neighbours are this many times further from it than one of them is from its own.
STRAY_FACTOR = 8
#: So a group of fewer points than this, far from the rest, is strays too.
STRAY_NEIGHBORS = 16
#: Points are a line if they are less wide than this share of their steps along it.
LINE_WIDTH = 0.05


class Role(IntEnum):
    DUPLICATE = 0
    STRAY = 1
    SURFACE = 2


@ops.host_step
def screen(pos: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's `Role`, and the rows of the surface points in an order that keeps neighbours in the cache."""
    distinct = torch.from_numpy(distinct_rows(pos.detach().cpu().numpy())).to(pos.device)
    index, sq_distance = ops.knn(pos[distinct], STRAY_NEIGHBORS)
    spread = sq_distance.sqrt().mean(1)
    is_stray = spread > STRAY_FACTOR * ops.gather(spread, index).amin(1)
    role = torch.full((len(pos),), Role.DUPLICATE, dtype=torch.uint8, device=pos.device)
    role[distinct] = torch.where(is_stray, Role.STRAY, Role.SURFACE).to(role.dtype)
    surface = distinct[~is_stray]
    return role, surface[ops.morton_order(pos[surface])]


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
