"""The published backbones as plain PyG, which `benchmark.py` times beside ours.

Each layer is given an `edge_index`, so it concatenates features on every edge and aggregates by scattering.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from relpu_pyg import nn, ops


def make_plain(model: torch.nn.Module) -> None:
    """Keep each message-passing layer in `model` off its fast path."""
    for conv in list(model.modules()):
        if isinstance(conv, MessagePassing):
            layer = _PointConv(conv) if isinstance(conv, nn.PointConv) else conv.forward
            conv.forward = partial(_on_edges, layer, isinstance(conv, nn.SetAbstractionConv))


def _on_edges(layer: Callable[..., Tensor], is_ball: bool, *args: Any) -> Tensor:
    *features, graph = args
    edge_index = ops.to_edge_index(graph.index)
    if is_ball:  # A radius search gives each ball only the edges that it has.
        used = graph.index != graph.index[:, :1]
        used[:, 0] = True
        edge_index = edge_index[:, used.flatten()]
    return layer(*features, edge_index)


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
