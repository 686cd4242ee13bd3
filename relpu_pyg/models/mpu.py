"""MPU (CVPR 2019), in the form that https://github.com/guochengqian/PU-GCN gave it."""

import torch
from torch import Tensor, nn

from relpu_pyg.models.backbone import Backbone, Output
from relpu_pyg.models.dual_encoder import Wrap
from relpu_pyg.models.encoder import Encoder
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.views import Views
from relpu_pyg.nn import DenseEdgeConv, GridExpansion
from relpu_pyg.nn.graph import Graph, knn_graph
from relpu_pyg.nn.initial import xavier_init
from relpu_pyg.nn.linear import add_inputs, mlp, widen

NEIGHBORS = 16


class DenseEncoder(Encoder):
    """Four dense edge blocks, each on the 16 nearest other points in its own feature space. Dis-PU uses it too."""

    def __init__(self, stem: int, compressed: int, growth: int) -> None:
        super().__init__()
        self.stem = nn.Linear(3, stem)
        self.compress, self.convs = nn.ModuleList(), nn.ModuleList()
        self.out_channels = stem
        for block in range(4):
            conv = DenseEdgeConv(compressed if block else stem, growth)
            self.compress.append(mlp(self.out_channels, compressed) if block else nn.Identity())
            self.convs.append(conv)
            self.out_channels += conv.out_channels

    def _add_inputs(self, count: int, zero: bool) -> None:
        add_inputs(self.stem, count, zero)

    def encode(self, pos: Tensor, batch: Tensor, x: Tensor, edge_index: Graph | None) -> Tensor:
        stack = self.stem(torch.cat([pos, x], 1))
        for compress, conv in zip(self.compress, self.convs, strict=True):
            x = compress(stack)
            graph = knn_graph(x, NEIGHBORS, batch) if edge_index is None else edge_index
            stack = torch.cat([conv(x, graph), stack], 1)
        return stack


@register_backbone("mpu")
class MPU(Backbone):
    """The single-step MPU of the PU1K benchmark, which is the one that ReLPU wraps.

    It departs from the original as that version does: one step to the full ratio, not a cascade of doublings with skip
    links. At a ratio that is no square, the children's codes are the first points of the next larger square grid.
    """

    def __init__(self, wrap: Wrap, ratio: int, width: float = 1) -> None:
        super().__init__()
        stem, growth, hidden, last = widen(width, 24, 12, 128, 64)
        self.encoder = wrap(lambda: DenseEncoder(stem, stem, growth))
        self.expand = GridExpansion(self.encoder.out_channels, hidden, hidden, ratio)
        self.head = nn.Sequential(nn.Linear(hidden, last), nn.LeakyReLU(0.2), nn.Linear(last, 3))
        xavier_init(self)
        self.encoder.feeds(self.expand.lin)

    def forward(self, views: Views) -> Output:
        children = self.expand(self.encoder(views))
        return Output(*views.children(self.head(children)))
