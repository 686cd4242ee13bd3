"""PointNet++'s set abstraction level."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.nn.conv import SetAbstractionConv


class Level(NamedTuple):
    """Features on a subset of the points."""

    x: Tensor
    pos: Tensor
    batch: Tensor

    def at(self, other: "Level") -> Tensor:
        """The features, interpolated at another level's points."""
        return ops.interpolate(self.x, self.pos, other.pos, self.batch, other.batch)


class SetAbstraction(nn.Module):
    """Keep one point in `stride` by farthest point sampling, and pool a ball around it at each of several scales.

    A scale is `(radius, neighbours, channels)`. A ball holds its nearest points, where the original takes the first
    ones by row. At stride 1 the rows keep their order.
    """

    def __init__(self, in_channels: int, stride: int, *scales: tuple[float, int, Sequence[int]]) -> None:
        super().__init__()
        self.stride, self.balls = stride, [(radius, cap) for radius, cap, _ in scales]
        self.convs = nn.ModuleList(SetAbstractionConv(in_channels, list(channels)) for *_, channels in scales)
        self.out_channels = sum(channels[-1] for *_, channels in scales)

    def forward(self, level: Level) -> Level:
        x, pos, batch = level
        centers, center_batch = pos, batch
        if self.stride > 1:
            rows = _sample(pos, batch, self.stride)
            centers, center_batch = pos[rows], batch[rows]
        out = [
            conv(x, pos, centers, _ball(pos, radius, cap, batch, centers, center_batch))
            for conv, (radius, cap) in zip(self.convs, self.balls, strict=True)
        ]
        return Level(torch.cat(out, 1), centers, center_batch)


@ops.held
def _sample(pos: Tensor, batch: Tensor, stride: int) -> Tensor:
    return ops.fps(pos, -(-batch.bincount() // stride), batch)


@ops.held
def _ball(pos: Tensor, radius: float, cap: int, batch: Tensor, centers: Tensor, center_batch: Tensor) -> Tensor:
    """`ops.radius` without the columns that no centre uses, which are most of them in a small patch."""
    index, sq_distance = ops.radius(pos, radius, cap, batch, centers, center_batch)
    return index[:, : int(sq_distance.isfinite().any(0).sum())]
