"""The message-passing layers of the published backbones.

Each takes its graph as `index [M, k]`, the neighbours that `ops.knn` or `ops.radius` found. Any linear map that reads
one node is applied to the nodes rather than to the edges, which gives the same result for a k-th of the work.
"""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import MessagePassing

from relpu_pyg import ops
from relpu_pyg.nn.aggregation import FixedDegreeAggregation
from relpu_pyg.nn.linear import SplitLinear, fold_norm, mlp
from relpu_pyg.ops.backends import uses
from relpu_pyg.ops.maximum import neighbor_max


class NeighborConv(MessagePassing):
    """Reduce messages over a fixed number of neighbours. As it stands, a message is the neighbour's feature.

    A subclass overrides `edge`, and calls `send` from its own `forward`.
    """

    #: Whether `edge` treats each node alone in training too, as it does not with a batch norm inside.
    separable = True

    def __init__(self, reduce: Literal["max", "mean", "sum"] = "max") -> None:
        super().__init__(aggr=FixedDegreeAggregation(reduce), node_dim=0)

    def send(self, index: Tensor, source: Tensor, *own: Tensor) -> Tensor:
        """Send `source [N, C]` to M nodes, whose `own` tensors are `[M, D]`, or `[M, k, D]` for their edges."""
        if type(self).edge is NeighborConv.edge and self.aggr_module.reduce_name == "max" and not uses("torch_scatter"):
            return neighbor_max(source, index)
        blocks = _blocks(index, *own) if self.separable or not self.training else [(index, *own)]
        out = [
            self.propagate(ops.to_edge_index(part), source=(source, None), own=rest, size=(len(source), len(part)))
            for part, *rest in blocks
        ]
        return torch.cat(out) if len(out) > 1 else out[0]

    def message(self, source_j: Tensor, own: list[Tensor], size_i: int) -> Tensor:
        own = [x[:, None] if x.dim() == 2 else x for x in own]
        return self.edge(source_j.unflatten(0, (size_i, -1)), *own).flatten(0, 1)

    def edge(self, source: Tensor, *own: Any) -> Tensor:
        """Messages `[M, k, C']` from the neighbours' `source [M, k, C]` and the nodes' `own [M, 1 or k, D]`."""
        return source


def _blocks(edges: Tensor, *others: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """Runs of nodes, from tensors `[M, k, ...]` and `[M, ...]`. A run's edges stay in the cache, and memory is flat."""
    if torch.compiler.is_compiling():
        return [(edges, *others)]
    rows = max(1, (1 << (12 if edges.is_cpu else 20)) // edges.shape[1])
    return zip(*(x.split(rows) for x in (edges, *others)), strict=True)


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

    separable = False

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__("sum")
        self.query, self.key, self.value = (nn.Linear(channels, channels) for _ in range(3))
        self.position, self.attention = (
            nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU(inplace=True), nn.Linear(b, channels))
            for a, b in ((3, channels), (channels, hidden))
        )

    def forward(self, x: Tensor, pos: Tensor, index: Tensor) -> Tensor:
        offset = pos[:, None] - ops.gather(pos, index)
        return self.value(x) + self.send(index, -self.key(x), self.query(x), offset)

    def edge(self, source: Tensor, center: Tensor, offset: Tensor) -> Tensor:
        first = fold_norm(self.position[0], self.position[1], offset)
        code = self.position[3](F.linear(offset.flatten(0, 1), *first).relu_()).view_as(source)
        relation = (source + center).add_(code)
        second = fold_norm(self.attention[0], self.attention[1], relation)

        def pooled(relation: Tensor, code: Tensor) -> Tensor:
            logit = self.attention[3](F.linear(relation.flatten(0, 1), *second).relu_())
            return (logit.view_as(code).softmax(1) * code).sum(1, keepdim=True)

        return torch.cat([pooled(*block) for block in _blocks(relation, code)])


class PointConv(NeighborConv):
    """Dis-PU's local refiner: edge features of `[p_j - p_i, p_j, x_j]`, summed under weights learned from offsets."""

    def __init__(self, in_channels: int, hidden: int, kernels: int, out_channels: int) -> None:
        super().__init__("sum")
        self.lin = SplitLinear([3, 3, in_channels], hidden)
        self.mlp = mlp(hidden, hidden)
        self.kernel = nn.Sequential(nn.Linear(3, kernels), nn.BatchNorm1d(kernels, momentum=0.05), nn.ReLU())
        self.out = mlp(hidden * kernels, out_channels)

    def forward(self, x: Tensor, pos: Tensor, index: Tensor) -> Tensor:
        placed, offset = self.lin.part(0, pos), ops.gather(pos, index) - pos[:, None]
        source = placed + self.lin.part(1, pos) + self.lin.part(2, x)
        weight = self.kernel(offset.flatten(0, 1)).unflatten(0, index.shape)
        return self.out(self.send(index, source, self.lin.bias - placed, weight))

    def edge(self, source: Tensor, center: Tensor, weight: Tensor) -> Tensor:
        # The sum of outer products is one matrix product, which leaves a single message for each node.
        x = self.mlp((source + center).relu_().flatten(0, 1)).unflatten(0, source.shape[:2])
        return (weight.mT @ x).flatten(1)[:, None]
