"""The published backbones as plain PyG, which `benchmark.py` times beside ours.

Each layer keeps its weights and its result, but concatenates features on every edge and aggregates by scattering.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import EdgeConv, MessagePassing, PointNetConv, SimpleConv
from torch_geometric.utils import softmax

from relpu_pyg import nn, ops


def make_plain(model: torch.nn.Module) -> None:
    """Replace the forward pass of each message-passing layer in `model`."""
    for conv in model.modules():
        kind, layer = type(conv), None
        if kind in _EDGE_NETWORKS:
            layer = EdgeConv(partial(_EDGE_NETWORKS[kind], conv))
        elif kind in (nn.VectorAttentionConv, nn.PointConv):
            layer = (_Attention if kind is nn.VectorAttentionConv else _PointConv)(conv)
        elif kind is nn.SetAbstractionConv:
            conv.forward = partial(_abstract, PointNetConv(partial(_abstraction, conv), add_self_loops=False))
        elif kind is nn.NeighborConv:
            conv.send = partial(_pool, SimpleConv("max"))  # type: ignore[assignment]
        if layer is not None:
            conv.forward = partial(_on_edges, layer)


def _on_edges(layer: Any, *args: Tensor) -> Tensor:
    return layer(*args[:-1], ops.to_edge_index(args[-1]))


def _pool(layer: Any, index: Tensor, x: Tensor) -> Tensor:
    return layer(x, ops.to_edge_index(index))


def _abstract(layer: Any, x: Tensor, pos: Tensor, centers: Tensor, index: Tensor) -> Tensor:
    used = index != index[:, :1]  # A radius search gives each ball only the edges that it has.
    used[:, 0] = True
    return layer((x, None), (pos, centers), ops.to_edge_index(index)[:, used.flatten()])


def _abstraction(conv: Any, edge: Tensor) -> Tensor:
    return conv.mlp(conv.lin(edge.roll(3, 1)).relu()).relu()


def _dense_edge(conv: Any, edge: Tensor) -> Tensor:
    own, e1 = edge.chunk(2, 1)[0], conv.lin1(edge).relu()
    e2 = conv.lin2(torch.cat([own, e1], 1)).relu()
    return torch.cat([conv.lin3(torch.cat([own, e2, e1], 1)), e2, e1, own], 1)


def _dense_gcn(conv: Any, edge: Tensor) -> Tensor:
    e1 = conv.lin1(edge).relu()
    both = torch.cat([e1, conv.lin2(conv.lin2(e1).relu()).relu()], 1)
    return torch.cat([both, conv.lin3(both).relu()], 1)


_EDGE_NETWORKS: dict[type, Any] = {
    nn.LinearEdgeConv: lambda conv, edge: conv.lin(edge).relu(),
    nn.DenseEdgeConv: _dense_edge,
    nn.DenseGCNConv: _dense_gcn,
}


class _Attention(MessagePassing):
    def __init__(self, conv: Any) -> None:
        super().__init__("sum")
        self.conv = conv

    def forward(self, x: Tensor, pos: Tensor, edge_index: Tensor) -> Tensor:
        return self.conv.value(x) + self.propagate(edge_index, query=self.conv.query(x), key=self.conv.key(x), pos=pos)

    def message(self, query_i: Tensor, key_j: Tensor, pos_i: Tensor, pos_j: Tensor, index: Tensor) -> Tensor:
        code = self.conv.position(pos_i - pos_j)
        return softmax(self.conv.attention(query_i - key_j + code), index) * code


class _PointConv(MessagePassing):
    def __init__(self, conv: Any) -> None:
        super().__init__(None)
        self.conv = conv

    def forward(self, x: Tensor, pos: Tensor, edge_index: Tensor) -> Tensor:
        return self.conv.out(self.propagate(edge_index, x=x, pos=pos))

    def message(self, x_j: Tensor, pos_i: Tensor, pos_j: Tensor) -> tuple[Tensor, Tensor]:
        offset = pos_j - pos_i
        return self.conv.mlp(self.conv.lin(torch.cat([offset, pos_j, x_j], 1)).relu()), self.conv.kernel(offset)

    def aggregate(self, inputs: tuple[Tensor, Tensor], dim_size: int) -> Tensor:
        """A matrix product, as in the original. Scattering each edge's outer product would be unfairly slow."""
        x, weight = (value.unflatten(0, (dim_size, -1)) for value in inputs)
        return (weight.mT @ x).flatten(1)
