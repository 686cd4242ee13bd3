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
    start = np.random.SeedSequence(seed % 2**64).generate_state(1, np.uint64).view(np.int64).item()
    z = row.long() * (0x9E3779B97F4A7C15 - 2**64) + start
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's finaliser
        z = (z ^ _without_low_bits(z, shift)) * (factor - 2**64)
    return _without_low_bits(z, 11).double() / 2.0**53


def _without_low_bits(z: Tensor, count: int) -> Tensor:
    """A shift to the right of int64 that stands for uint64."""
    return z >> count & (1 << 64 - count) - 1


@host_step
def morton_order(pos: Tensor, batch: Tensor | None = None) -> Tensor:
    """The permutation that sorts each cloud of `pos [N, 3]` along a Z-order curve, so that close rows are close."""
    if not len(pos):
        return torch.arange(0, device=pos.device)
    offset = (pos - _least_in_cloud(pos, batch)).double()
    extent = -_least_in_cloud(-offset.amax(1, keepdim=True), batch)
    # The odd factor keeps the cell walls away from the round coordinates of gridded clouds.
    cell = (offset / extent.clamp(min=1e-300) * (0.9871 * 2**_AXIS_BITS)).long()
    x, y, z = _every_third_bit(cell).T
    order = (x | y << 1 | z << 2).argsort(stable=True)
    return order if batch is None else order[batch[order].argsort(stable=True)]


def _least_in_cloud(values: Tensor, batch: Tensor | None) -> Tensor:
    """The least of each column of `values [N, C]` in each row's cloud. The number of clouds is never read."""
    if batch is None:
        return values.amin(0)
    first = torch.searchsorted(batch, batch)[:, None].expand_as(values)
    return values.scatter_reduce(0, first, values, "amin").gather(0, first)


def _every_third_bit(value: Tensor) -> Tensor:
    """Move bit i to place 3 i, in steps that each part every group of bits into two."""
    for shift, mask in _SPREADING_STEPS:
        value = (value | value << shift) & mask
    return value
