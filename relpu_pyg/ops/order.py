"""Reproducible orders and random numbers for the rows of a cloud."""

import numpy as np
import torch
from torch import Tensor

from relpu_pyg.ops.steps import host_step

#: Three axes of this many bits fill an int64.
_AXIS_BITS = 21
_SPREADING_STEPS = (
    (32, 0x1F00000000FFFF),
    (16, 0x1F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


@host_step
def row_random(row: Tensor, seed: int) -> Tensor:
    """A float64 in [0, 1) that depends only on each integer in `row` and on `seed`, so any tile can reproduce it."""
    z = row.cpu().numpy().astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z += np.random.SeedSequence(seed % 2**64).generate_state(1, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's finaliser
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return torch.from_numpy((z >> np.uint64(11)) / 2.0**53).to(row.device)


@host_step
def morton_order(pos: Tensor, batch: Tensor | None = None) -> Tensor:
    """The permutation that sorts each cloud of `pos [N, 3]` along a Z-order curve, so that close rows are close."""
    order = torch.arange(len(pos), device=pos.device)
    for part in order.split(batch.bincount().tolist() if batch is not None else len(pos)):
        if len(part) > 1:
            offset = (pos[part] - pos[part].amin(0)).double()
            # The odd factor keeps the cell walls away from the round coordinates of gridded clouds.
            cell = (offset / offset.max().clamp(min=1e-300) * (0.9871 * 2**_AXIS_BITS)).long()
            x, y, z = _every_third_bit(cell).T
            code = x | y << 1 | z << 2
            part.copy_(part[code.argsort(stable=True)])
    return order


def _every_third_bit(value: Tensor) -> Tensor:
    """Move bit i to place 3 i, in steps that each part every group of bits into two."""
    for shift, mask in _SPREADING_STEPS:
        value = (value | value << shift) & mask
    return value
