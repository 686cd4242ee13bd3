"""PUCRN's attention."""

from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.utils import softmax

from relpu_pyg import ops
from relpu_pyg.nn.conv.base import GraphLayer
from relpu_pyg.nn.graph import FixedDegreeGraph, Graph, as_graph
from relpu_pyg.nn.norm import fold_norm
from relpu_pyg.ops.blocks import join_blocks, split_by_edges


class VectorAttentionConv(GraphLayer):
    """PUCRN's attention: `x'_i = V x_i + sum_j softmax_j(A(Q x_i - K x_j + d_ij)) * d_ij`, with `d_ij = P(p_i - p_j)`.

    `A` and `P` are two-layer networks with a batch norm, and each channel has its own softmax. Unlike Point
    Transformer's, the value is the centre's own: the neighbours' features only set the weights.

    Args:
        channels: The width of the input and the output.
        hidden: The width inside `A`.

    Shapes:
        `x [N, channels]`, `pos [N, 3]` and a graph, to `[N, channels]`.
    """

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__("sum")
        self.in_channels = self.out_channels = channels
        self.query = nn.Linear(channels, channels)
        self.key = nn.Linear(channels, channels)
        self.value = nn.Linear(channels, channels)
        self.position = _normed_mlp(3, channels, channels)
        self.attention = _normed_mlp(channels, hidden, channels)

    def forward(self, x: Tensor, pos: Tensor, edge_index: Graph) -> Tensor:
        graph = as_graph(edge_index)
        query, key = self.query(x), self.key(x)
        if isinstance(graph, FixedDegreeGraph):
            return self.value(x) + self._on_fixed_degree(query, key, pos, graph.index)
        return self.value(x) + self.propagate(graph, query=query, key=key, pos=pos)

    def message(self, query_i: Tensor, key_j: Tensor, pos_i: Tensor, pos_j: Tensor, index: Tensor) -> Tensor:
        code = self.position(pos_i - pos_j)
        return softmax(self.attention(query_i - key_j + code), index) * code

    def _on_fixed_degree(self, query: Tensor, key: Tensor, pos: Tensor, index: Tensor) -> Tensor:
        offset = pos[:, None] - ops.gather(pos, index)  # [N, k, 3]
        # In training, the batch norms take their statistics from all the edges at once.
        blocks = [(index, query, offset)] if self.training else split_by_edges(index, query, offset)
        return join_blocks([self._attend(-key, *block) for block in blocks])

    def _attend(self, minus_key: Tensor, index: Tensor, query: Tensor, offset: Tensor) -> Tensor:
        position_layer = fold_norm(self.position[0], self.position[1], offset)
        hidden = F.linear(offset.flatten(0, 1), *position_layer).relu_()
        code = self.position[3](hidden).unflatten(0, index.shape)  # [M, k, C]
        relation = (ops.gather(minus_key, index) + query[:, None]).add_(code)
        attention_layer = fold_norm(self.attention[0], self.attention[1], relation)

        def pool(relation: Tensor, code: Tensor) -> Tensor:
            hidden = F.linear(relation.flatten(0, 1), *attention_layer).relu_()
            weight = self.attention[3](hidden).view_as(code).softmax(1)
            return self.fixed_degree.pool(weight * code)

        return join_blocks([pool(*block) for block in split_by_edges(relation, code)])


def _normed_mlp(in_channels: int, hidden: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(in_channels, hidden), nn.BatchNorm1d(hidden), nn.ReLU(inplace=True), nn.Linear(hidden, out_channels)
    )
