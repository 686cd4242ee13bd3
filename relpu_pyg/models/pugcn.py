"""PU-GCN (CVPR 2021, https://github.com/guochengqian/PU-GCN)."""

import torch
from torch import Tensor, nn

from relpu_pyg.models.backbone import Backbone, Output
from relpu_pyg.models.dual_encoder import Wrap
from relpu_pyg.models.encoder import Encoder
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.views import Views
from relpu_pyg.nn import DenseGCNConv, LinearEdgeConv
from relpu_pyg.nn.graph import FixedDegreeGraph, Graph, knn_graph
from relpu_pyg.nn.initial import xavier_init
from relpu_pyg.nn.linear import add_inputs, mlp, widen

NEIGHBORS = 20


class Inception(nn.Module):
    """Two DenseGCN branches, at dilations 1 and 2 in feature space, and each point's maximum over its channels."""

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.bottleneck = mlp(in_channels, channels)
        self.near, self.far = DenseGCNConv(channels), DenseGCNConv(channels)

    def forward(self, x: Tensor, batch: Tensor, edge_index: Graph | None) -> Tensor:
        near = far = edge_index
        if edge_index is None:
            index = knn_graph(x, 2 * NEIGHBORS - 1, batch).index
            near, far = FixedDegreeGraph(index[:, :NEIGHBORS]), FixedDegreeGraph(index[:, ::2])
        narrow = self.bottleneck(x)
        return torch.cat([self.near(narrow, near), self.far(narrow, far), x.amax(1, keepdim=True)], 1)


class InceptionEncoder(Encoder):
    """An edge convolution on coordinates, then the mean of two Inception blocks, the second of them residual."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.out_channels = 6 * channels + 1
        self.stem = LinearEdgeConv(3, channels)
        self.first, self.second = Inception(channels, channels), Inception(self.out_channels, channels)

    def _add_inputs(self, count: int, zero: bool) -> None:
        self.stem.in_channels += count
        for part in (0, 1):  # Those that read x_i and x_j - x_i.
            add_inputs(self.stem.lin, count, zero, part)

    def encode(
        self, pos: Tensor, batch: Tensor, x: Tensor, edge_index: Graph | None, spatial: Graph | None = None
    ) -> Tensor:
        """`spatial` is the graph of the coordinates, which the decoder uses too."""
        if spatial is None:
            spatial = knn_graph(pos, NEIGHBORS, batch) if edge_index is None else edge_index
        first = self.first(self.stem(torch.cat([pos, x], 1), spatial), batch, edge_index)
        return first + self.second(first, batch, edge_index) / 2  # The mean of `first` and the residual block's output.


@register_backbone("pugcn")
class PUGCN(Backbone):
    """Inception DenseGCN and NodeShuffle, as released. Under ReLPU, NodeShuffle runs on the patch's graph."""

    def __init__(self, wrap: Wrap, ratio: int, width: float = 1) -> None:
        super().__init__()
        channels, hidden = widen(width, 32, 64)
        self.ratio = ratio
        self.encoder = wrap(lambda: InceptionEncoder(channels))
        self.reduce = mlp(self.encoder.out_channels, hidden)
        self.shuffle = LinearEdgeConv(hidden, hidden * ratio)
        self.head = nn.Sequential(nn.Linear(hidden, channels), nn.LeakyReLU(0.2), nn.Linear(channels, 3))
        xavier_init(self)
        self.encoder.feeds(self.reduce[0])

    def forward(self, views: Views) -> Output:
        graph = knn_graph(views.pos, NEIGHBORS, views.batch)
        x = self.reduce(self.encoder(views, {"spatial": graph}))
        x = self.shuffle(x, graph).unflatten(1, (-1, self.ratio))  # [N, hidden, ratio]
        children = x.mT.flatten(0, 1)
        return Output(*views.children(self.head(children)))
