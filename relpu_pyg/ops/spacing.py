"""Smooth measures of a cloud about each point."""

from torch import Tensor

from relpu_pyg.ops.neighbors import gather, knn
from relpu_pyg.ops.steps import non_differentiable

#: The first ring of neighbours, and the points over which a median smooths the distance to it.
RING, SMOOTHED = 6, 12


def regional_mean(values: Tensor, index: Tensor) -> Tensor:
    """The mean of `values [N, ...]` over each point's neighbours `index [N, k]`, taken twice."""
    return gather(gather(values, index).mean(1), index).mean(1)


@non_differentiable
def local_spacing(pos: Tensor, batch: Tensor | None = None) -> Tensor:
    """For each point, the mean distance to six neighbours, as a median over the twelve points nearest to it."""
    index, sq_distance = knn(pos, SMOOTHED, batch)
    ranked = gather(sq_distance[:, 1 : 1 + RING].sqrt().mean(1), index).sort(1).values
    return ranked[:, SMOOTHED // 2 - 1 : SMOOTHED // 2 + 1].mean(1)
