"""Cutting a cloud into tiles, each with a halo that follows the local density."""

import numpy as np
import torch
from scipy.spatial import KDTree

from relpu_pyg import ops
from relpu_pyg.inference.screening import first_occurrences

#: One point in this many is a seed, and a seed's cell is the points nearest to it.
CELL_POINTS = 24
#: A halo is the cells among this many nearest to a tile's own: about eight spacings, or three LiDAR rings.
HALO_CELLS = 9


def pick_seeds(pos: np.ndarray, row: np.ndarray) -> np.ndarray:
    """The seeds among the points of the cloud's rows `row`. They do not depend on how the cloud was read."""
    return pos[ops.row_random(torch.from_numpy(row), -1).numpy() < 1 / CELL_POINTS]


class Tiling:
    """Compact groups of cells, of at most about `size` points each. Only the seeds are held, not the cloud."""

    def __init__(self, seeds: np.ndarray, size: int) -> None:
        seeds = seeds[first_occurrences(seeds)]
        groups = _bisect(seeds, np.arange(len(seeds)), -(-len(seeds) * CELL_POINTS // size))
        #: Tile t has the cells from `ends[t]` up to `ends[t + 1]`.
        self.ends = np.cumsum([0, *map(len, groups)])
        self.seeds = seeds[np.concatenate(groups)]
        self.tree = KDTree(self.seeds) if len(groups) > 1 else None
        self.halos = self._halos()

    def __len__(self) -> int:
        return len(self.ends) - 1

    def cells(self, pos: np.ndarray) -> np.ndarray:
        if self.tree is None:
            return np.zeros(len(pos), np.int64)
        return self.tree.query(pos, workers=torch.get_num_threads())[1]

    def tiles(self, cells: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends[1:-1], cells, "right")

    def split(self, cells: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Each tile that has any of `cells`, with those rows."""
        tiles = self.tiles(cells)
        order = tiles.argsort(kind="stable")
        return [(int(tiles[rows[0]]), rows) for rows in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1)]

    def _halos(self) -> list[np.ndarray]:
        """Cells that are near a tile's, or to which one of the tile's is near: a sparse region sees a dense one too."""
        found: list[list[np.ndarray]] = [[np.empty(0, np.int64)] for _ in range(len(self))]
        for tile in range(len(self) if self.tree else 0):
            assert self.tree is not None
            near = self.tree.query(self.seeds[self.ends[tile] : self.ends[tile + 1]], HALO_CELLS)[1]
            owner = self.tiles(near)
            found[tile].append(np.unique(near[owner != tile]))
            for other in np.unique(owner[owner != tile]):
                found[other].append(self.ends[tile] + np.flatnonzero((owner == other).any(1)))
        return [np.unique(np.concatenate(parts)) for parts in found]


def _bisect(pos: np.ndarray, rows: np.ndarray, parts: int) -> list[np.ndarray]:
    if parts <= 1:
        return [rows]
    extent = np.subtract(*np.percentile(pos[rows], [95, 5], axis=0))
    rows, cut = rows[pos[rows, extent.argmax()].argsort(kind="stable")], len(rows) * (parts // 2) // parts
    return _bisect(pos, rows[:cut], parts // 2) + _bisect(pos, rows[cut:], parts - parts // 2)
