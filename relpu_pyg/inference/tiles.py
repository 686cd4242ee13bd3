"""Cutting a cloud into tiles, each with a halo that follows the local density."""

import math

import numpy as np
import torch

from relpu_pyg import ops
from relpu_pyg.geometry.points import distinct_rows, nearest

#: One point in this many is a seed, and a seed's cell is the points nearest to it.
CELL_POINTS = 24
#: A point links its cell with those of this many nearest seeds. That makes halos about eight spacings wide.
LINKS = 7
#: With this many, a halo reaches across the widest void that `geometry.fans` spans.
WIDE_LINKS = 40


def pick_seeds(pos: np.ndarray, row: np.ndarray) -> np.ndarray:
    """The seeds among the points of the cloud's rows `row`. They do not depend on how the cloud was read."""
    return pos[ops.row_random(torch.from_numpy(row), -1).numpy() < 1 / CELL_POINTS]


def areas_around(seeds: np.ndarray) -> np.ndarray:
    """Roughly, the area for each point about each seed."""
    if len(seeds) <= LINKS:
        return np.zeros(len(seeds))
    return np.pi * nearest(seeds, seeds, [LINKS + 1])[0][:, 0] ** 2 / (LINKS * CELL_POINTS)


class Tiling:
    """Compact groups of cells, of at most about `size` points each. Only the seeds are held, not the cloud.

    With a `load [S]`, each seed's points count that many times.
    """

    def __init__(self, seeds: np.ndarray, size: int, load: np.ndarray | None = None, links: int = LINKS) -> None:
        rows = distinct_rows(seeds)
        seeds, load = seeds[rows], np.ones(len(rows)) if load is None else load[rows]
        parts = math.ceil(load.sum() * CELL_POINTS / size)
        if parts > 1:
            parts += parts % 2  # An odd one would leave a thread idle.
        groups = _bisect(seeds, load, np.arange(len(seeds)), parts)
        self.links = min(links, len(seeds))
        #: Tile t has the cells from `ends[t]` up to `ends[t + 1]`.
        self.ends = np.cumsum([0, *map(len, groups)])
        self.seeds = seeds[np.concatenate(groups)]
        self.tree = ops.SearchTree(self.seeds) if len(groups) > 1 else None
        #: For each tile, the cells of others that are linked with its own. `assign` fills them in.
        self.halos = [np.empty(0, np.int64) for _ in groups]

    def __len__(self) -> int:
        return len(self.ends) - 1

    def assign(self, pos: np.ndarray) -> np.ndarray:
        """Each point's cell. The links between cells go both ways, so that a sparse region sees a dense one too."""
        if self.tree is None:
            return np.zeros(len(pos), np.int64)
        near = self.tree.nearest(self.links, pos)[0]
        tiles = self.tiles(near)
        point, slot = np.nonzero(tiles != tiles[:, :1])
        ends = np.stack([near[point, 0], near[point, slot]])
        partner = ends[::-1].ravel()
        for tile, rows in self.split(ends.ravel()):
            self.halos[tile] = np.union1d(self.halos[tile], partner[rows])
        return near[:, 0]

    def tiles(self, cells: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends[1:-1], cells, "right")

    def split(self, cells: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Each tile that has any of `cells`, with those rows."""
        tiles = self.tiles(cells)
        order = tiles.argsort(kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1)
        return [(int(tiles[rows[0]]), rows) for rows in parts if len(rows)]


def _bisect(pos: np.ndarray, load: np.ndarray, rows: np.ndarray, parts: int) -> list[np.ndarray]:
    if parts <= 1 or len(rows) == 1:
        return [rows]
    low, high = np.percentile(pos[rows], [5, 95], axis=0)  # Outliers do not choose the axis.
    rows = rows[pos[rows, (high - low).argmax()].argsort(kind="stable")]
    ends = load[rows].cumsum()
    cut = max(1, ends.searchsorted(ends[-1] * (parts // 2) / parts, "right"))
    return _bisect(pos, load, rows[:cut], parts // 2) + _bisect(pos, load, rows[cut:], parts - parts // 2)
