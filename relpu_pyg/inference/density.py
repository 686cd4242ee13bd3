"""New points by measured area: for a stated density, or to leave wide voids open.

A network's cells are good to about a quarter each, and end where its training's gaps did. Fans are exact.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.geometry.fans import find_fans, sample_fans
from relpu_pyg.models import Backbone, Tile

#: A region's density is a mean over this many neighbours, taken twice: wider than the voids of a random sample.
REGION_NEIGHBORS = 16
#: A void this many target spacings wide is filled however dense its rim. A random sample at the target has few.
TRUE_VOID = 3
#: So is a cell that lacks more points than this. In a random sample at the target, one in 300 does.
CHANCE_LACK = 2
#: Repulsion acts within this many spacings. Below 1, so that the points stay inside borders.
REACH = 0.96
CROWD, STEPS, LAW = 8, 8, ops.Repulsion(rate=0.45, momentum=0.5, core=0.5)  # As `surfnet` spreads its own.
#: The network's surface counts in full up to the first distance from the input, in its spacings, and not at all from
#: the second. Further into a void, the triangle across it is the better guess.
TRUSTED, UNTRUSTED = 1.0, 3.0


class Measures(NamedTuple):
    """For each point: its `area`, the mean area `around` it, and the number of new points that it is `due`."""

    area: np.ndarray
    around: np.ndarray
    due: np.ndarray


MEASURES = np.dtype([(name, np.float64) for name in Measures._fields])


class OnFans(NamedTuple):
    """New points `pos [M, 3]` on triangles, each one's `parent` row, and its `trust` in the network's surface."""

    pos: Tensor
    parent: Tensor
    trust: Tensor

    def projected(self, backbone: Backbone, layer: Tile, in_layer: np.ndarray) -> Tensor:
        """Those whose parent is `in_layer`, moved onto that layer's surface."""
        chosen = torch.from_numpy(in_layer).to(self.pos.device)[self.parent]
        pos = self.pos[chosen]
        projected, normal = backbone.project_tile(layer.pos, layer.features, pos)
        return pos + normal * (self.trust[chosen] * ((projected - pos) * normal).sum(1))[:, None]


def measure_chords(chords: np.ndarray, around: np.ndarray, area_each: float | None) -> Measures:
    """A curve is filled up to the spacing that the density has on a surface."""
    length = np.linalg.norm(chords, axis=2).sum(1)
    due = (length / area_each**0.5 - 1).clip(0) if area_each else np.zeros(len(length))
    return Measures(length * np.sqrt(around), around, due)


def measure_fans(foot: np.ndarray, axis: np.ndarray, area_each: float | None, max_gap: float | None) -> Measures:
    """Of the points' places on the surface and the normals there. Without `area_each`, nothing is due."""
    fans = find_fans(foot, axis.astype(float), max_gap)
    index = ops.knn(torch.from_numpy(foot), REGION_NEIGHBORS).index

    def regional(values: np.ndarray) -> np.ndarray:
        return ops.regional_mean(torch.from_numpy(values), index).numpy()

    area = fans.sum(fans.area)
    around = regional(area).clip(fans.spacing**2 / 100)  # A lone point has none, and shares are divided by this.
    if area_each is None:
        return Measures(area, around, np.zeros(len(foot)))
    # In a random sample, the small cells make up for some of what the large ones lack.
    lack = area / area_each - 1
    needed = regional(lack).clip(0) / regional(lack.clip(0)).clip(1e-9)
    in_voids = fans.sum(fans.area * (fans.void > TRUE_VOID * area_each**0.5)) / area.clip(area_each)
    beyond_chance = np.maximum(in_voids, (lack - CHANCE_LACK).clip(0, 1))
    return Measures(area, around, lack.clip(0) * (needed + (1 - needed) * beyond_chance))


def fill_fans(tile: Tile, foot: np.ndarray, axis: np.ndarray, max_gap: float | None) -> OnFans:
    """The tile's new points. The halo's cells that touch the tile get their points too, so that seams are even."""
    fans = find_fans(foot, axis.astype(float), max_gap)
    takes_part = np.arange(len(foot)) < tile.own
    takes_part[fans.corners[fans.corners[:, 0] < tile.own]] = True
    count = tile.count.cpu().numpy() * (takes_part & (fans.sum(fans.area) > 0))
    shift = ops.row_random(2 * tile.row[:, None] + torch.arange(2).to(tile.row), tile.seed + 1).cpu().numpy()

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(tile.pos)

    samples, parents = sample_fans(foot, fans, count, shift)
    pos, parent = tensor(samples), torch.from_numpy(parents).to(tile.pos.device)
    fixed = slice(None) if tile.keep_input else slice(0)
    reach = REACH * torch.cat([tile.area_each[parent], tile.area_each[fixed]]).sqrt().to(pos)
    crowd = torch.cat([pos, tensor(foot)[fixed]])
    pushing = ops.knn(crowd, 1 + CROWD).index[: len(pos), 1:]
    pos = (pos + ops.repel(crowd, tensor(axis)[parent], reach, pushing, STEPS, LAW))[: tile.own_count]

    parent = parent[: len(pos)]
    distance = (pos - tensor(foot)[parent]).norm(dim=1) / tensor(fans.spacing)[parent]
    return OnFans(pos, parent, trust=((UNTRUSTED - distance) / (UNTRUSTED - TRUSTED)).clamp(0, 1))
