"""The message-passing layers of the published backbones.

Each takes its graph as `index [M, k]`, the neighbours that `ops.knn` or `ops.radius` found. Any linear map that reads
one node is applied to the nodes rather than to the edges, which gives the same result for a k-th of the work.
"""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from relpu_pyg import ops
from relpu_pyg.nn.aggregation import FixedDegreeAggregation
from relpu_pyg.nn.linear import SplitLinear, mlp


class NeighborConv(MessagePassing):
    """Reduce messages over a fixed number of neighbours. As it stands, a message is the neighbour's feature.

    A subclass overrides `edge`, and calls `send` from its own `forward`.
    """

    def __init__(self, reduce: Literal["max", "mean", "sum"] = "max") -> None:
        super().__init__(aggr=FixedDegreeAggregation(reduce), node_dim=0)

    def send(self, index: Tensor, source: Tensor, center: Tensor | None = None) -> Tensor:
        """Send `source [N, C]` along the graph to the M nodes that hold `center [M, D]`."""
        center = source.new_empty(len(index), 0) if center is None else center
        blocks: Any = [(index, center)]
        if not self.training and not torch.compiler.is_compiling():  # Edges then stay in the cache, and memory is flat.
            rows = max(1, (1 << (12 if index.is_cpu else 20)) // index.shape[1])
            blocks = zip(index.split(rows), center.split(rows), strict=True)
        out = [
            self.propagate(ops.to_edge_index(part), source=(source, None), center=own, size=(len(source), len(part)))
            for part, own in blocks
        ]
        return torch.cat(out) if len(out) > 1 else out[0]

    def message(self, source_j: Tensor, center: Tensor) -> Tensor:
        return self.edge(source_j.unflatten(0, (len(center), -1)), center[:, None]).flatten(0, 1)

    def edge(self, source: Tensor, center: Tensor) -> Tensor:
        """Messages `[M, k, C']` from the neighbours' `source [M, k, C]` and the nodes' own `center [M, 1, D]`."""
        return source


class LinearEdgeConv(NeighborConv):
    """`EdgeConv` with one layer: the maximum over j of `ReLU(W [x_i, x_j - x_i])`. No product is taken on an edge."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin = SplitLinear([in_channels, in_channels], out_channels)

    def forward(self, x: Tensor, index: Tensor) -> Tensor:
        source, center = self.lin.edge_terms(x)
        return (self.send(index, source) + center).relu()


class DenseEdgeConv(NeighborConv):
    """MPU's block: three densely connected layers on `[x_i, x_j - x_i]`; the maximum of `[e3, e2, e1, x_i]`."""

    def __init__(self, in_channels: int, growth: int) -> None:
        super().__init__()
        self.out_channels = in_channels + 3 * growth
        self.lin1 = SplitLinear([in_channels, in_channels], growth)
        self.lin2 = SplitLinear([in_channels, growth], growth)
        self.lin3 = SplitLinear([in_channels, growth, growth], growth)

    def forward(self, x: Tensor, index: Tensor) -> Tensor:
        source, center = self.lin1.edge_terms(x)
        pooled, growth = self.send(index, source, torch.cat([center, self.lin2.part(0, x)], 1)), source.shape[1]
        return torch.cat([pooled[:, :growth] + self.lin3.part(0, x), pooled[:, growth:], x], 1)

    def edge(self, source: Tensor, center: Tensor) -> Tensor:
        first, second = center.chunk(2, -1)
        e1 = (source + first).relu_()
        e2 = (self.lin2.part(1, e1) + second).relu_()
        return torch.cat([self.lin3.part(1, e2) + self.lin3.part(2, e1), e2, e1], -1)


class DenseGCNConv(NeighborConv):
    """PU-GCN's branch: the maximum of `[e1, e2, e3]`. As in the release, e2's one layer is applied twice."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lin1 = SplitLinear([channels, channels], channels)
        self.lin2 = nn.Linear(channels, channels)
        self.lin3 = SplitLinear([channels, channels], channels)

    def forward(self, x: Tensor, index: Tensor) -> Tensor:
        return self.send(index, *self.lin1.edge_terms(x)).relu()  # e3's ReLU commutes with the maximum.

    def edge(self, source: Tensor, center: Tensor) -> Tensor:
        e1 = (source + center).flatten(0, 1).relu()
        e2 = self.lin2(self.lin2(e1).relu_()).relu_()
        return torch.cat([e1, e2, self.lin3.part(0, e1) + self.lin3.part(1, e2)], 1).unflatten(0, source.shape[:2])


class SetAbstractionConv(NeighborConv):
    """PointNet++'s layer: the maximum of an MLP on `[p_j - p_i, x_j]`, from points to centres."""

    def __init__(self, in_channels: int, channels: list[int]) -> None:
        super().__init__()
        self.lin = SplitLinear([3, in_channels], channels[0])
        self.mlp = mlp(*channels, plain_last=True)

    def forward(self, x: Tensor, pos: Tensor, centers: Tensor, index: Tensor) -> Tensor:
        source = self.lin.part(0, pos) + self.lin.part(1, x)
        return self.send(index, source, self.lin.bias - self.lin.part(0, centers)).relu()

    def edge(self, source: Tensor, center: Tensor) -> Tensor:
        return self.mlp((source + center).relu_().flatten(0, 1)).unflatten(0, source.shape[:2])


class VectorAttentionConv(NeighborConv):
    """PUCRN's attention. Unlike Point Transformer's, the value is the centre's own: neighbours only set the weights."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__("sum")
        self.query, self.key, self.value = (nn.Linear(channels, channels) for _ in range(3))
        self.position, self.attention = (
            nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU(inplace=True), nn.Linear(b, channels))
            for a, b in ((3, channels), (channels, hidden))
        )

    def forward(self, x: Tensor, pos: Tensor, index: Tensor) -> Tensor:
        source, center = torch.cat([pos, self.key(x)], 1), torch.cat([pos, self.query(x)], 1)
        return self.value(x) + self.send(index, source, center)

    def edge(self, source: Tensor, center: Tensor) -> Tensor:
        offset, relation = (center - source).flatten(0, 1).split([3, source.shape[2] - 3], 1)
        code = self.position(offset)
        weight = self.attention(relation + code).unflatten(0, source.shape[:2]).softmax(1)
        return weight * code.view_as(weight)


class PointConv(NeighborConv):
    """Dis-PU's local refiner: edge features of `[p_j - p_i, p_j, x_j]`, summed under weights learned from offsets."""

    def __init__(self, in_channels: int, hidden: int, kernels: int, out_channels: int) -> None:
        super().__init__("sum")
        self.lin = SplitLinear([3, 3, in_channels], hidden)
        self.mlp = mlp(hidden, hidden)
        self.kernel = nn.Sequential(nn.Linear(3, kernels), nn.BatchNorm1d(kernels, momentum=0.05), nn.ReLU())
        self.out = mlp(hidden * kernels, out_channels)

    def forward(self, x: Tensor, pos: Tensor, index: Tensor) -> Tensor:
        placed = self.lin.part(0, pos)
        source = torch.cat([pos, placed + self.lin.part(1, pos) + self.lin.part(2, x)], 1)
        return self.send(index, source, torch.cat([pos, placed - self.lin.bias], 1))

    def edge(self, source: Tensor, center: Tensor) -> Tensor:
        # The sum of outer products is one matrix product, which leaves a single message for each node.
        offset, x = (source - center).flatten(0, 1).split([3, source.shape[2] - 3], 1)
        x, weight = (value.unflatten(0, source.shape[:2]) for value in (self.mlp(x.relu()), self.kernel(offset)))
        return self.out((weight.mT @ x).flatten(1))[:, None]
