"""Layers that read the offsets between points beside their features."""

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.nn.conv.base import GraphLayer
from relpu_pyg.nn.graph import FixedDegreeGraph, Graph, as_graph
from relpu_pyg.nn.linear import SplitLinear, mlp


class SetAbstractionConv(GraphLayer):
    """PointNet++'s layer, from points j to centres i: `x'_i = max_j MLP([p_j - p_i, x_j])`.

    Args:
        in_channels: The width of the points' features, which may be 0.
        channels: The width of each layer of the MLP. Each ends in a ReLU.

    Shapes:
        `x [N, in_channels]`, `pos [N, 3]`, `centers [M, 3]` and a graph from points to centres, to `[M, channels[-1]]`.
    """

    def __init__(self, in_channels: int, channels: list[int]) -> None:
        super().__init__("max")
        self.in_channels, self.out_channels = in_channels, channels[-1]
        self.lin = SplitLinear([3, in_channels], channels[0])
        self.mlp = mlp(*channels, plain_last=True)

    def forward(self, x: Tensor, pos: Tensor, centers: Tensor, edge_index: Graph) -> Tensor:
        graph = as_graph(edge_index)
        if isinstance(graph, FixedDegreeGraph):
            return self._on_fixed_degree(x, pos, centers, graph.index)
        return self.propagate(graph, x=(x, None), pos=(pos, centers))

    def message(self, x_j: Tensor, pos_i: Tensor, pos_j: Tensor) -> Tensor:
        return self.mlp(self.lin(torch.cat([pos_j - pos_i, x_j], 1)).relu()).relu()

    def _on_fixed_degree(self, x: Tensor, pos: Tensor, centers: Tensor, index: Tensor) -> Tensor:
        def messages(source: Tensor, center: Tensor) -> Tensor:
            hidden = (source + center[:, None]).relu_()
            return self.mlp(hidden.flatten(0, 1)).unflatten(0, source.shape[:2])

        source = self.lin.part(0, pos) + self.lin.part(1, x)
        center = self.lin.bias - self.lin.part(0, centers)  # Each part 0 holds the bias, which must count once.
        return self.pool_messages(messages, index, source, center).relu()


class PointConv(GraphLayer):
    """Dis-PU's local refiner: `x'_i = ReLU(W sum_j w(p_j - p_i) ⊗ MLP([p_j - p_i, p_j, x_j]))`.

    Args:
        in_channels: The width of the input.
        hidden: The width of the MLP's two layers.
        kernels: The number of weights `w` that each offset gets, from a linear layer, a batch norm and a ReLU.
        out_channels: The width of the output.

    Shapes:
        `x [N, in_channels]`, `pos [N, 3]` and a graph, to `[N, out_channels]`.
    """

    def __init__(self, in_channels: int, hidden: int, kernels: int, out_channels: int) -> None:
        super().__init__("sum")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lin = SplitLinear([3, 3, in_channels], hidden)
        self.mlp = mlp(hidden, hidden)
        norm = nn.BatchNorm1d(kernels, momentum=0.05)  # The release's decay of 0.95.
        self.kernel = nn.Sequential(nn.Linear(3, kernels), norm, nn.ReLU())
        self.out = mlp(hidden * kernels, out_channels)

    def forward(self, x: Tensor, pos: Tensor, edge_index: Graph) -> Tensor:
        graph = as_graph(edge_index)
        if isinstance(graph, FixedDegreeGraph):
            return self.out(self._on_fixed_degree(x, pos, graph.index))
        return self.out(self.propagate(graph, x=x, pos=pos))

    def message(self, x_j: Tensor, pos_i: Tensor, pos_j: Tensor) -> Tensor:
        offset = pos_j - pos_i
        feature = self.mlp(self.lin(torch.cat([offset, pos_j, x_j], 1)).relu())
        return (self.kernel(offset)[:, :, None] * feature[:, None]).flatten(1)

    def _on_fixed_degree(self, x: Tensor, pos: Tensor, index: Tensor) -> Tensor:
        def messages(source: Tensor, center: Tensor, weight: Tensor) -> Tensor:
            hidden = (source + center[:, None]).relu_()
            feature = self.mlp(hidden.flatten(0, 1)).unflatten(0, source.shape[:2])
            # The sum of outer products is one matrix product, which leaves a single message for each node.
            return (weight.mT @ feature).flatten(1)[:, None]

        placed = self.lin.part(0, pos)
        source = placed + self.lin.part(1, pos) + self.lin.part(2, x)
        offset = ops.gather(pos, index) - pos[:, None]
        weight = self.kernel(offset.flatten(0, 1)).unflatten(0, index.shape)  # [N, k, kernels]
        return self.pool_messages(messages, index, source, self.lin.bias - placed, weight)
