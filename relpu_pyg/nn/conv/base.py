"""What the layers share, and the simplest of them."""

from collections.abc import Callable

from torch import Tensor
from torch_geometric.nn import MessagePassing

from relpu_pyg import ops
from relpu_pyg.nn.aggregation import FixedDegreeAggregation, Reduction
from relpu_pyg.nn.graph import FixedDegreeGraph, Graph, as_graph
from relpu_pyg.nn.linear import reset_children
from relpu_pyg.ops.backends import uses
from relpu_pyg.ops.blocks import join_blocks, split_by_edges
from relpu_pyg.ops.maximum import neighbor_max


class GraphLayer(MessagePassing):
    """A `MessagePassing` layer with a fast path for graphs of fixed degree."""

    in_channels: int
    out_channels: int

    def __init__(self, reduce: Reduction) -> None:
        super().__init__(aggr=reduce, node_dim=0)
        self.fixed_degree = FixedDegreeAggregation(reduce)

    def reset_parameters(self) -> None:
        reset_children(self)

    def pool_neighbors(self, x: Tensor, index: Tensor) -> Tensor:
        """The reduction of `x[index]` over the neighbours, `[M, C]`."""
        if self.aggr == "max" and not uses("torch_scatter"):
            return neighbor_max(x, index)
        return self.pool_messages(lambda neighbors: neighbors, index, x)

    def pool_messages(self, messages: Callable[..., Tensor], index: Tensor, source: Tensor, *own: Tensor) -> Tensor:
        """The reduction of `messages(source[index], *own)`, `[M, k, C]`, over the neighbours; a block at a time."""
        pooled = [
            self.fixed_degree.pool(messages(ops.gather(source, block_index), *block_own))
            for block_index, *block_own in split_by_edges(index, *own)
        ]
        return join_blocks(pooled)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels})"


class NeighborConv(GraphLayer):
    """Pool the neighbours' features, with no weights: `x'_i = reduce_j x_j`.

    Args:
        reduce: `max`, `mean` or `sum`.

    Shapes:
        `x [N, C]` and a graph, to `[N, C]`.
    """

    def __init__(self, reduce: Reduction = "max") -> None:
        super().__init__(reduce)

    def forward(self, x: Tensor, edge_index: Graph) -> Tensor:
        graph = as_graph(edge_index)
        if isinstance(graph, FixedDegreeGraph):
            return self.pool_neighbors(x, graph.index)
        return self.propagate(graph, x=x)

    def message(self, x_j: Tensor) -> Tensor:
        return x_j

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.aggr})"
