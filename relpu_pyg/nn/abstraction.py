"""PointNet++'s set abstraction level."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.nn.conv import SetAbstractionConv
from relpu_pyg.nn.graph import FixedDegreeGraph, Graph
from relpu_pyg.nn.linear import add_inputs, reset_children


class Level(NamedTuple):
    """Features `x [N, C]` on a subset of the points, `pos [N, 3]` and `batch [N]`."""

    x: Tensor
    pos: Tensor
    batch: Tensor

    def at(self, other: "Level") -> Tensor:
        """The features, interpolated at another level's points."""
        return ops.interpolate(self.x, self.pos, other.pos, self.batch, other.batch)


class SetAbstraction(nn.Module):
    """Keep some points as centres, and pool a ball around each at several scales: `x'_i = [conv_s(ball_s(i))]_s`.

    A ball holds its nearest points, where the original takes the first ones by row.

    Args:
        in_channels: The width of the input's features, which may be 0.
        stride: One point in this many is kept, by farthest point sampling. At 1, the rows keep their order.
        scales: For each `SetAbstractionConv`, its ball's radius, the most points that it holds, and its layers' widths.

    Shapes:
        A `Level` of N points to one of `ceil(N / stride)` for each cloud, with `out_channels` features. A graph among
        the N points, if one is given, takes the place of the balls.
    """

    def __init__(self, in_channels: int, stride: int, *scales: tuple[float, int, Sequence[int]]) -> None:
        super().__init__()
        self.in_channels, self.stride = in_channels, stride
        self.balls = [(radius, size) for radius, size, _ in scales]
        self.convs = nn.ModuleList(SetAbstractionConv(in_channels, list(channels)) for *_, channels in scales)
        self.out_channels = sum(channels[-1] for *_, channels in scales)

    def reset_parameters(self) -> None:
        reset_children(self)

    def add_inputs(self, count: int, zero: bool) -> None:
        """Read `count` more features, with `zero` or random weights."""
        self.in_channels += count
        for conv in cast(Sequence[SetAbstractionConv], self.convs):
            conv.in_channels += count
            add_inputs(conv.lin, count, zero, part=1)

    def forward(self, level: Level, edge_index: Graph | None = None) -> Level:
        x, pos, batch = level
        rows = ops.subsample(pos, batch, self.stride) if self.stride > 1 else slice(None)
        centers, center_batch = pos[rows], batch[rows]
        scales = []
        for conv, (radius, size) in zip(self.convs, self.balls, strict=True):
            if edge_index is None:
                balls = ops.radius(pos, radius, size, batch, centers, center_batch)
                scales.append(conv(x, pos, centers, _used_columns(balls)))
            else:
                scales.append(conv(x, pos, pos, edge_index)[rows])
        return Level(torch.cat(scales, 1), centers, center_batch)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.in_channels}, {self.out_channels}, stride={self.stride}, balls={self.balls})"
        )


def _used_columns(balls: ops.Neighbors) -> FixedDegreeGraph:
    """The balls without the columns that no centre uses, which are most of them in a small patch."""
    if ops.is_traced():
        return FixedDegreeGraph(balls.index)
    used = int(balls.sq_distance.isfinite().any(0).sum())
    return FixedDegreeGraph(balls.index[:, :used])
