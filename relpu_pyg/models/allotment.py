"""How many new points each input point's cell gets, so that their number is exact and their density continuous."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg import ops

#: Every cell with any area is due this much at least, so that the cloud's sum is never zero.
MIN_DUE = 1e-6


class CellSizes(NamedTuple):
    """One tile's `pos [N, 3]`, with the `area` and `around` of their `Cells`."""

    pos: Tensor
    area: Tensor
    around: Tensor


class Allotment(NamedTuple):
    """Each cell's `count [N]` of new points, and the `area_each [N]` of those has to itself."""

    count: Tensor  # type: ignore[assignment]
    area_each: Tensor


def allot(
    load: Callable[[int], CellSizes], tiles: int, total: int, evening: float, keep_input: bool = False
) -> Iterator[Allotment]:
    """Share `total` new points among the tiles, and in each tile among its cells. Only one tile is held at a time.

    Args:
        load: Gives a tile by its number.
        tiles: The number of tiles.
        total: The number of new points.
        evening: See `Backbone.evening`.
        keep_input: Whether each input point stays, and so fills one place in its own cell.
    """
    cells, log_sum = 0, 0.0
    for tile in map(load, range(tiles)):
        cells += len(tile.around)
        log_sum += float(tile.around.log().sum())
    typical = math.exp(log_sum / cells)

    def sparseness(tile: CellSizes) -> Tensor:
        return (tile.around / typical).clamp(1 / evening, evening)

    def shares(tile: CellSizes) -> Tensor:
        """About 1 on average: a cell's size among those around it, times as much of their sparseness as is evened."""
        return tile.area / tile.around * sparseness(tile)

    kept = int(keep_input)
    all_shares = sum(float(shares(load(number)).sum()) for number in range(tiles))
    points_per_share = (total + kept * cells) / all_shares

    def due(tile: CellSizes) -> Tensor:
        return (points_per_share * shares(tile) - kept).clamp(min=MIN_DUE) * (tile.area > 0)

    tile_dues = torch.stack([due(load(number)).sum() for number in range(tiles)])
    for number, quota in enumerate(ops.apportion(tile_dues, total).tolist()):
        tile = load(number)
        yield Allotment(
            round_along_curve(tile.pos, due(tile), quota), tile.around / (points_per_share * sparseness(tile))
        )


@ops.host_step
def allot_one_tile(sizes: CellSizes, total: int, evening: float) -> Allotment:
    return next(allot(lambda _: sizes, 1, total, evening))


@ops.host_step
def round_along_curve(pos: Tensor, due: Tensor, total: int, batch: Tensor | None = None) -> Tensor:
    """Whole counts in proportion to `due`. Rounded along a Z-order curve, their errors cancel among neighbours."""
    if not total:
        return torch.zeros_like(due).long()
    order = ops.morton_order(pos, batch)
    return torch.empty_like(order).scatter_(0, order, ops.apportion(due[order], total))
