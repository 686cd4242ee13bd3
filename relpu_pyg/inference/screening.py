"""Points that say nothing of a surface: duplicates, strays, and clouds that have no surface at all."""

import numpy as np
import torch

from relpu_pyg import ops

FEWEST_POINTS = 32
#: A point is a stray if its neighbours are this many times further from it than one of them is from its own.
STRAY_FACTOR = 8


def find_strays(pos: np.ndarray) -> np.ndarray:
    """Whether each of the distinct points is far from the rest, alone or in a group of fewer than about 15."""
    index, sq_distance = ops.knn(torch.from_numpy(pos), 16)
    spread = sq_distance.sqrt().mean(1)
    return (spread > STRAY_FACTOR * ops.gather(spread, index).amin(1)).numpy()


def check_surface(pos: np.ndarray) -> None:
    """Refuse distinct points that are too few, or that lie on one straight line."""
    if len(pos) < FEWEST_POINTS:
        raise ValueError(f"too few points to describe a surface: {len(pos)} distinct, and {FEWEST_POINTS} are needed")
    offset = pos - pos.mean(0)
    along, _, across = np.sort(np.linalg.eigh(offset.T @ offset).eigenvectors.T @ offset.T)[[2, 0, 1]]
    # The width is set against the steps along the line, so a long road, or two objects far apart, is no line.
    if across[-1] - across[0] < 0.05 * np.median(np.diff(along)):
        raise ValueError("the points lie on one straight line, so there is no surface to add points to")
