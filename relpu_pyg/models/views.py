"""The two views of a batch of clouds that ReLPU's encoders read."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.transforms import average_segments, unit_ball

Fusion = Literal["point", "row"]


@dataclass(frozen=True)
class Views:
    """Local graphs (`pos`, `batch`), Average Segments (`segment_pos`, `segment_batch`) and the link between them.

    `match[i]` is the row of the segments whose feature is joined to that of local row i.
    """

    pos: Tensor
    batch: Tensor
    segment_pos: Tensor
    segment_batch: Tensor
    match: Tensor

    def children(self, offset: Tensor) -> tuple[Tensor, Tensor]:
        """The `(pos, batch)` of new points, from `offset [N * s, 3]`: s consecutive rows for each local row."""
        ratio = len(offset) // len(self.pos)
        return self.pos.repeat_interleave(ratio, 0) + offset, self.batch.repeat_interleave(ratio)


@dataclass(frozen=True)
class PatchViews(Views):
    """Views in which each local graph is a patch in its own unit ball, and the segments are in their shape's.

    Patch g has `center[g]` and `radius[g]` in the input's units, and is `zoom[g]` times the size of its shape.
    `owner[j]` is the local row that stands for row j of the segments, or N if no patch holds that point.
    """

    center: Tensor
    radius: Tensor
    zoom: Tensor
    owner: Tensor

    def normalize(self, pos: Tensor, batch: Tensor) -> Tensor:
        """Points of the patches `batch`, from the input's frame to their patch's."""
        return ((pos - self.center[batch]) / self.radius[batch]).to(self.pos.dtype)

    def restore(self, pos: Tensor, batch: Tensor) -> Tensor:
        """The inverse of `normalize`."""
        return pos * ops.gather(self.radius, batch) + ops.gather(self.center, batch)

    def grow(self, offset: Tensor) -> "PatchViews":
        """The views of the `children`, for a later stage. A child belongs to its parent's segment.

        Where patches overlap, the segment takes the owner's children. A point outside all patches is repeated.
        """
        moves = offset.unflatten(0, (len(self.pos), -1)) * ops.gather(self.zoom, self.batch)[:, None]
        moves = ops.gather(torch.cat([moves, torch.zeros_like(moves[:1])]), self.owner)
        child = torch.arange(moves.shape[1], device=offset.device)
        pos, batch = self.children(offset)
        return replace(
            self,
            pos=pos,
            batch=batch,
            segment_pos=(self.segment_pos[:, None] + moves).flatten(0, 1),
            segment_batch=self.segment_batch.repeat_interleave(len(child)),
            match=(self.match[:, None] * len(child) + child).flatten(),
            owner=(self.owner[:, None] * len(child) + child).flatten().clamp(max=len(pos)),
        )


def whole_views(
    pos: Tensor, batch: Tensor, segments: Tensor, fusion: Fusion = "point", seed: int = 0, row: Tensor | None = None
) -> Views:
    """Views in which each cloud is one local graph, and cloud b is also cut into `segments[b]` Average Segments."""
    segment = average_segments(batch, segments, seed, row) + (segments.cumsum(0) - segments)[batch]
    segment_batch, order = segment.sort(stable=True)
    rows = torch.arange(len(pos), device=pos.device)
    match = torch.empty_like(order).scatter_(0, order, rows) if fusion == "point" else rows
    return Views(pos, batch, pos[order], segment_batch, match)


def patch_views(
    pos: Tensor,
    batch: Tensor,
    segments: Tensor,
    patches: Tensor | None = None,
    fusion: Fusion = "point",
    seed: int = 0,
    dtype: torch.dtype = torch.float32,
) -> PatchViews:
    """Views of the rows `patches [P, m]`, each listed from its middle outwards. By default each cloud is one patch.

    Under fusion by row, patch p is paired with segment p modulo K of its shape, and its row i with that segment's.
    """
    shape_pos, _, shape_radius = unit_ball(pos, batch)
    whole = whole_views(shape_pos.to(dtype), batch, segments, "point", seed)
    if patches is None:
        rows, local_batch, shape = torch.arange(len(pos), device=pos.device), batch, torch.arange(len(segments))
    else:
        rows, shape = patches.flatten(), batch[patches[:, 0]]
        local_batch = torch.arange(len(patches), device=pos.device).repeat_interleave(patches.shape[1])
    local, center, radius = unit_ball(ops.gather(pos, rows), local_batch)
    number, match = torch.arange(len(rows), device=pos.device), whole.match[rows]
    rank = number - torch.searchsorted(local_batch, local_batch)

    # Of the patches that hold a point, the one in which it is most central owns it.
    key = torch.full_like(batch, len(rows) ** 2).scatter_reduce(0, match, rank * len(rows) + number, "amin")
    owner = torch.where(key < len(rows) ** 2, key % len(rows), len(rows))
    if fusion == "row":
        turn = local_batch if patches is not None else 0
        segment = (segments.cumsum(0) - segments)[batch[rows]] + turn % segments[batch[rows]]
        first = torch.searchsorted(whole.segment_batch, segment)
        match = first + rank % (torch.searchsorted(whole.segment_batch, segment, right=True) - first)
    zoom = (radius / shape_radius[shape]).to(dtype)
    graphs = local.to(dtype), local_batch, whole.segment_pos, whole.segment_batch
    return PatchViews(*graphs, match, center, radius, zoom, owner)
