"""Where new points start."""

import math

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.models.surfnet.frames import from_frame
from relpu_pyg.models.surfnet.surfels import Surfels

#: Steps whose multiples spread evenly over [0, 1), however many are taken: (√5 - 1) / 2 and √2 - 1.
GOLDEN_STEP, SILVER_STEP = 0.6180340, 0.4142136
#: Four points on a ring of this radius, in coarse spacings, are half a coarse spacing apart.
RING_RADIUS = 0.35


def seed_children(surfels: Surfels, counts: Tensor, row: Tensor, seed: int, zoom: float = 1) -> tuple[Tensor, Tensor]:
    """Children and their parents. A shifted lattice fills the box with the cell's mean and covariance, times `zoom`."""
    parent, rank = _families(counts)
    axis = torch.arange(3, device=row.device)[:, None]
    shift = ops.row_random(3 * row + axis, seed + 1)[:, parent]  # [3, M]
    lattice = torch.stack(
        [shift[0] + rank * GOLDEN_STEP, (shift[1] + rank) / counts[parent], shift[2] + rank * SILVER_STEP]
    )
    in_box = (lattice.frac() * 2 - 1).to(surfels.cell) * (math.sqrt(3) * zoom)  # That box has a variance of 1.
    tables = surfels.pos.T, surfels.spacing, surfels.frame.permute(1, 2, 0), surfels.cell_shape()
    pos = _in_cell(in_box[..., None], *(ops.Taken(table, parent[:, None]) for table in tables))
    return pos[..., 0].T, parent


@ops.fused
def _in_cell(in_box: Tensor, center: Tensor, spacing: Tensor, frame: Tensor, cell_shape: Tensor) -> Tensor:
    mean, deviation, shear = cell_shape
    x, y, z = in_box * deviation
    y = y + shear[0] * x
    z = z + shear[1] * x + shear[2] * y
    return center + from_frame(frame, mean + torch.stack([x, y, z])) * spacing


def split_children(surfels: Surfels, coarse: Tensor, fine: Tensor, row: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """Replace each surfel's `coarse` children by `fine` ones, in small rings.

    Returns each one's offset from the child that it replaces, in units of the coarse spacing, and that child's row.
    """
    parent, rank = _families(fine)
    place = rank.double() * coarse[parent] / fine[parent]
    ring, along_ring = place.floor(), place.frac()
    turns = along_ring + (1 - GOLDEN_STEP) * ring + ops.row_random(row, seed + 1)[parent]
    angle = 2 * math.pi * turns[:, None]
    first, second = surfels.frame[parent, :2].unbind(1)
    offset = angle.cos().to(first) * first + angle.sin().to(first) * second
    return RING_RADIUS * offset, _first_rows(coarse)[parent] + ring.long()


def _families(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Each child's parent, and its number among that parent's children."""
    parent = torch.repeat_interleave(counts)
    return parent, torch.arange(len(parent), device=parent.device) - _first_rows(counts)[parent]


def _first_rows(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts
