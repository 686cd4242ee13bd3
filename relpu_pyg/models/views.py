"""The two views of a batch of clouds that ReLPU's encoders read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from relpu_pyg import ops
from relpu_pyg.geometry.sampling import SAMPLES_PER_POINT
from relpu_pyg.transforms import average_segments, unit_ball

Fusion = Literal["point", "row"]
#: From `(pos, batch)` to the normalised points, and each cloud's centre `[B, 3]` and unit of length `[B, 1]`.
Normalization = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
#: A cloud's spacing is taken from the disks that hold this many neighbours: the first ring and a little more.
SPACING_NEIGHBORS = 8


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
    segment = _first_segments(segments)[batch] + average_segments(batch, segments, seed, row)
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
    normalize: Normalization = unit_ball,
) -> PatchViews:
    """Views of the rows `patches [P, m]`, each listed from its middle outwards. By default each cloud is one patch.

    Under fusion by row, patch p is paired with segment p modulo K of its shape, and its row i with that segment's.
    """
    shape_pos, _, shape_radius = normalize(pos, batch)
    whole = whole_views(shape_pos.to(dtype), batch, segments, "point", seed)
    if patches is None:
        rows = torch.arange(len(pos), device=pos.device)
        patch = batch
        shape_of_patch = torch.arange(len(segments), device=pos.device)
    else:
        rows = patches.flatten()
        patch = torch.arange(len(patches), device=pos.device).repeat_interleave(patches.shape[1])
        shape_of_patch = batch[patches[:, 0]]
    local, center, radius = normalize(ops.gather(pos, rows), patch)
    rank = torch.arange(len(rows), device=pos.device) - torch.searchsorted(patch, patch)  # The place in its patch.

    match = whole.match[rows]
    owner = _most_central(match, rank, len(pos))
    if fusion == "row":
        shape = batch[rows]
        turn = 0 if patches is None else patch
        segment = _first_segments(segments)[shape] + turn % segments[shape]
        start = torch.searchsorted(whole.segment_batch, segment)
        stop = torch.searchsorted(whole.segment_batch, segment, right=True)
        match = start + rank % (stop - start)
    zoom = (radius / shape_radius[shape_of_patch]).to(dtype)
    return PatchViews(
        local.to(dtype), patch, whole.segment_pos, whole.segment_batch, match, center, radius, zoom, owner
    )


def in_spacings(pos: Tensor, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `unit_ball`, but at the scale of the simulated scans: an area of `SAMPLES_PER_POINT` for each point.

    A network of whole clouds then sees the same spacing, whatever the size and the units of a cloud.
    """
    center = scatter(pos, batch, reduce="mean")
    sq_reach = ops.knn(pos, SPACING_NEIGHBORS + 1, batch).sq_distance[:, -1:]
    area = math.pi * scatter(sq_reach, batch, reduce="mean") / SPACING_NEIGHBORS
    unit = torch.where(area > 0, area / SAMPLES_PER_POINT, 1).sqrt()
    return (pos - ops.gather(center, batch)) / ops.gather(unit, batch), center, unit


def _first_segments(segments: Tensor) -> Tensor:
    return segments.cumsum(0) - segments


def _most_central(point: Tensor, rank: Tensor, points: int) -> Tensor:
    """For each of `points`, the row of `point` that names it with the lowest `rank`, or else the number of rows."""
    rows = len(point)
    key = rank * rows + torch.arange(rows, device=point.device)  # Sorts by rank, and keeps the row.
    nobody = rows * rows
    lowest = point.new_full((points,), nobody).scatter_reduce(0, point, key, "amin")
    return torch.where(lowest < nobody, lowest % rows, rows)
