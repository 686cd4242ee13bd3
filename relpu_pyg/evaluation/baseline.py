"""Upsampling without a network: the result that a model has to beat."""

import numpy as np
from numpy.typing import ArrayLike

from relpu_pyg.geometry.points import as_points, distinct_rows, nearest

NEIGHBORS = 8


def midpoint_upsample(pos: ArrayLike, count: int) -> np.ndarray:
    """Exactly `count` points: farthest-point samples of `pos [N, 3]` and its midpoints with its 8 nearest points.

    Midpoints are added again until there are enough. Float32 stays float32; anything else becomes float64.
    """
    import torch

    from relpu_pyg.ops import fps

    if count < 1:
        raise ValueError(f"the count must be positive, not {count}")
    pos = np.asarray(pos)
    dtype = np.float32 if pos.dtype == np.float32 else np.float64
    pool = as_points(pos)
    pool = pool[distinct_rows(pool)]
    while (size := len(pool)) < count:
        _, index = nearest(pool, pool, list(range(2, min(NEIGHBORS + 1, size) + 1)))
        pool = np.concatenate([pool, ((pool[:, None] + pool[index]) / 2).reshape(-1, 3)])
        pool = pool[distinct_rows(pool)]
        if len(pool) == size:
            raise ValueError("the points are too close together to have midpoints in floating point")
    return pool[fps(torch.from_numpy(pool), count).numpy()].astype(dtype)
