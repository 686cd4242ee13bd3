"""PUCRN (ACCV 2022, https://github.com/hikvision-research/3DVision)."""

import math

from torch import Tensor, nn
from torch_geometric.nn import global_max_pool

from relpu_pyg import ops
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.relpu import Backbone, Output, Wrap
from relpu_pyg.models.views import PatchViews, Views
from relpu_pyg.nn import VectorAttentionConv
from relpu_pyg.nn.linear import SplitLinear, mlp, widen


class AttentionEncoder(nn.Module):
    """A PointNet, then vector attention over the 16 nearest points."""

    def __init__(self, narrow: int, channels: int, wide: int) -> None:
        super().__init__()
        self.out_channels = channels
        self.point = mlp(3, narrow, channels, plain_last=True)
        self.join, self.mix = SplitLinear([channels, channels], wide), nn.Linear(wide, channels)
        self.enter, self.leave = nn.Linear(channels, narrow), nn.Linear(narrow, channels)
        self.conv = VectorAttentionConv(narrow, wide)

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        x = self.point(pos)
        x = self.mix((self.join.part(0, x) + ops.gather(self.join.part(1, global_max_pool(x, batch)), batch)).relu())
        return x + self.leave(self.conv(self.enter(x), pos, ops.knn(pos, 16, batch).index))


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
        hidden, shortcut = (self.join.part(0, x)[:, None] + self.join.part(1, children)).flatten(0, 1).chunk(2, 1)
        return self.head((self.residual(hidden.relu()) + shortcut).relu()).tanh()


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
