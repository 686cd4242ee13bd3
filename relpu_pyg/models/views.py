"""The two views of a batch of clouds that ReLPU's encoders read."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from relpu_pyg.transforms import average_segments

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


def whole_views(
    pos: Tensor, batch: Tensor, segments: Tensor, fusion: Fusion = "point", seed: int = 0, row: Tensor | None = None
) -> Views:
    """Views in which each cloud is one local graph, and cloud b is also cut into `segments[b]` Average Segments."""
    segment = average_segments(batch, segments, seed, row) + (segments.cumsum(0) - segments)[batch]
    segment_batch, order = segment.sort(stable=True)
    rows = torch.arange(len(pos), device=pos.device)
    match = torch.empty_like(order).scatter_(0, order, rows) if fusion == "point" else rows
    return Views(pos, batch, pos[order], segment_batch, match)
