"""Spreading new points evenly over a surface."""

from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg.ops.fusion import Taken, fused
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
    moving = len(index)
    unit = reach.amax().clamp(min=1e-18).view(1, 1)  # In this, the forces fit the normals' type at any scale.
    limit = _mean_reach(reach[:moving, None], Taken(reach, index), unit, normal.dtype)
    now, velocity = pos.T[..., None], normal.new_zeros(3, 1, 1)
    fixed, normals = now[:, moving:], normal.T[..., None]
    for _ in range(steps):
        now, velocity = _push(now[:, :moving], Taken(now[..., 0], index), unit, limit, normals, velocity, law)
        now = torch.cat([now, fixed], 1) if moving < len(pos) else now
    return (now[:, :moving, 0].T - pos[:moving]).contiguous()


@fused
def _mean_reach(own: Tensor, other: Tensor, unit: Tensor, dtype: torch.dtype) -> Tensor:
    return ((own + other) * (0.5 / unit)).to(dtype)


@fused
def _push(
    own: Tensor, other: Tensor, unit: Tensor, limit: Tensor, normal: Tensor, velocity: Tensor, law: Repulsion
) -> tuple[Tensor, Tensor]:
    """The positions and velocities after one step. Only the positions need their full precision."""
    away = ((own - other) * (1 / unit)).to(normal.dtype)
    distance = away.square().sum(0).sqrt()
    push = (limit - distance).clamp(min=0) / (distance + law.core * limit + 1e-30)
    force = (away * push).sum(-1, keepdim=True)
    velocity = law.momentum * velocity + law.rate * (force - (force * normal).sum(0) * normal)
    return own + velocity * unit, velocity
