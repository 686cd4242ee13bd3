"""Spreading new points evenly over a surface."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg._jit import kernel
from relpu_pyg.ops._host import as_array
from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.neighbors import gather
from relpu_pyg.ops.steps import host_step


class Repulsion(NamedTuple):
    """Points move by `rate` times the force, with `momentum`. The force levels off within `core` reaches."""

    rate: float
    momentum: float
    core: float


@host_step
def apportion(share: Tensor, total: int) -> Tensor:
    """Whole counts that sum to `total`, in proportion to `share [N]`. Any run of rows is within one of its due."""
    ends = share.double().cumsum(0)
    ends = (ends / ends[-1] * total).round().long()
    return ends.diff(prepend=ends.new_zeros(1))


@host_step
def repel(pos: Tensor, normal: Tensor, reach: Tensor, index: Tensor, steps: int, law: Repulsion) -> Tensor:
    """The displacement `[M, 3]` of the first M points of `pos`, pushed by their neighbours `index [M, k]` for `steps`.

    Two points push each other while they are closer than the mean of their `reach [N]`. Each moves, with momentum, in
    the plane of its `normal [M, 3]`. Points after the first M stay where they are.
    """
    if not pos.is_cpu:
        return _repel(pos, normal, reach, index, steps, law)
    start, rows = as_array(pos), index.contiguous().numpy()
    normals, reaches = as_array(normal.to(pos)), as_array(reach.to(pos))
    now, then = start.copy(), start.copy()
    for _ in range(steps):
        in_threads(_push, len(rows), 2048, now, normals, reaches, rows, then, *map(float, law))
        now, then = then, now
    return torch.from_numpy(now - start)[: len(rows)]


def _repel(pos: Tensor, normal: Tensor, reach: Tensor, index: Tensor, steps: int, law: Repulsion) -> Tensor:
    """The reference."""
    moving = len(index)
    now, velocity = pos.clone(), pos.new_zeros(())
    limit = (reach[:moving, None] + gather(reach, index))[..., None] / 2  # [M, k, 1]
    for _ in range(steps):
        away = now[:moving, None] - gather(now, index)
        distance = away.norm(dim=2, keepdim=True)
        force = (away * (limit - distance).relu() / (distance + law.core * limit + 1e-30)).sum(1)
        velocity = law.momentum * velocity + law.rate * (force - (force * normal).sum(1, keepdim=True) * normal)
        now[:moving] += velocity
    return (now - pos)[:moving]


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _push(
    start: int,
    stop: int,
    pos: np.ndarray,
    normal: np.ndarray,
    reach: np.ndarray,
    index: np.ndarray,
    out: np.ndarray,
    rate: float,
    momentum: float,
    core: float,
) -> None:
    """`out` holds the positions one step ago, and receives the next ones."""
    for i in range(start, stop):
        fx = fy = fz = 0.0
        for slot in range(index.shape[1]):
            j = np.uint64(index[i, slot])
            dx, dy, dz = pos[i, 0] - pos[j, 0], pos[i, 1] - pos[j, 1], pos[i, 2] - pos[j, 2]
            distance, limit = np.sqrt(dx * dx + dy * dy + dz * dz), (reach[i] + reach[j]) / 2
            push = max(limit - distance, 0.0) / (distance + core * limit + 1e-30)
            fx, fy, fz = fx + push * dx, fy + push * dy, fz + push * dz
        along = fx * normal[i, 0] + fy * normal[i, 1] + fz * normal[i, 2]
        out[i, 0] = pos[i, 0] + (momentum * (pos[i, 0] - out[i, 0]) + rate * (fx - along * normal[i, 0]))
        out[i, 1] = pos[i, 1] + (momentum * (pos[i, 1] - out[i, 1]) + rate * (fy - along * normal[i, 1]))
        out[i, 2] = pos[i, 2] + (momentum * (pos[i, 2] - out[i, 2]) + rate * (fz - along * normal[i, 2]))
