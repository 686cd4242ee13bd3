"""A cloud's surface points in tiles, and passes over them."""

from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
from tqdm import tqdm

from relpu_pyg.geometry.points import distinct_rows
from relpu_pyg.geometry.screening import check_surface
from relpu_pyg.inference.intake import Intake, pieces
from relpu_pyg.inference.store import TileStore, join
from relpu_pyg.inference.tiles import Tiling
from relpu_pyg.inference.workers import Workers


class TiledCloud:
    """Tiles hold only surface points, with all axes in the unit of x.

    Args:
        intake: The input.
        tiling: How to cut it.
        workers: Where the tiles' steps run.
        scratch: A file for the tiles' records, which are otherwise in memory.
        label: Starts a progress bar's title, or is None for no bar.

    Attributes:
        points: Each tile's records of the input, in its order.
        sample: Points from all over the cloud.
    """

    def __init__(
        self, intake: Intake, tiling: Tiling, workers: Workers, scratch: IO[bytes] | None, label: str | None
    ) -> None:
        self.intake, self.tiling, self.workers, self.scratch, self.label = intake, tiling, workers, scratch, label
        self.points = self.new_store()
        for piece in (chunk[rows] for chunk in intake.chunks for rows in pieces(len(chunk))):
            points = piece.compress(piece["surface"])
            points["pos"] *= intake.scale
            points["cell"] = tiling.assign(points["pos"])
            for tile, rows in tiling.split(points["cell"]):
                self.points.append(tile, points.take(rows))
        self.sample = tiling.seeds if len(tiling) > 1 else self.points[0]["pos"]
        check_surface(self.sample[distinct_rows(self.sample)])

    def __len__(self) -> int:
        return len(self.tiling)

    def new_store(self) -> TileStore:
        """A place for one record of each point of each tile."""
        return TileStore(self.scratch)

    def map(self, step: Callable[..., Any], stores: list[TileStore], options: Any, stage: str) -> Iterator[Any]:
        """For each tile, `step(model, options, own, points, *records of the stores)`."""
        tasks = ((options, *self.with_halo(tile, self.points, *stores)) for tile in range(len(self)))
        results = self.workers.map(step, tasks, len(self))
        if self.label is None or len(self) == 1:
            return results
        return iter(tqdm(results, f"{self.label}{stage}", len(self), leave=False, unit="tile", mininterval=1))

    def with_halo(self, tile: int, *stores: TileStore) -> tuple[Any, ...]:
        """The number of a tile's own points; and from each store, their records and then those of its halo."""
        cells = self.tiling.halos[tile]
        parts = [[store[tile]] for store in stores]
        own = len(parts[0][0])
        for other in np.unique(self.tiling.tiles(cells)).tolist():
            points = self.points[other]
            rows = np.flatnonzero(np.isin(points["cell"], cells))
            for store, records in zip(stores, parts, strict=True):
                records.append((points if store is self.points else store[other]).take(rows))
        return own, *map(join, parts)

    def look_up(self, store: TileStore, points: np.ndarray) -> np.ndarray:
        """The store's records for some of the intake's, which must be surface."""
        found = np.empty(len(points), store.dtype)
        for tile, rows in self.tiling.split(self.tiling.assign(points["pos"] * self.intake.scale)):
            found[rows] = store[tile][self.points[tile]["row"].searchsorted(points["row"][rows])]
        return found
