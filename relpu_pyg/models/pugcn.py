"""PU-GCN (CVPR 2021, https://github.com/guochengqian/PU-GCN)."""

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.relpu import Backbone, Output, Wrap
from relpu_pyg.models.views import Views
from relpu_pyg.nn import DenseGCNConv, LinearEdgeConv
from relpu_pyg.nn.linear import mlp, widen, xavier_init

K = 20


class Inception(nn.Module):
    """Two DenseGCN branches, at dilations 1 and 2 in feature space, and each point's maximum over its channels."""

    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.bottleneck = mlp(in_channels, channels)
        self.near, self.far = DenseGCNConv(channels), DenseGCNConv(channels)

    def forward(self, x: Tensor, batch: Tensor) -> Tensor:
        index, narrow = ops.knn(x, 2 * K, batch).index[:, 1:], self.bottleneck(x)
        return torch.cat([self.near(narrow, index[:, :K]), self.far(narrow, index[:, ::2]), x.amax(1, True)], 1)


class InceptionEncoder(nn.Module):
    """An edge convolution on coordinates, then the mean of two Inception blocks, the second of them residual."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.out_channels = 6 * channels + 1
        self.stem = LinearEdgeConv(3, channels)
        self.first, self.second = Inception(channels, channels), Inception(self.out_channels, channels)

    def forward(self, pos: Tensor, batch: Tensor, index: Tensor | None = None) -> Tensor:
        x = self.first(self.stem(pos, _graph(pos, batch) if index is None else index), batch)
        return x + self.second(x, batch) / 2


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
        index = _graph(views.pos, views.batch)
        x = self.shuffle(self.reduce(self.encoder(views, [index])), index)
        return Output(*views.children(self.head(x.unflatten(1, (-1, self.ratio)).mT.flatten(0, 1))))


def _graph(pos: Tensor, batch: Tensor) -> Tensor:
    return ops.knn(pos, K + 1, batch).index[:, 1:]
