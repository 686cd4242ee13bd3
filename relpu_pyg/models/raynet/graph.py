"""The graph of neighbouring rays, and the layer that passes messages on it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.nn.conv.base import GraphLayer
from relpu_pyg.nn.dense import Linear
from relpu_pyg.nn.graph import FixedDegreeGraph
from relpu_pyg.ops.blocks import join_blocks, row_blocks


def ring_beside(batch: Tensor, offset: int) -> Tensor:
    """For each ring of the sweeps `batch [R]`, the next one up (1) or down (-1), or itself where there is none."""
    ring = torch.arange(len(batch), device=batch.device)
    other = (ring + offset).clamp(0, len(batch) - 1)
    return torch.where(batch[other] == batch, other, ring)


def ray_graph(batch: Tensor, columns: int, offsets: Sequence[tuple[int, int]]) -> FixedDegreeGraph:
    """Edges to each ray of a flattened grid, from those that are `(rings, columns)` away. Rings are -1, 0 or 1."""
    column = torch.arange(columns, device=batch.device)
    starts = torch.stack([ring_beside(batch, up) * columns for up, _ in offsets], 1)
    across = torch.stack([column.roll(-along) for _, along in offsets], 1)
    return FixedDegreeGraph((starts[:, None] + across).flatten(0, 1))


class RayConv(GraphLayer):
    """A sum of messages with one matrix for each direction of edge: `x'_i = b + Σ_j W_direction(j, i) x_j`.

    Args:
        in_channels: The width of the input.
        out_channels: The width of the output.
        directions: The number of directions.

    Shapes:
        `x [N, in]` and a graph with one neighbour in each direction, in order; or any `edge_index [2, E]` with each
        edge's `direction [E]`. To `[N, out]`.
    """

    def __init__(self, in_channels: int, out_channels: int, directions: int) -> None:
        super().__init__("sum")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.linear = Linear(directions * in_channels, out_channels)

    def forward(self, x: Tensor, edge_index: FixedDegreeGraph | Tensor, direction: Tensor | None = None) -> Tensor:
        if isinstance(edge_index, FixedDegreeGraph):
            blocks = (ops.gather(x, edge_index.index[rows]).flatten(1) for rows in row_blocks(edge_index.index))
            return join_blocks([self.linear(block) for block in blocks])
        return self.propagate(edge_index, x=x, direction=direction) + self.linear.bias

    def message(self, x_j: Tensor, direction: Tensor) -> Tensor:
        matrices = self.linear.weight.unflatten(1, (-1, self.in_channels))
        return torch.einsum("oei,ei->eo", matrices[:, direction], x_j)
