"""Dis-PU (CVPR 2021, https://github.com/liruihui/Dis-PU)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.utils import to_dense_batch

from relpu_pyg.models.backbone import Backbone, Output
from relpu_pyg.models.dual_encoder import Wrap
from relpu_pyg.models.mpu import DenseEncoder
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.views import Views
from relpu_pyg.nn import GridExpansion, NeighborConv, PointConv
from relpu_pyg.nn.graph import knn_graph
from relpu_pyg.nn.initial import SMALL_START, carry_coordinates, linear_layers, xavier_init
from relpu_pyg.nn.linear import mlp, widen


class Refiner(nn.Module):
    """An offset for each coarse point, from its 16 nearest coarse points and from attention over the whole patch."""

    def __init__(self, channels: int, wide: int, narrow: int) -> None:
        super().__init__()
        self.conv = PointConv(channels, channels, 16, wide)
        self.pool, self.skip = NeighborConv("max"), mlp(channels + 6, wide)
        self.query_key_value, self.project = nn.Linear(channels, 3 * narrow), mlp(narrow, wide)
        self.head = mlp(wide, wide, wide, narrow, 3, plain_last=True)

    def forward(self, x: Tensor, pos: Tensor, batch: Tensor) -> Tensor:
        graph = knn_graph(pos, 16, batch, loop=True)
        local = self.conv(x, pos, graph)
        pooled = self.pool(torch.cat([pos, x], 1), graph)
        skip = self.skip(torch.cat([pooled[:, :3] - pos, pooled], 1))  # The maximum of [p_j - p_i, p_j, x_j].
        dense, mask = to_dense_batch(self.query_key_value(x), batch)
        query, key, value = dense[:, None].chunk(3, -1)
        attended = F.scaled_dot_product_attention(query, key, value, mask[:, None, None])  # [B, 1 head, n, C]
        overall = self.project(attended[:, 0][mask])
        return self.head(local + skip + overall).sigmoid() - 0.5


@register_backbone("dispu")
class DisPU(Backbone):
    """A dense generator, whose coarse cloud is the one earlier stage, and a spatial refiner.

    Departures: the children of a point are consecutive rows; the query, key and value come from one layer; and the
    loss is the two stages' Chamfer distances at equal weight, with no ramp on the second and no repulsion.

    The generator gives absolute coordinates. `identity_start` changes only the initial weights, so that each child
    starts near its parent. A short run otherwise spends all its steps learning to copy coordinates.
    """

    def __init__(self, wrap: Wrap, ratio: int, width: float = 1, identity_start: bool = False) -> None:
        super().__init__()
        growth, compressed, wide, hidden, narrow = widen(width, 24, 48, 256, 128, 64)
        self.ratio = ratio
        self.encoder = wrap(lambda: DenseEncoder(growth, compressed, growth))
        self.expand = GridExpansion(self.encoder.out_channels, wide, hidden, ratio)
        self.coarse = mlp(hidden, wide, narrow, 3, plain_last=True)
        self.refiner = Refiner(hidden, wide, narrow)
        xavier_init(self)
        if identity_start:
            self._start_as_identity()
        self.encoder.feeds(self.expand.lin)

    @torch.no_grad()
    def _start_as_identity(self) -> None:
        encoder = self.encoder.local
        encoder.stem.weight[:3] = torch.eye(3)
        stem_column = encoder.out_channels - encoder.stem.out_features  # The stem's output ends the encoding.
        carry_coordinates(stem_column, self.expand, self.coarse)
        nn.init.normal_(linear_layers(self.refiner.head)[-1].weight, std=SMALL_START)

    def forward(self, views: Views) -> Output:
        # Absolute coordinates pass through the generator, and bfloat16 would round them by more than their error.
        with torch.autocast(views.pos.device.type, enabled=False):
            x = self.expand(self.encoder(views))
            coarse = self.coarse(x)
        batch = views.batch.repeat_interleave(self.ratio)
        return Output(coarse + self.refiner(x, coarse, batch), batch, ((coarse, batch),))
