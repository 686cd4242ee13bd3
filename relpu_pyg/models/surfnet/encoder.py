"""The encoder of `surfnet`."""

from typing import cast

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.models.encoder import Encoder
from relpu_pyg.models.surfnet.conv import SurfaceConv
from relpu_pyg.models.surfnet.frames import dot, offset_code, principal_frames, to_frame
from relpu_pyg.models.surfnet.neighborhoods import Neighborhood, neighborhood
from relpu_pyg.nn.graph import FixedDegreeGraph, Graph, as_graph
from relpu_pyg.nn.linear import add_inputs
from relpu_pyg.ops.blocks import join_blocks, row_blocks

#: The features of `_edge_code`.
CODE_CHANNELS = 13
#: Limits on the logarithm of a graph's spacing over the unit. Only duplicates and strays lie beyond them.
LOG_ZOOM_RANGE = (-3, 5)


class SurfEncoder(Encoder):
    """Features that do not change when a cloud is moved, rotated, mirrored or scaled."""

    def __init__(self, channels: int, hidden: int, depth: int, k: int) -> None:
        super().__init__()
        self.out_channels, self.k = channels, k
        self.start = nn.Linear(1, channels)
        self.convs = nn.ModuleList(SurfaceConv(channels, hidden, CODE_CHANNELS) for _ in range(depth))

    def _add_inputs(self, count: int, zero: bool) -> None:
        add_inputs(self.start, count, zero)

    def encode(
        self,
        pos: Tensor,
        batch: Tensor,
        x: Tensor,
        edge_index: Graph | None,
        graph: Neighborhood | None = None,
        frame: Tensor | None = None,
        unit: Tensor | None = None,
    ) -> Tensor:
        """ReLPU passes both encoders the same `frame` and `unit` of length, so that their features line up."""
        graph = neighborhood(pos, batch, self.k, self.start.weight.dtype) if graph is None else graph
        frame = principal_frames(graph.offset) if frame is None else frame
        unit = graph.spacing if unit is None else unit
        log_zoom = (graph.spacing / unit).log().clamp(*LOG_ZOOM_RANGE)
        x = self.start(torch.cat([log_zoom[:, None], x], 1).to(frame.dtype))
        if edge_index is not None:
            return self._on_edges(x, pos, frame, graph.spacing, as_graph(edge_index))

        blocks = row_blocks(pos)
        parts = [x[rows] for rows in blocks]
        for conv in self.convs:
            sources = cast(SurfaceConv, conv).sources(*parts)
            for number, rows in enumerate(blocks):
                index = graph.index[rows]
                # To work the code out again is quicker than to keep it for the next layer.
                code = _edge_code(graph.offset[:, rows], frame[..., rows, None], ops.Taken(frame, index))
                parts[number], _ = conv(parts[number], sources, index, code)
        return join_blocks(parts)

    def _on_edges(self, x: Tensor, pos: Tensor, frame: Tensor, spacing: Tensor, graph: Graph) -> Tensor:
        edge_index = ops.to_edge_index(graph.index) if isinstance(graph, FixedDegreeGraph) else graph
        source, target = edge_index
        offset = ((pos[source] - pos[target]).T / spacing[target]).to(frame.dtype)
        own, other = ops.Taken(frame, target[:, None]), ops.Taken(frame, source[:, None])
        code = _edge_code(offset[..., None], own, other)[..., 0].T  # Each edge as a node of degree 1.
        for conv in self.convs:
            x = cast(SurfaceConv, conv).on_edges(x, edge_index, code)
        return x


@ops.fused
def _edge_code(offset: Tensor, own: Tensor, other: Tensor) -> Tensor:
    """Each offset as the frames at both of its ends see it, and how well their normals agree: `[13, N, k]`."""
    as_own_sees = offset_code(to_frame(own, offset))
    as_other_sees, _ = offset_code(to_frame(other, offset))
    agreement = dot(own[2], other[2])
    return torch.cat([*as_own_sees, as_other_sees, torch.stack([agreement, agreement.square()])])
