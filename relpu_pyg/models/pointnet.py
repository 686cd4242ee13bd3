"""PU-Net's three baselines: PointNet, and PointNet++ with one scale or several.

PU-Net's release does not hold them, so these are stand-ins: the official segmentation networks' widths, without batch
norm, dropout or T-Nets, under one expansion layer, trained without repulsion. PointNet++ keeps a fraction of the points
at each level, not a fixed count, so that it fits any patch.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch_geometric.nn import global_max_pool

from relpu_pyg import ops
from relpu_pyg.models.punet import Objective, Regressor, abstraction_levels
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.relpu import Wrap
from relpu_pyg.nn import Level, SetAbstraction
from relpu_pyg.nn.linear import SplitLinear, mlp, widen


class GlobalContext(nn.Module):
    """An MLP on each point's feature joined to the maximum, over its cloud, of another MLP."""

    def __init__(self, in_channels: int, pooled: list[int], channels: list[int]) -> None:
        super().__init__()
        self.pooled = mlp(*pooled, plain_last=True)
        self.join, self.mlp = SplitLinear([in_channels, pooled[-1]], channels[0]), mlp(*channels)

    def forward(self, x: Tensor, to_pool: Tensor, batch: Tensor) -> Tensor:
        context = self.join.part(1, global_max_pool(self.pooled(to_pool), batch).relu())
        return self.mlp((self.join.part(0, x) + ops.gather(context, batch)).relu())


class PointNetEncoder(nn.Module):
    """Point features and one global feature; no graph."""

    def __init__(self, width: float) -> None:
        super().__init__()
        narrow, self.out_channels = widen(width, 64, 128)
        self.point = mlp(3, narrow, narrow)
        self.context = GlobalContext(narrow, widen(width, 64, 64, 128, 1024), widen(width, 512, 256, 128, 128))

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        x = self.point(pos)
        return self.context(x, x, batch)


class PointNet2Encoder(nn.Module):
    """Four levels down, and four feature propagations up."""

    def __init__(self, width: float) -> None:
        super().__init__()
        a, b, c, d = widen(width, 64, 128, 256, 512)
        self.out_channels = b
        self.levels = abstraction_levels(width, (1, 4, 4, 4), (0.1, 0.2, 0.4, 0.8))
        self.up = nn.ModuleList([mlp(d + c, c, c), mlp(c + b, c, c), mlp(c + a, c, b)])
        self.out = mlp(b, b, b, b)

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        levels = [Level(pos[:, :0], pos, batch)]
        for abstract in self.levels:
            levels.append(abstract(levels[-1]))
        level = levels.pop()
        for network in self.up:
            level = _propagate(network, level, levels.pop())
        return self.out(level.x)


class PointNet2MSGEncoder(nn.Module):
    """Two levels of multi-scale grouping, a global feature, and feature propagation back to the points."""

    def __init__(self, width: float) -> None:
        super().__init__()
        a, b, c, d, e, f, g, h = widen(width, 32, 64, 96, 128, 196, 256, 512, 1024)
        self.out_channels = d
        self.first = SetAbstraction(0, 4, (0.1, 32, [a, a, b]), (0.2, 64, [b, b, d]), (0.4, 128, [b, c, d]))
        self.second = SetAbstraction(b + 2 * d, 4, (0.4, 64, [d, d, f]), (0.8, 128, [d, e, f]))
        self.context = GlobalContext(2 * f, [2 * f + 3, f, g, h], [f, f])
        self.up, self.out = mlp(f + b + 2 * d, f, d), mlp(d + 3, d, d)

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        first = self.first(Level(pos[:, :0], pos, batch))
        top = self.second(first)
        top = top._replace(x=self.context(top.x, torch.cat([top.pos, top.x], 1), top.batch))
        return _propagate(self.out, _propagate(self.up, top, first), Level(pos, pos, batch)).x


def _propagate(network: nn.Module, coarse: Level, fine: Level) -> Level:
    return fine._replace(x=network(torch.cat([coarse.at(fine), fine.x], 1)))


class _Baseline(Regressor):
    make: Callable[[float], nn.Module]

    def __init__(self, wrap: Wrap, ratio: int, width: float = 1, objective: Objective = "emd") -> None:
        encoder = wrap(lambda: self.make(width))
        super().__init__(encoder, mlp(encoder.out_channels, widen(width, 128)[0] * ratio), ratio, width, objective)


@register_backbone("pointnet")
class PointNet(_Baseline):
    make = PointNetEncoder


@register_backbone("pointnet2")
class PointNet2(_Baseline):
    make = PointNet2Encoder


@register_backbone("pointnet2_msg")
class PointNet2MSG(_Baseline):
    make = PointNet2MSGEncoder
