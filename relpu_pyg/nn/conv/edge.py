"""Edge convolutions: networks on `[x_i, x_j - x_i]`, under a maximum."""

from functools import partial

import torch
from torch import Tensor, nn

from relpu_pyg.nn.conv.base import GraphLayer
from relpu_pyg.nn.graph import FixedDegreeGraph, Graph, as_graph
from relpu_pyg.nn.linear import SplitLinear
from relpu_pyg.ops.dense_edges import can_fuse, dense_edge_max, dense_messages


class LinearEdgeConv(GraphLayer):
    """PyG's `EdgeConv` with one layer, as in PU-GCN: `x'_i = max_j ReLU(W [x_i, x_j - x_i])`.

    Args:
        in_channels: The width of the input.
        out_channels: The width of the output.

    Shapes:
        `x [N, in_channels]` and a graph, to `[N, out_channels]`.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__("max")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lin = SplitLinear([in_channels, in_channels], out_channels)

    def forward(self, x: Tensor, edge_index: Graph) -> Tensor:
        graph = as_graph(edge_index)
        if isinstance(graph, FixedDegreeGraph):
            return self._on_fixed_degree(x, graph.index)
        return self.propagate(graph, x=x)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        return self.lin(torch.cat([x_i, x_j - x_i], 1)).relu()

    def _on_fixed_degree(self, x: Tensor, index: Tensor) -> Tensor:
        source, center = self.lin.edge_terms(x)
        return (self.pool_neighbors(source, index) + center).relu()  # Both commute with the maximum.


class DenseEdgeConv(GraphLayer):
    """MPU's block of three densely connected layers: `x'_i = [max_j [e3, e2, e1], x_i]`.

    `e1 = ReLU(W1 [x_i, x_j - x_i])`, `e2 = ReLU(W2 [x_i, e1])` and `e3 = W3 [x_i, e2, e1]`.

    Args:
        in_channels: The width of the input.
        growth: The width of each of the three layers.

    Shapes:
        `x [N, in_channels]` and a graph, to `[N, in_channels + 3 * growth]`.
    """

    def __init__(self, in_channels: int, growth: int) -> None:
        super().__init__("max")
        self.in_channels, self.growth = in_channels, growth
        self.out_channels = in_channels + 3 * growth
        self.lin1 = SplitLinear([in_channels, in_channels], growth)
        self.lin2 = SplitLinear([in_channels, growth], growth)
        self.lin3 = SplitLinear([in_channels, growth, growth], growth)

    def forward(self, x: Tensor, edge_index: Graph) -> Tensor:
        graph = as_graph(edge_index)
        if isinstance(graph, FixedDegreeGraph):
            return self._on_fixed_degree(x, graph.index)
        return torch.cat([self.propagate(graph, x=x), x], 1)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        e1 = self.lin1(torch.cat([x_i, x_j - x_i], 1)).relu()
        e2 = self.lin2(torch.cat([x_i, e1], 1)).relu()
        e3 = self.lin3(torch.cat([x_i, e2, e1], 1))
        return torch.cat([e3, e2, e1], 1)

    def _on_fixed_degree(self, x: Tensor, index: Tensor) -> Tensor:
        source, center1 = self.lin1.edge_terms(x)
        centers = torch.stack([center1, self.lin2.part(0, x), self.lin3.part(0, x)], 1)
        weights = self._between_layers()
        if can_fuse(source):
            pooled = dense_edge_max(source, centers, weights, index)
        else:
            pooled = self.pool_messages(partial(dense_messages, weights=weights), index, source, centers)
        e1, e2, e3 = pooled.chunk(3, 1)
        return torch.cat([e3, e2, e1, x], 1)

    def _between_layers(self) -> Tensor:
        """`[3, 3, growth, growth]`, in which `[b, a]` is the map from layer a to layer b, or zero."""
        e1_to_e2 = self.lin2.weight[:, self.in_channels :].T
        e2_to_e3, e1_to_e3 = self.lin3.weight[:, self.in_channels :].T.chunk(2)
        none = torch.zeros_like(e1_to_e2)
        return torch.stack([none, none, none, e1_to_e2, none, none, e1_to_e3, e2_to_e3, none]).unflatten(0, (3, 3))


class DenseGCNConv(GraphLayer):
    """PU-GCN's DenseGCN branch: `x'_i = max_j [e1, e2, e3]`.

    `e1 = ReLU(W1 [x_i, x_j - x_i])`, `e2 = ReLU(W2 ReLU(W2 e1))` and `e3 = ReLU(W3 [e1, e2])`. `W2` is applied twice,
    as in the release.

    Args:
        channels: The width of the input and of each layer.

    Shapes:
        `x [N, channels]` and a graph, to `[N, 3 * channels]`.
    """

    def __init__(self, channels: int) -> None:
        super().__init__("max")
        self.in_channels, self.out_channels = channels, 3 * channels
        self.lin1 = SplitLinear([channels, channels], channels)
        self.lin2 = nn.Linear(channels, channels)
        self.lin3 = SplitLinear([channels, channels], channels)

    def forward(self, x: Tensor, edge_index: Graph) -> Tensor:
        graph = as_graph(edge_index)
        if isinstance(graph, FixedDegreeGraph):
            return self._on_fixed_degree(x, graph.index)
        return self.propagate(graph, x=x)

    def message(self, x_i: Tensor, x_j: Tensor) -> Tensor:
        e1 = self.lin1(torch.cat([x_i, x_j - x_i], 1)).relu()
        e2 = self.lin2(self.lin2(e1).relu()).relu()
        e3 = self.lin3(torch.cat([e1, e2], 1)).relu()
        return torch.cat([e1, e2, e3], 1)

    def _on_fixed_degree(self, x: Tensor, index: Tensor) -> Tensor:
        def messages(source: Tensor, center: Tensor) -> Tensor:
            e1 = (source + center[:, None]).flatten(0, 1).relu()
            e2 = self.lin2(self.lin2(e1).relu_()).relu_()
            e3_before_relu = self.lin3.part(0, e1) + self.lin3.part(1, e2)
            return torch.cat([e1, e2, e3_before_relu], 1).unflatten(0, source.shape[:2])

        source, center = self.lin1.edge_terms(x)
        return self.pool_messages(messages, index, source, center).relu()  # The ReLU commutes with the maximum.
