"""Spreading new points over the surface: rounds of repulsion and projection."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.models.surfnet.projection import SurfaceProjection
from relpu_pyg.models.surfnet.sampling import seed_children, split_children
from relpu_pyg.models.surfnet.surfels import Surfels
from relpu_pyg.models.tiles import Tile

#: Between two levels, each point splits into this many, which halves the spacing.
SPLIT = 4


@dataclass(frozen=True)
class Spreading:
    """Settings that were tuned for the weights, on validation shapes, and are stored with them.

    A reach is the distance at which points stop repelling, in units of the new points' spacing.

    Attributes:
        overlap: New points start over this many times their cell's width, which closes the seams between cells.
        early_reach: Above 1, so that the points press into voids.
        last_reach: For the round before the last projection. Below 1, so that they stay inside borders.
        steps: Of repulsion in each round.
        settling_reach: After the last projection, which brings some points together at creases.
        settling_steps: Few, since no projection follows them.
        crowd: The neighbours that push a new point.
        rate: The share of the force by which a point moves in a step.
        momentum: The share of a step that carries into the next.
        core: The force levels off within this share of the reach. A hard core would fling close pairs apart.
        evening: See `Backbone.evening`.
    """

    overlap: float = 1.4
    early_reach: float = 1.18
    last_reach: float = 0.96
    steps: int = 8
    settling_reach: float = 0.8
    settling_steps: int = 2
    crowd: int = 8
    rate: float = 0.45
    momentum: float = 0.5
    core: float = 0.5
    evening: float = 1.5


class Round(NamedTuple):
    """One round of repulsion and projection, on one in `SPLIT**level` of the new points, with so many `anchors`."""

    level: int
    reach: float
    anchors: int | None = None


def schedule(ratio: float, rounds: int, settings: Spreading, early_anchors: int) -> list[Round]:
    """Repulsion carries only a few spacings, so at a high `ratio` coarser points spread first, and then split."""
    # The coarsest level is the one nearest to a ratio of 4. The 0.01 sends a tie, as at 8, to the fewer levels.
    levels = max(0, round(math.log(ratio / 4, SPLIT) - 0.01))
    coarse = [Round(level, settings.early_reach, early_anchors) for level in range(levels, 0, -1)]
    early = [Round(0, settings.early_reach, early_anchors)] * (rounds - 1)
    return [*coarse, *early, Round(0, settings.last_reach)]


def spread_children(
    surfels: Surfels, tile: Tile, project: SurfaceProjection, rounds: list[Round], settings: Spreading
) -> Tensor:
    """`tile.count[i]` new points for each surfel i, in order, each with the area `tile.area_each[i]` to itself."""
    law = ops.Repulsion(settings.rate, settings.momentum, settings.core)
    counts = _at_level(tile.count, rounds[0].level)
    pos, parent = seed_children(surfels, counts, tile.row, tile.seed, settings.overlap)
    normal = surfels.frame[parent, 2]

    for level, reach, anchors in rounds:
        cell_spacing = (tile.area_each * tile.count.clamp(min=1) / counts.clamp(min=1)).sqrt().to(pos)
        spacing = cell_spacing[parent]
        # Input points that the output keeps push the new ones too, and stay where they are.
        fixed = slice(None) if tile.keep_input and level == 0 else slice(0)
        crowd = torch.cat([pos, surfels.pos[fixed]])
        crowd_spacing = torch.cat([spacing, cell_spacing[fixed]])
        pushing = ops.knn(crowd, 1 + settings.crowd).index[: len(pos), 1:]
        pos = pos + ops.repel(crowd, normal, reach * crowd_spacing, pushing, settings.steps, law)

        pos, normal, nearest = project.in_blocks(surfels, pos, anchors)

        if level > 0:
            finer = _at_level(tile.count, level - 1)
            offset, source = split_children(surfels, counts, finer, tile.row, tile.seed + level)
            pos = pos[source] + offset * spacing[source, None]
            normal, parent, counts = normal[source], parent[source], finer

    crowd = torch.cat([pos, surfels.pos[fixed]])
    settling_reach = settings.settling_reach * crowd_spacing
    pos = pos + ops.repel(crowd, normal, settling_reach, pushing, settings.settling_steps, law)
    return surfels.confine(pos, nearest)


def _at_level(counts: Tensor, level: int) -> Tensor:
    """Each surfel's number of children at a coarser level, rounded up."""
    return (counts + SPLIT**level - 1) // SPLIT**level
