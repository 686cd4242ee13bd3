"""Each point's neighbours, in units of its own spacing."""

from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.models.surfnet.frames import dot

#: On a surface, the mean distance to the k nearest points is 2 / (3 √π) = 1 / 2.7 of √k spacings.
SPACING_PER_DISTANCE = 2.7
#: A point's spacing is at least this share of its own estimate, or an outlier's offsets would be huge.
LEAST_OWN_SHARE = 1 / 3


class Neighborhood(NamedTuple):
    """A graph: `index [N, k]`, the local `spacing [N]`, float32 `offset [3, N, k]` in units of it, and edge weights."""

    index: Tensor  # type: ignore[assignment]
    offset: Tensor
    spacing: Tensor
    weight: Tensor | None = None

    def at(self, rows: slice) -> "Neighborhood":
        weight = None if self.weight is None else self.weight[rows]
        return Neighborhood(self.index[rows], self.offset[:, rows], self.spacing[rows], weight)


def neighborhood(
    pos: Tensor, batch: Tensor, k: int, dtype: torch.dtype, found: ops.Neighbors | None = None
) -> Neighborhood:
    """Offsets are taken in the precision of `pos`, and only then cast to `dtype`. `found` spares the search."""
    index, sq_distance = (columns[:, :k] for columns in found or ops.knn(pos, k, batch))
    spacing = _spacing(index, sq_distance)
    offset = _offsets(pos.T[..., None], ops.Taken(pos.T, index), spacing, dtype)
    return Neighborhood(index.contiguous(), offset, spacing[:, 0])


@ops.fused
def _offsets(own: Tensor, other: Tensor, spacing: Tensor, dtype: torch.dtype) -> Tensor:
    return ((other - own) * (1 / spacing)).to(dtype)


@ops.non_differentiable
def _spacing(index: Tensor, sq_distance: Tensor) -> Tensor:
    """`[N, 1]`: about the root of the area for each point. The mean is geometric, which limits an outlier's reach."""
    own = _mean_distance(sq_distance) * SPACING_PER_DISTANCE / index.shape[1] ** 0.5
    own = own.clamp(min=1e-18)  # Its square still fits float32.
    smoothed = ops.neighbor_mean(own.log()[:, 0], index).exp()
    return smoothed[:, None].maximum(own * LEAST_OWN_SHARE)


@ops.fused
def _mean_distance(sq_distance: Tensor) -> Tensor:
    return sq_distance.sqrt().mean(-1, keepdim=True)


def bridged(graph: Neighborhood, index: Tensor, offset: Tensor, count: int) -> Neighborhood:
    """The graph with `count` more neighbours for each point, chosen from the candidates `index` at `offset`.

    The best are close to the point but far from the neighbours that it has: on a scan line, those of the next line.
    One that lies behind those neighbours tells little that is new, and has little weight.
    """
    columns, novelty = _choose_bridges(graph.offset, offset, count)
    index = torch.cat([graph.index, index.gather(1, columns)], 1)
    offset = torch.cat([graph.offset, offset.gather(2, columns.expand(3, -1, -1))], 2)
    weight = torch.cat([torch.ones_like(graph.offset[0]), novelty], 1)
    # The layers divide by the number of edges. This keeps the sum over the first k as it is without bridges.
    weight = weight * (1 + count / graph.index.shape[1])
    return Neighborhood(index, offset, graph.spacing, weight)


@ops.non_differentiable
def _choose_bridges(known: Tensor, candidates: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best candidates' columns `[N, count]`, and their novelty: from near 0 beside a known neighbour, to 1."""
    novelty, merit = _rate(candidates, known.transpose(1, 2)[..., None])
    columns = merit[:, 1:].topk(count, sorted=False).indices + 1  # Column 0 is the point itself.
    return columns, novelty.gather(1, columns)


@ops.fused
def _rate(candidates: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """The novelty and the merit of `candidates [3, N, c]`, beside `known [3, k, N, 1]`."""
    gap = candidates[:, None] - known
    sq_gap = dot(gap, gap).amin(0).clamp(min=1e-3)  # Among known neighbours, the nearest are then the best.
    closeness = 1 / (dot(candidates, candidates) + 1)
    return sq_gap * closeness, sq_gap * closeness.square()
