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


@ops.held
def cover_patches(pos: Tensor, size: int = 256, overlap: int = 3) -> Tensor:
    """Rows `[P, size]` of patches that hold each point of one cloud `overlap` times on average, and at least once."""
    if len(pos) <= size:
        return torch.arange(len(pos), device=pos.device)[None]
    missed, patches = torch.ones_like(pos[:, 0], dtype=torch.bool), []
    while len(left := missed.nonzero()[:, 0]):  # Evenly spaced seeds miss the dense parts of an uneven cloud.
        seeds = left[ops.fps(pos[left], max(1, min(len(left), overlap * len(left) // size)))]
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
        rolled = pos.roll(int(torch.randint(len(pos), ())) if self.random else 0, 0)
        seeds = rolled[ops.fps(rolled, self.count or math.ceil(len(pos) / self.size))]
        data.patch_index = ops.knn(pos, self.size, query=seeds).index.T
        if "target" in data:
            rows = ops.knn(data.target, self.size * len(data.target) // len(pos), query=seeds).index
            data.target = data.target[rows.flatten()]
        return data
