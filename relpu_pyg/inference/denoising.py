"""Reading a surface at the scale that its noise needs."""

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
#: A coarser level is only looked at above this estimate of the noise, in spacings. It is low, since noise of over a
#: spacing is much underestimated.
SUSPECT = 0.25
#: That level counts not at all, and in full, at these estimates of its own noise.
QUIET, NOISY = 0.38, 0.46
#: Moves that only remove noise cancel among neighbours. Where their mean is these shares of their size, the coarser
#: level has begun to lose a part of the shape, and has lost it.
UNBIASED, BIASED, BIAS_NEIGHBORS = 0.3, 0.5, 16


class Described(NamedTuple):
    """Some distinct points, and what a network makes of them."""

    pos: Tensor
    cells: Cells


def describe(model: ReLPU, pos: Tensor, row: Tensor, seed: int) -> Described:
    """A network takes noise wider than the spacing for a volume. Such points are first moved onto their surface."""
    fine = Described(pos, model.describe_tile(pos, row, seed))
    moved = _by_samples(model, fine, row, seed, pos, pos, LEVELS)
    return fine if moved is pos else Described(moved, model.describe_tile(moved, row, seed))


def _by_samples(
    model: ReLPU, fine: Described, row: Tensor, seed: int, query: Tensor, found: Tensor, levels: int
) -> Tensor:
    """`found`, or where `fine` is noisy, the mean of the queries' places on its samples, whose noise is narrower."""
    if fine.cells.noise is None or not levels or len(row) < SAMPLES * FEWEST_POINTS:
        return found
    is_suspect = fine.cells.noise > SUSPECT
    if is_suspect.sum() < FEWEST_POINTS:
        return found
    sample_of = (ops.row_random(row, seed + levels) * SAMPLES).long()

    def sample(number: int) -> tuple[Described, Tensor]:
        pos, rows = fine.pos[sample_of == number], row[sample_of == number]
        return Described(pos, model.describe_tile(pos, rows, seed)), rows

    def nearest(pos: Tensor) -> Tensor:
        return ops.knn(pos, 1, query=query).index[:, 0]

    first, first_rows = sample(0)
    assert first.cells.noise is not None
    share = ((first.cells.noise[nearest(first.pos)] - QUIET) / (NOISY - QUIET)).clamp(0, 1)
    noisy = (share * is_suspect[nearest(fine.pos)]).nonzero()[:, 0]
    if len(noisy) < FEWEST_POINTS:
        return found
    places = []
    for coarse, rows in [(first, first_rows), *map(sample, range(1, SAMPLES))]:
        place, _ = model.backbone.project_tile(coarse.pos, coarse.cells.features, query[noisy])
        places.append(_by_samples(model, coarse, rows, seed, query[noisy], place, levels - 1))
    place = torch.stack(places).mean(0)
    share = share[noisy] * _trust(query[noisy], place)
    return found.index_put((noisy,), found[noisy].lerp(place, share[:, None]))


def _trust(pos: Tensor, moved: Tensor) -> Tensor:
    index = ops.knn(moved, BIAS_NEIGHBORS).index
    move = moved - pos
    bias = ops.regional_mean(move, index).norm(dim=1) / ops.regional_mean(move.norm(dim=1), index).clamp(min=1e-300)
    return ((BIASED - bias) / (BIASED - UNBIASED)).clamp(0, 1)
