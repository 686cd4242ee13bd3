"""Smooth measures of a cloud about each point."""

from torch import Tensor

from relpu_pyg.ops.fusion import Taken, fused
from relpu_pyg.ops.neighbors import gather, knn
from relpu_pyg.ops.steps import non_differentiable

#: The first ring of neighbours, and the points over which a median smooths the distance to it.
RING, SMOOTHED = 6, 12


def neighbor_mean(values: Tensor, index: Tensor) -> Tensor:
    """The mean of `values [N]` over each point's neighbours `index [N, k]`."""
    return _row_mean(Taken(values, index))[:, 0]


@fused
def _row_mean(values: Tensor) -> Tensor:
    return values.mean(-1, keepdim=True)


def regional_mean(values: Tensor, index: Tensor) -> Tensor:
    """`neighbor_mean`, taken twice."""
    return neighbor_mean(neighbor_mean(values, index), index)


@non_differentiable
def local_spacing(pos: Tensor, batch: Tensor | None = None) -> Tensor:
    """For each point, the mean distance to six neighbours, as a median over the twelve points nearest to it."""
    index, sq_distance = knn(pos, SMOOTHED, batch)
    ranked = gather(sq_distance[:, 1 : 1 + RING].sqrt().mean(1), index).sort(1).values
    return ranked[:, SMOOTHED // 2 - 1 : SMOOTHED // 2 + 1].mean(1)
