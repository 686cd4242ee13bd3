"""Patches: the nearest points of farthest-point seeds."""

import math

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform
from torch_geometric.utils import scatter

from relpu_pyg import ops


def unit_ball(pos: Tensor, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each cloud less its mean, over its largest distance from that mean; and those `[B, 3]` and `[B, 1]` values."""
    center = scatter(pos, batch, reduce="mean")
    offset = pos - ops.gather(center, batch)
    radius = scatter(offset.norm(dim=1, keepdim=True), batch, reduce="max")
    radius = torch.where(radius > 0, radius, 1)
    return offset / ops.gather(radius, batch), center, radius


@ops.host_step
def cover_patches(pos: Tensor, size: int = 256, overlap: int = 3) -> Tensor:
    """Rows `[P, size]` of patches that hold each point of one cloud `overlap` times on average, and at least once."""
    if len(pos) <= size:
        return torch.arange(len(pos), device=pos.device)[None]
    missed = torch.ones_like(pos[:, 0], dtype=torch.bool)
    patches = []
    while len(left := missed.nonzero()[:, 0]):  # Evenly spaced seeds miss the dense parts of an uneven cloud.
        count = max(1, min(len(left), overlap * len(left) // size))
        seeds = left[ops.fps(pos[left], count)]
        rows = ops.knn(pos, size, query=pos[seeds]).index
        rows[:, 0] = torch.where((rows == seeds[:, None]).any(1), rows[:, 0], seeds)  # Duplicates can crowd a seed out.
        missed[rows.flatten()] = False
        patches.append(rows)
        overlap *= 2
    return torch.cat(patches)


class Patches(BaseTransform):
    """Cut one shape into `count` patches of `size` points; by default, as many as its points would fill.

    Adds `patch_index [size, count]`, which PyG batches as it does `face`. A dense `target` is replaced by the dense
    points around the same seeds, patch after patch. With `random`, the first seed is drawn at random.
    """

    def __init__(self, size: int = 256, count: int | None = None, random: bool = False) -> None:
        self.size, self.count, self.random = size, count, random

    def forward(self, data: Data) -> Data:
        pos = data.pos
        if len(pos) < self.size:
            raise ValueError(f"cannot cut patches of {self.size} points from a cloud of {len(pos)}")
        seeds = pos[_farthest_rows(pos, self.count or math.ceil(len(pos) / self.size), self.random)]
        data.patch_index = ops.knn(pos, self.size, query=seeds).index.T
        if "target" in data:
            rows = ops.knn(data.target, self.size * len(data.target) // len(pos), query=seeds).index
            data.target = data.target[rows.flatten()]
        return data


class DrawPatches(BaseTransform):
    """Cut patches from a dense `target`, and draw each one's `size` input points from that patch itself.

    `Patches` cuts the input and the target separately, so their borders differ, which is noise in the loss. The result
    here has the same keys. Its `pos` is the patches' inputs and, at the same density, the rest of the shape.

    Args:
        size: Input points in a patch.
        count: Patches; by default, as many as the input would fill.
        ratio: Target points for each input point.
        even: Whether the input is evenly spread, and not a uniformly random subset.
    """

    def __init__(self, size: int = 256, count: int | None = None, ratio: int = 4, even: bool = False) -> None:
        self.size, self.count, self.ratio, self.even = size, count, ratio, even

    def forward(self, data: Data) -> Data:
        dense = data.target
        inputs = len(dense) // self.ratio
        if inputs < self.size:
            raise ValueError(f"cannot cut patches of {self.size} points from a cloud of {inputs}")
        seeds = _farthest_rows(dense, self.count or math.ceil(inputs / self.size), random=True)
        members = ops.knn(dense, self.size * self.ratio, query=dense[seeds]).index  # [P, size * ratio]

        # One order of preference serves every patch and the whole shape, so they agree where they overlap.
        order = _farthest_rows(dense, len(dense), random=True) if self.even else torch.randperm(len(dense))
        rank = order.argsort()
        columns = rank[members].topk(self.size, largest=False).indices.sort().values  # Still from the middle outwards.
        drawn = members.gather(1, columns)  # [P, size]

        in_input = rank < inputs
        in_input[drawn] = True
        row_in_input = in_input.cumsum(0) - 1
        data.pos = dense[in_input]
        data.patch_index = row_in_input[drawn].T
        data.target = dense[members.flatten()]
        return data


def _farthest_rows(pos: Tensor, count: int, random: bool) -> Tensor:
    """Farthest-point samples that start at the first row, or at a `random` one."""
    shift = int(torch.randint(len(pos), ())) if random else 0
    return (ops.fps(pos.roll(shift, 0), count) - shift) % len(pos)
