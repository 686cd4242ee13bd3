"""How many new points each surfel gets, and where they start."""

import math

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.nn.surface_frames import from_frame, take
from relpu_pyg.nn.surface_projection import Surfels

#: Input density within this factor of the cloud's typical one is evened out. The rest is the scan's own, and stays.
EVENING = 1.5


@ops.held
def cell_areas(surfels: Surfels, batch: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each cell's area, and the mean area of the cells around it."""
    area, index = surfels.cell_area(), ops.knn(surfels.pos, 16, batch).index
    return area, ops.gather(ops.gather(area, index).mean(1), index).mean(1)


def cell_shares(area: Tensor, around: Tensor, typical: float) -> Tensor:
    """Each cell's due of the new points, about 1 on average. `typical` is the cloud's geometric mean of `around`."""
    return area / (typical / around).clamp(1 / EVENING, EVENING) / around


@ops.held
def deal_children(pos: Tensor, due: Tensor, total: int) -> Tensor:
    """Whole counts in proportion to `due`. Rounding errors cancel among neighbours."""
    order = ops.morton_order(pos)
    return torch.empty_like(order).scatter_(0, order, ops.deal(due[order], total))


def seed_children(surfels: Surfels, counts: Tensor, row: Tensor, seed: int, zoom: float = 1) -> tuple[Tensor, Tensor]:
    """Children and their parents. A shifted golden-ratio lattice fills the box with the cell's mean and covariance."""
    parent, rank = _families(counts)
    shift = ops.row_random(3 * row + torch.arange(3, device=row.device)[:, None], seed + 1)[:, parent]
    lattice = torch.stack(
        [shift[0] + rank * 0.6180340, (shift[1] + rank) / counts[parent], shift[2] + rank * 0.4142136]
    )
    mean, scale, shear = take(torch.stack(surfels.cell_shape()), parent)
    x, y, z = (lattice.frac() * 2 - 1).to(scale) * (math.sqrt(3) * zoom) * scale
    y = y + shear[0] * x
    local = mean + torch.stack([x, y, z + shear[1] * x + shear[2] * y])
    offset = from_frame(take(surfels.frame.permute(1, 2, 0), parent), local)
    return ops.gather(surfels.pos, parent) + offset.T * surfels.spacing[parent, None], parent


def split_children(surfels: Surfels, coarse: Tensor, fine: Tensor, row: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """Replace each surfel's `coarse` children by `fine` ones, in small rings.

    Returns each one's offset from the child that it replaces, in units of the coarse spacing, and that child's row.
    """
    parent, rank = _families(fine)
    place = rank.double() * coarse[parent] / fine[parent]
    angle = 2 * math.pi * (place.frac() + 0.381966 * place.floor() + ops.row_random(row, seed + 1)[parent])
    tangents = surfels.frame[parent, :2]
    offset = angle.cos().to(tangents)[:, None] * tangents[:, 0] + angle.sin().to(tangents)[:, None] * tangents[:, 1]
    return 0.35 * offset, (coarse.cumsum(0) - coarse)[parent] + place.long()


def _families(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Each child's parent, and its number among that parent's children."""
    parent = torch.repeat_interleave(counts)
    return parent, torch.arange(len(parent), device=parent.device) - (counts.cumsum(0) - counts)[parent]
