"""Reading a surface at the scale that its noise needs. Noise is as in `Cells`: a network copes with up to about 1."""

from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.models import Cells, ReLPU

#: A coarser level is this many disjoint samples, each with twice the spacing.
SAMPLES = 4
#: So four times the noise is removed. A tile's halo holds no coarser level's neighbours.
LEVELS = 2
#: Fewer points show too little of a shape, or of its noise.
FEWEST_POINTS = 256
#: Below this noise, a coarser level gained nothing on validation shapes, and is not looked at.
SUSPECT = 0.8
#: This share of the points with any noise must have that much. A sensor's is steady, while foliage only has peaks.
SUSPECT_SHARE = 1 / 3
#: A coarser level counts not at all, and in full, at this noise of its own.
QUIET, NOISY = 0.3, 0.6
#: Only what is taken for noise this thick may be a volume. With less, points that make no sheet are on a thin part.
THIN, THICK = 0.8, 1.0
#: Once moved, a sheet's points and a volume's lie off their local plane by this share of their distance.
SHEET, VOLUME = 0.34, 0.42
#: Noise and thickness are averaged over this many points, twice.
NEIGHBORS = 24
#: Above this noise, a point's nearest neighbours are as far off as it is, and one projection falls short.
FAR_OFF = 0.5


class Described(NamedTuple):
    """Some distinct points, and what a network makes of them."""

    pos: Tensor
    cells: Cells


class Reading(NamedTuple):
    """Each query's `place` on the surface, and the `noise` there."""

    place: Tensor
    noise: Tensor


def describe(model: ReLPU, pos: Tensor, row: Tensor, seed: int) -> Described:
    """Thick noise is more than a network can see across. Such points are first moved onto their surface."""
    fine = Described(pos, model.describe_tile(pos, row, seed))
    noise = fine.cells.noise
    if noise is None or not _is_suspect(row, noise):
        return fine
    rows = (noise > QUIET).nonzero()[:, 0]  # Not just the suspects: moved points among unmoved ones read badly.
    found = _coarser(model, pos, row, seed, _read(model, fine, _project(model, fine, pos[rows])), LEVELS)
    moved = pos.index_put((rows,), _unless_volume(found.place, pos[rows], noise[rows]))
    return Described(moved, model.describe_tile(moved, row, seed))


def project_own(model: ReLPU, described: Described) -> tuple[Tensor, Tensor]:
    """Each point's foot on the surface, and the normal there."""
    pos, cells = described
    foot, normal = model.backbone.project_tile(pos, cells.features, pos)
    if cells.noise is not None and len(rows := (cells.noise > FAR_OFF).nonzero()[:, 0]):
        closer, normal[rows] = model.backbone.project_tile(pos, cells.features, foot[rows])
        foot[rows] = _unless_volume(closer, pos[rows], cells.noise[rows])
    return foot, normal


def _coarser(model: ReLPU, pos: Tensor, row: Tensor, seed: int, found: Reading, levels: int) -> Reading:
    """What was `found` from `pos`, blended with the mean of what its samples find."""
    if not levels or not _is_suspect(row, found.noise):
        return found
    sample_of, readings = (ops.row_random(row, seed + levels) * SAMPLES).long(), []
    for number in range(SAMPLES):
        points, rows = pos[sample_of == number], row[sample_of == number]
        own = _read(model, Described(points, model.describe_tile(points, rows, seed)), found.place)
        readings.append(_coarser(model, points, rows, seed, own, levels - 1))
    place, noise = (torch.stack(values).mean(0) for values in zip(*readings, strict=True))
    share = _ramp(ops.regional_mean(noise, ops.knn(found.place, NEIGHBORS).index), QUIET, NOISY)
    return found._replace(place=found.place.lerp(place, share[:, None].to(place)))


def _is_suspect(row: Tensor, noise: Tensor) -> bool:
    needed = (SUSPECT_SHARE * (noise > QUIET).sum()).clamp(min=FEWEST_POINTS)
    return len(row) >= SAMPLES * FEWEST_POINTS and bool((noise > SUSPECT).sum() >= needed)


def _read(model: ReLPU, level: Described, query: Tensor) -> Reading:
    pos, cells = level
    assert cells.noise is not None
    nearest = ops.knn(pos, 1, query=query).index[:, 0]
    return Reading(_project(model, level, query), cells.noise[nearest])


def _project(model: ReLPU, level: Described, query: Tensor) -> Tensor:
    return model.backbone.project_tile(level.pos, level.cells.features, query)[0]


def _unless_volume(place: Tensor, pos: Tensor, noise: Tensor) -> Tensor:
    """The `place`s, or else `pos` where it was taken for thick noise and the places make no sheet, as in a crown."""
    index, sq_distance = ops.knn(place, NEIGHBORS)
    height = ((ops.gather(place, index) - place[:, None]) * ops.plane_normals(place, index)[:, None]).sum(2)
    thickness = ops.regional_mean((height.var(1) / sq_distance.mean(1)).sqrt().nan_to_num(), index)
    return place.lerp(pos, (_ramp(thickness, SHEET, VOLUME) * _ramp(noise, THIN, THICK))[:, None].to(pos))


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)
