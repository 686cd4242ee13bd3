"""Reading a surface at the scale that its noise needs. Noise is a network's estimate of it, in spacings."""

from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.models import Cells, ReLPU

#: A coarser level is this many disjoint samples, each with twice the spacing.
SAMPLES = 4
#: So noise of up to about three spacings is removed. A tile's halo holds no coarser level's neighbours.
LEVELS = 2
#: Fewer points show too little of a shape, or of its noise.
FEWEST_POINTS = 256
#: A coarser level is only looked at above this noise. It is low, since thick noise is underestimated.
SUSPECT = 0.5
#: On a plane, that level counts not at all, and in full, at this noise of its own.
QUIET, NOISY = 0.32, 0.37
#: Where its normals turn, it loses detail. Their mean loss of cosine, up to this, is added to those two.
MAX_BEND = 0.15
#: What is still this noisy at the coarsest level may be a volume, and is one.
SURFACE, VOLUME = 0.85, 1.0
#: Noise and bend are averaged over this many of a sample's points, twice. A thin part often passes for noise.
NEIGHBORS = 24


class Described(NamedTuple):
    """Some distinct points, and what a network makes of them."""

    pos: Tensor
    cells: Cells


class Reading(NamedTuple):
    """Each query's `place` on the surface, and the `noise` at the level that it was read at."""

    place: Tensor
    noise: Tensor


def describe(model: ReLPU, pos: Tensor, row: Tensor, seed: int) -> Described:
    """A network takes noise wider than the spacing for a volume. Such points are first moved onto their surface."""
    fine = Described(pos, model.describe_tile(pos, row, seed))
    if fine.cells.noise is None:
        return fine
    place, noise = _coarser(model, pos, row, seed, pos, Reading(pos, fine.cells.noise), LEVELS)
    if place is pos:
        return fine
    moved = place.lerp(pos, _ramp(noise, SURFACE, VOLUME)[:, None].to(pos))
    return Described(moved, model.describe_tile(moved, row, seed))


def _coarser(model: ReLPU, pos: Tensor, row: Tensor, seed: int, query: Tensor, found: Reading, levels: int) -> Reading:
    """What was `found` from `pos`; or where that is noisy, the mean of what its samples find."""
    if not levels or len(row) < SAMPLES * FEWEST_POINTS or (found.noise > SUSPECT).sum() < FEWEST_POINTS:
        return found
    sample_of = (ops.row_random(row, seed + levels) * SAMPLES).long()
    samples = [(pos[sample_of == number], row[sample_of == number]) for number in range(SAMPLES)]
    described = [Described(points, model.describe_tile(points, rows, seed)) for points, rows in samples]
    noise, bend = torch.stack([_noise_and_bend(sample, query) for sample in described]).mean(0).T
    share = _ramp(noise - bend.clamp(max=MAX_BEND), QUIET, NOISY)
    noisy = share.nonzero()[:, 0]
    if len(noisy) < FEWEST_POINTS:
        return found

    readings = []
    for (points, cells), (_, rows) in zip(described, samples, strict=True):
        place, _ = model.backbone.project_tile(points, cells.features, query[noisy])
        readings.append(_coarser(model, points, rows, seed, query[noisy], Reading(place, noise[noisy]), levels - 1))
    place, left = (torch.stack(values).mean(0) for values in zip(*readings, strict=True))
    place = found.place[noisy].lerp(place, share[noisy, None].to(place))
    left = found.noise[noisy].lerp(left, share[noisy])
    return Reading(found.place.index_put((noisy,), place), found.noise.index_put((noisy,), left))


def _noise_and_bend(sample: Described, query: Tensor) -> Tensor:
    """`[M, 2]`, of the sample's surface around each query."""
    pos, cells = sample
    assert cells.noise is not None
    index = ops.knn(pos, NEIGHBORS).index
    normal = ops.plane_normals(pos, index).to(cells.noise) if cells.normal is None else cells.normal
    bend = 1 - (ops.gather(normal, index) * normal[:, None]).sum(2).abs().mean(1)
    return ops.regional_mean(torch.stack([cells.noise, bend], 1), index)[ops.knn(pos, 1, query=query).index[:, 0]]


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)
