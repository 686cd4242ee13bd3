"""Reproducible orders and random numbers for the rows of a cloud."""

import numpy as np
import torch
from torch import Tensor

from relpu_pyg.ops.steps import host_step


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
            cell = (offset / offset.max().clamp(min=1e-300) * (0.9871 * 2**21)).long()
            for shift, mask in enumerate(_SPREAD):
                cell = (cell | cell << (32 >> shift)) & mask
            part.copy_(part[(cell[:, 0] | cell[:, 1] << 1 | cell[:, 2] << 2).argsort(stable=True)])
    return order


_SPREAD = (0x1F00000000FFFF, 0x1F0000FF0000FF, 0x100F00F00F00F00F, 0x10C30C30C30C30C3, 0x1249249249249249)
