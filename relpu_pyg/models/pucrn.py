"""PUCRN (ACCV 2022, https://github.com/hikvision-research/3DVision)."""

import math

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.models.backbone import Backbone, Output
from relpu_pyg.models.dual_encoder import Wrap
from relpu_pyg.models.encoder import Encoder
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.views import PatchViews, Views
from relpu_pyg.nn import VectorAttentionConv
from relpu_pyg.nn.aggregation import cloud_maxima
from relpu_pyg.nn.graph import Graph, knn_graph
from relpu_pyg.nn.initial import linear_layers
from relpu_pyg.nn.linear import SplitLinear, add_inputs, mlp, widen


class AttentionEncoder(Encoder):
    """A PointNet, then vector attention over the 16 nearest points."""

    def __init__(self, narrow: int, channels: int, wide: int) -> None:
        super().__init__()
        self.out_channels = channels
        self.point = mlp(3, narrow, channels, plain_last=True)
        self.join, self.mix = SplitLinear([channels, channels], wide), nn.Linear(wide, channels)
        self.enter, self.leave = nn.Linear(channels, narrow), nn.Linear(narrow, channels)
        self.conv = VectorAttentionConv(narrow, wide)

    def _add_inputs(self, count: int, zero: bool) -> None:
        add_inputs(linear_layers(self.point)[0], count, zero)

    def encode(self, pos: Tensor, batch: Tensor, x: Tensor, edge_index: Graph | None) -> Tensor:
        x = self.point(torch.cat([pos, x], 1))
        context = self.join.part(1, cloud_maxima(x, batch))
        x = self.mix((self.join.part(0, x) + ops.gather(context, batch)).relu())
        graph = knn_graph(pos, 16, batch, loop=True) if edge_index is None else edge_index
        return x + self.leave(self.conv(self.enter(x), pos, graph))


class Stage(nn.Module):
    """An encoder and a decoder, which give each point the offsets of `ratio` children."""

    def __init__(self, wrap: Wrap, ratio: int, width: float) -> None:
        super().__init__()
        squeezed, narrow, channels, wide = widen(width, 32, 64, 128, 256)
        self.ratio = ratio
        self.encoder = wrap(lambda: AttentionEncoder(narrow, channels, wide))
        encoded = self.encoder.out_channels
        self.squeeze = mlp(encoded, narrow, squeezed, plain_last=True)
        self.split = nn.Linear(squeezed, channels * ratio, bias=False)
        self.join = SplitLinear([encoded, channels], 2 * channels)  # The residual block's first layer and its shortcut.
        self.residual = nn.Linear(channels, channels)
        self.head = mlp(channels, narrow, 3, plain_last=True)
        self.encoder.feeds(self.squeeze[0])
        self.encoder.feeds(self.join)

    def forward(self, views: Views) -> Tensor:
        x = self.encoder(views)
        children = self.split(self.squeeze(x)).unflatten(1, (self.ratio, -1))
        joined = self.join.part(0, x)[:, None] + self.join.part(1, children)  # [N, ratio, 2 * channels]
        hidden, shortcut = joined.flatten(0, 1).chunk(2, 1)
        children = (self.residual(hidden.relu()) + shortcut).relu()
        return self.head(children).tanh()


@register_backbone("pucrn")
class PUCRN(Backbone):
    """Two upsampling stages and a refining one, which pass on only coordinates. ReLPU doubles all three encoders.

    Departures: any ratio is shared between the first two stages as evenly as its factors allow (4 is 2 x 2, 6 is
    3 x 2, 5 is 5 x 1), and the transposed convolution is the equivalent linear layer, with that layer's initial scale.
    """

    def __init__(self, wrap: Wrap, ratio: int, width: float = 1) -> None:
        super().__init__()
        second = max(factor for factor in range(1, math.isqrt(ratio) + 1) if ratio % factor == 0)
        self.stages = nn.ModuleList(Stage(wrap, factor, width) for factor in (ratio // second, second, 1))

    def forward(self, views: PatchViews) -> Output:
        clouds = []
        for stage in self.stages:
            views = views.grow(stage(views))
            clouds.append((views.pos, views.batch))
        return Output(*clouds[-1], tuple(clouds[:-1]))
