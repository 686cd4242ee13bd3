"""Training objectives of the published backbones, on patches in the unit ball."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from relpu_pyg import ops


def staged_chamfer(stages: Sequence[tuple[Tensor, Tensor]], target: Tensor, target_batch: Tensor) -> list[Tensor]:
    """Half the squared Chamfer distance of each stage's `(pos, batch)`, averaged over clouds.

    A stage with fewer points than the last one is compared with a farthest-point subset, as PUCRN's first stage is.
    """
    terms = []
    for pos, batch in stages:
        goal, goal_batch = target, target_batch
        if len(pos) < len(stages[-1][0]):
            rows = ops.fps(target, batch.bincount().minimum(target_batch.bincount()), target_batch)
            goal, goal_batch = target[rows], target_batch[rows]
        terms.append(ops.chamfer(pos, goal, batch, goal_batch).mean() / 2)
    return terms


def plane_distance(pos: Tensor, batch: Tensor, target: Tensor, target_batch: Tensor, k: int = 6) -> Tensor:
    """The mean distance, not squared, from each point to the plane through its nearest target point.

    The plane is fitted to `k` target points. The Chamfer distance is nearly all error along the surface, so it says
    little about the error across it, which this measures.
    """
    normal = ops.plane_normals(target, ops.knn(target, k, target_batch).index)
    nearest = ops.knn(target, 1, target_batch, pos, batch).index[:, 0]
    return ((pos - target[nearest]) * normal[nearest]).sum(1).abs().mean()


def repulsion(pos: Tensor, batch: Tensor | None = None, radius: float = 0.07, h: float = 0.03) -> Tensor:
    """PU-Net's repulsion: the mean of `radius - d exp(-d² / h²)` over each point's four nearest others."""
    others = ops.gather(pos, ops.knn(pos, 5, batch).index[:, 1:])
    squared = (others - pos[:, None]).square().sum(2).clamp(min=1e-12)
    return (radius - squared.sqrt() * torch.exp(-squared / h**2)).mean()


def weight_penalty(parameters: Iterable[Tensor]) -> Tensor:
    """Half the sum of squares."""
    return torch.stack([parameter.square().sum() for parameter in parameters]).sum() / 2
