"""Moving a tile's points onto their surface, at the scale that their noise needs."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from relpu_pyg import ops
from relpu_pyg.models import ReLPU

#: A coarser level is this many disjoint samples, each with twice the spacing.
SAMPLES = 4
#: So noise of up to about four spacings is removed. A tile's halo holds no coarser level's neighbours.
LEVELS = 2
#: A sample of fewer points shows too little of a shape.
FEWEST_POINTS = 512
#: The coarser level counts not at all, and in full, where its own points move by these shares of its spacing. On
#: validation shapes it was a tenth worse at 0.2 and a quarter better at 0.3.
QUIET, NOISY = 0.22, 0.27
#: Those moves are a mean over this many neighbours, taken twice.
NEIGHBORS = 16


class OnSurface(NamedTuple):
    pos: Tensor
    normal: Tensor


class _Surface:
    """What a network makes of some distinct points."""

    def __init__(self, model: ReLPU, pos: Tensor, row: Tensor, seed: int) -> None:
        self.model, self.pos, self.row, self.seed = model, pos, row, seed
        self.cells = model.describe_tile(pos, row, seed)

    def project(self, query: Tensor) -> OnSurface:
        return OnSurface(*self.model.backbone.project_tile(self.pos, self.cells.features, query))

    def noise(self, query: Tensor) -> Tensor:
        """How far the points about each query lie from the surface, in spacings."""
        index, sq_distance = ops.knn(self.pos, NEIGHBORS)
        spacing = (2 * torch.pi * sq_distance.mean(1) / (NEIGHBORS - 1)).sqrt()
        moves = (self.project(self.pos).pos - self.pos).norm(dim=1) / spacing
        return moves[index].mean(1)[ops.knn(self.pos, NEIGHBORS, query=query).index].mean(1)

    def sample(self, number: int, level: int) -> "_Surface":
        rows = (ops.row_random(self.row, self.seed + level) * SAMPLES).long() == number
        return _Surface(self.model, self.pos[rows], self.row[rows], self.seed)


def denoise(model: ReLPU, pos: Tensor, row: Tensor, seed: int) -> OnSurface:
    """Each of a tile's distinct points on the surface, and the normal there, of either sign."""
    return _project(_Surface(model, pos, row, seed), pos, LEVELS)


def _project(surface: _Surface, query: Tensor, levels: int) -> OnSurface:
    """A network takes noise wider than the spacing for several sheets. In a thinner sample it is narrower."""
    pos, normal = surface.project(query)
    if not levels or len(surface.pos) < SAMPLES * FEWEST_POINTS:
        return OnSurface(pos, normal)
    first = surface.sample(0, levels)
    share = ((first.noise(query) - QUIET) / (NOISY - QUIET)).clamp(0, 1)
    noisy = share.nonzero()[:, 0]
    if len(noisy):
        samples = [first, *(surface.sample(number, levels) for number in range(1, SAMPLES))]
        places, normals = map(torch.stack, zip(*(_project(s, query[noisy], levels - 1) for s in samples), strict=True))
        pos[noisy] = pos[noisy].lerp(places.mean(0), share[noisy, None])
        coarse_normal = F.normalize((normals * (normals * normals[0]).sum(2, keepdim=True)).sum(0))
        normal[noisy] = torch.where(share[noisy, None] > 0.5, coarse_normal, normal[noisy])
    return OnSurface(pos, normal)
