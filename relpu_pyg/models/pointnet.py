"""PU-Net's three baselines: PointNet, and PointNet++ with one scale or several.

PU-Net's release does not hold them, so these are stand-ins: the official segmentation networks' widths, without batch
norm, dropout or T-Nets, under one expansion layer, trained without repulsion. PointNet++ keeps a fraction of the points
at each level, not a fixed count, so that it fits any patch.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.models.dual_encoder import DualEncoder, Wrap
from relpu_pyg.models.encoder import Encoder
from relpu_pyg.models.punet import MIN_RADIUS, Objective, Regressor, abstraction_levels
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.nn import Level, SetAbstraction
from relpu_pyg.nn.aggregation import cloud_maxima
from relpu_pyg.nn.graph import Graph
from relpu_pyg.nn.initial import CARRIERS, carry_coordinates, linear_layers
from relpu_pyg.nn.linear import SplitLinear, add_inputs, mlp, widen

#: The column at which coordinates enter a chain of networks that ends in an encoder's output, and that chain.
CoordinatePath = tuple[int, list[nn.Module]]


class GlobalContext(nn.Module):
    """An MLP on each point's feature joined to the maximum, over its cloud, of another MLP."""

    def __init__(self, in_channels: int, pooled: list[int], channels: list[int]) -> None:
        super().__init__()
        self.pooled = mlp(*pooled, plain_last=True)
        self.join, self.mlp = SplitLinear([in_channels, pooled[-1]], channels[0]), mlp(*channels)

    def forward(self, x: Tensor, to_pool: Tensor, batch: Tensor) -> Tensor:
        context = self.join.part(1, cloud_maxima(self.pooled(to_pool), batch).relu())
        return self.mlp((self.join.part(0, x) + ops.gather(context, batch)).relu())


class PointNetEncoder(Encoder):
    """Point features and one global feature; no graph."""

    def __init__(self, width: float) -> None:
        super().__init__()
        narrow, self.out_channels = widen(width, 64, 128)
        self.point = mlp(3, narrow, narrow)
        self.context = GlobalContext(narrow, widen(width, 64, 64, 128, 1024), widen(width, 512, 256, 128, 128))

    def _add_inputs(self, count: int, zero: bool) -> None:
        add_inputs(linear_layers(self.point)[0], count, zero)

    def encode(self, pos: Tensor, batch: Tensor, x: Tensor, edge_index: Graph | None) -> Tensor:
        if edge_index is not None:
            raise ValueError("pointnet has no graph, so it takes no edge_index")
        x = self.point(torch.cat([pos, x], 1))
        return self.context(x, x, batch)

    def coordinate_path(self) -> CoordinatePath:
        return 0, [self.point, self.context.join, self.context.mlp]


class PointNet2Encoder(Encoder):
    """Four levels down, and four feature propagations up."""

    def __init__(self, width: float, min_radius: float, coordinates: bool) -> None:
        super().__init__()
        self.coordinates = coordinates
        w64, w128, w256, w512 = widen(width, 64, 128, 256, 512)  # Each is named for its published width.
        self.out_channels = w128
        self.levels = abstraction_levels(width, (1, 4, 4, 4), (0.1, 0.2, 0.4, 0.8), min_radius)
        self.up = nn.ModuleList(
            [mlp(w512 + w256, w256, w256), mlp(w256 + w128, w256, w256), mlp(w256 + w64, w256, w128)]
        )
        self.out = mlp(w128 + 3 if coordinates else w128, w128, w128, w128)

    def _add_inputs(self, count: int, zero: bool) -> None:
        cast(SetAbstraction, self.levels[0]).add_inputs(count, zero)

    def encode(self, pos: Tensor, batch: Tensor, x: Tensor, edge_index: Graph | None) -> Tensor:
        levels = [Level(x, pos, batch)]
        for depth, abstract in enumerate(self.levels):
            levels.append(abstract(levels[-1], None if depth else edge_index))
        level = levels.pop()
        for network in self.up:
            level = _propagate(network, level, levels.pop())
        return self.out(torch.cat([level.x, pos], 1) if self.coordinates else level.x)

    def coordinate_path(self) -> CoordinatePath:
        return self.out_channels, [self.out]


class PointNet2MSGEncoder(Encoder):
    """Two levels of multi-scale grouping, a global feature, and feature propagation back to the points."""

    def __init__(self, width: float) -> None:
        super().__init__()
        w32, w64, w96, w128, w196, w256, w512, w1024 = widen(width, 32, 64, 96, 128, 196, 256, 512, 1024)
        self.out_channels = w128
        self.first = SetAbstraction(
            0, 4, (0.1, 32, [w32, w32, w64]), (0.2, 64, [w64, w64, w128]), (0.4, 128, [w64, w96, w128])
        )
        self.second = SetAbstraction(w64 + 2 * w128, 4, (0.4, 64, [w128, w128, w256]), (0.8, 128, [w128, w196, w256]))
        self.context = GlobalContext(2 * w256, [2 * w256 + 3, w256, w512, w1024], [w256, w256])
        self.up, self.out = mlp(w256 + w64 + 2 * w128, w256, w128), mlp(w128 + 3, w128, w128)

    def _add_inputs(self, count: int, zero: bool) -> None:
        self.first.add_inputs(count, zero)

    def encode(self, pos: Tensor, batch: Tensor, x: Tensor, edge_index: Graph | None) -> Tensor:
        first = self.first(Level(x, pos, batch), edge_index)
        top = self.second(first)
        top = top._replace(x=self.context(top.x, torch.cat([top.pos, top.x], 1), top.batch))
        first = _propagate(self.up, top, first)
        return _propagate(self.out, first, Level(x=pos, pos=pos, batch=batch)).x

    def coordinate_path(self) -> CoordinatePath:
        return self.out_channels, [self.out]


def _propagate(network: nn.Module, coarse: Level, fine: Level) -> Level:
    return fine._replace(x=network(torch.cat([coarse.at(fine), fine.x], 1)))


class _Baseline(Regressor):
    """One expansion layer on an encoder that has a `coordinate_path`. `identity_start` is as in `PUNet`."""

    def __init__(
        self, encoder: DualEncoder, ratio: int, width: float, objective: Objective, identity_start: bool
    ) -> None:
        (child_channels,) = widen(width, 128)
        expand = mlp(encoder.out_channels, child_channels * ratio)
        super().__init__(encoder, expand, ratio, width, objective)
        (layer,) = linear_layers(expand)
        if identity_start:
            column, networks = encoder.local.coordinate_path()
            carry_coordinates(column, *networks, layer, self.head)
            children = layer.weight.detach().unflatten(0, (ratio, child_channels))
            children[1:, :CARRIERS] = children[0, :CARRIERS]
        encoder.feeds(layer)


@register_backbone("pointnet")
class PointNet(_Baseline):
    """PU-Net's baseline without a graph."""

    def __init__(
        self, wrap: Wrap, ratio: int, width: float = 1, objective: Objective = "emd", identity_start: bool = False
    ) -> None:
        super().__init__(wrap(lambda: PointNetEncoder(width)), ratio, width, objective, identity_start)


@register_backbone("pointnet2")
class PointNet2(_Baseline):
    """PU-Net's baseline with one scale at each level. No ball is smaller than `min_radius`.

    The segmentation network sees only offsets between points, from which a head can hardly tell absolute coordinates.
    `coordinates` joins them to the last layers' input, as the network with several scales does.
    """

    unrecorded_options: ClassVar[Mapping[str, Any]] = {"min_radius": 0.0}

    def __init__(
        self,
        wrap: Wrap,
        ratio: int,
        width: float = 1,
        objective: Objective = "emd",
        identity_start: bool = False,
        coordinates: bool = False,
        min_radius: float = MIN_RADIUS,
    ) -> None:
        if identity_start and not coordinates:
            raise ValueError("pointnet2 has no coordinates to carry: identity_start needs coordinates=True")
        encoder = wrap(lambda: PointNet2Encoder(width, min_radius, coordinates))
        super().__init__(encoder, ratio, width, objective, identity_start)


@register_backbone("pointnet2_msg")
class PointNet2MSG(_Baseline):
    """PU-Net's baseline with several scales at each level."""

    def __init__(
        self, wrap: Wrap, ratio: int, width: float = 1, objective: Objective = "emd", identity_start: bool = False
    ) -> None:
        super().__init__(wrap(lambda: PointNet2MSGEncoder(width)), ratio, width, objective, identity_start)
