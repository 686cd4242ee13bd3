"""Upsampling one cloud of any size, a tile at a time."""

import math
import numbers
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from relpu_pyg import io, ops
from relpu_pyg._rows import distinct_rows
from relpu_pyg.inference.normals import inner_point
from relpu_pyg.inference.screening import check_surface
from relpu_pyg.inference.shelf import Shelf, pack, unpack
from relpu_pyg.inference.steps import Options, Role, describe_tile, fill_tile
from relpu_pyg.inference.tiles import Tiling, pick_seeds
from relpu_pyg.inference.workers import Workers
from relpu_pyg.nn.surface_sampling import cell_shares, deal_children

MAX_RATIO = 1024
MAX_POINTS = 4_000_000_000
TILE_POINTS = 32_768
#: A larger cloud keeps its records on disk, at about `SCRATCH_BYTES` for each point beside its attributes twice.
MEMORY_POINTS, SCRATCH_BYTES = 1_000_000, 380


@dataclass(frozen=True)
class Request:
    """What to make of a cloud. The arguments are those of `upsample`."""

    ratio: float = 4
    num_points: int | None = None
    seed: int = 0
    keep_input: bool = False
    normals: bool = False
    tile_points: int = TILE_POINTS

    def __post_init__(self) -> None:
        if not (isinstance(self.ratio, numbers.Real) and 1 < float(self.ratio) <= MAX_RATIO):
            raise ValueError(f"the ratio must be above 1 and at most {MAX_RATIO}, not {self.ratio!r}")
        points = 1 if self.num_points is None else self.num_points
        if not (isinstance(points, numbers.Integral) and 0 < points <= MAX_POINTS):
            raise ValueError(f"the number of points must be a whole number from 1 to {MAX_POINTS:,}, not {points!r}")
        if not isinstance(self.seed, numbers.Integral):
            raise ValueError(f"the seed must be a whole number, not {self.seed!r}")
        if self.tile_points < 1024:
            raise ValueError(f"a tile must have at least 1024 points, not {self.tile_points}")

    def count(self, size: int) -> int:
        """The size of the output for `size` input points."""
        count = int(self.num_points or round(float(self.ratio) * size))
        if self.num_points and count <= size:
            raise ValueError(f"{count:,} points were asked for, but the input already has {size:,}")
        if count > min(MAX_RATIO * size, MAX_POINTS):
            limit = f"{MAX_RATIO} times the input" if count <= MAX_POINTS else f"{MAX_POINTS:,}"
            raise ValueError(f"{count:,} points were asked for from {size:,}, and the limit is {limit}")
        return count


class Job:
    """Building a job reads the cloud and describes its surface; `chunks` then yields the new points.

    Between the two passes the new points are dealt out over the whole cloud, which makes their number exact and
    their density continuous across tiles. Records go to files in `scratch`, if it is given. `label` starts messages.

    Attributes:
        count: The number of points that `chunks` yields.
        bounds: The input's lowest and highest corner.
        spacing: A small typical distance between new points.
    """

    def __init__(
        self,
        source: Iterable[io.Cloud],
        request: Request,
        workers: Workers,
        scratch: Path | None,
        label: str,
        progress: bool,
    ) -> None:
        self.request, self.workers, self.label, self.progress = request, workers, label, progress
        self.spool, self.points, self.described, self.plan = (Shelf(scratch, name) for name in "abcd")
        self._cut(self._read(source))
        self._deal(self._describe())

    def chunks(self) -> Iterator[io.Cloud]:
        """The kept points, if any, in the input's order; then the new points of each tile."""
        request, header = self.request, self.first.header
        for points in self.spool if request.keep_input else ():
            fields = unpack(points["fields"])
            if self.inside is not None:
                fields["normal"] = self._normals(points)
            yield io.Cloud(points["pos"].astype(self.dtype), fields, header)
        options = Options(self.count / self.size, int(request.seed), request.keep_input, self.inside is not None)
        tasks = ((*self._tile(t, self.points, self.described, self.plan), options) for t in range(len(self.tiling)))
        for dense in self._progress(self.workers.map(fill_tile, tasks, len(self.tiling)), "adding points"):
            yield io.Cloud(dense.pos.astype(self.dtype, copy=False), dense.fields, header)

    def _read(self, source: Iterable[io.Cloud]) -> np.ndarray:
        """Put the finite points on the spool, and return the seeds of the tiling."""
        self.size, dropped, seeds, corners = 0, 0, [], []
        for number, chunk in enumerate(source):
            if not number:
                self.first = chunk[np.arange(0)]
                io.check_units(chunk)
            finite = np.isfinite(chunk.pos).all(1)
            dropped += len(chunk) - int(finite.sum())
            if finite.any():
                chunk = chunk if finite.all() else chunk[finite]
                pos, row = chunk.pos.astype(np.float64), self.size + np.arange(len(chunk))
                fields = pack(chunk.fields) if chunk.fields else np.empty(len(chunk), [])
                self.spool.append(number, pack({"pos": pos, "row": row, "cell": row, "fields": fields}))
                seeds.append(pick_seeds(pos, row))
                corners += [pos.min(0), pos.max(0)]
                self.size += len(chunk)
        if not self.size:
            raise ValueError("there are no finite points" if dropped else "there are no points")
        self.bounds = np.array([np.min(corners, 0), np.max(corners, 0)])
        if np.abs(self.bounds).max() > 1e100:
            raise ValueError("coordinates beyond 1e100 cannot be measured; mark missing points with NaN")
        self.count = self.request.count(self.size)
        if dropped:
            note = f"dropped {dropped:,} points that are not finite; {self.size:,} are left"
            warnings.warn(self.label + note, stacklevel=2)
        return np.concatenate(seeds)

    def _cut(self, seeds: np.ndarray) -> None:
        size = max(1024, min(self.request.tile_points, 16 * self.request.tile_points * self.size // self.count))
        self.tiling = Tiling(seeds if self.size > size else seeds[:0], size)
        for points in map(np.array, self.spool):
            points["cell"] = self.tiling.assign(points["pos"])
            for tile, rows in self.tiling.split(points["cell"]):
                self.points.append(tile, points[rows])
        sample = self.tiling.seeds if len(self.tiling) > 1 else self.points[0]["pos"]
        check_surface(sample[distinct_rows(sample)])
        wanted = self.request.normals and "normal" not in self.first.fields
        self.inside = inner_point(sample) if wanted else None

    def _describe(self) -> float:
        """The first pass. Returns the typical area for each input point."""
        tasks = (
            (*self._tile(tile, self.points), int(self.request.seed), self.inside) for tile in range(len(self.tiling))
        )
        log_sum, surfels, least, farthest, self.strays = 0.0, 0, math.inf, 0.0, 0
        results = self._progress(self.workers.map(describe_tile, tasks, len(self.tiling)), "reading the surface")
        for tile, described in enumerate(results):
            self.described.append(tile, described)
            surface = described["role"] == Role.SURFACE
            self.strays += int((described["role"] == Role.STRAY).sum())
            if len(around := described["around"][surface]):
                log_sum, surfels = log_sum + np.log(around).sum(), surfels + len(around)
                least = min(least, np.percentile(around, 5))
                farthest = max(farthest, np.abs(self.points[tile]["pos"][surface]).max())
        self.spacing = math.sqrt(least * surfels / self.count)
        # New points must not snap to float32's grid, which is 0.5 m wide at a UTM northing.
        self.dtype = self.first.pos.dtype if farthest * 2.0**-23 < self.spacing / 50 else np.dtype(np.float64)
        return math.exp(log_sum / surfels)

    def _deal(self, typical: float) -> None:
        """Share the new points out among the tiles, and in each tile among its points."""

        def shares(tile: int) -> tuple[np.ndarray, torch.Tensor, torch.Tensor]:
            described = self.described[tile]
            rows = np.flatnonzero(described["role"] == Role.SURFACE)
            area, around = (torch.from_numpy(described[name][rows]) for name in ("area", "around"))
            return rows, area, cell_shares(area, around, typical)

        tiles, keep = range(len(self.tiling)), int(self.request.keep_input)
        new = self.count - (self.size if keep else self.strays)
        sizes = [(len(share), float(share.sum())) for share in (shares(tile)[2] for tile in tiles)]
        surfels, total = np.sum(sizes, 0)
        density = (new + keep * surfels) / total

        def due(share: torch.Tensor) -> torch.Tensor:
            return (density * share - keep).clamp(min=1e-6)  # A kept point fills one place in its own cell.

        quotas = ops.deal(torch.stack([due(shares(tile)[2]).sum() for tile in tiles]), new).tolist()
        for tile, quota in enumerate(quotas):
            (rows, area, share), points = shares(tile), self.points[tile]
            plan = np.zeros(len(points), [("count", np.int64), ("each", np.float64)])
            plan["each"][rows] = (area / (density * share)).numpy()
            if quota:
                plan["count"][rows] = deal_children(torch.from_numpy(points["pos"][rows]), due(share), quota).numpy()
            self.plan.append(tile, plan)

    def _tile(self, tile: int, *shelves: Shelf) -> tuple[np.ndarray | int, ...]:
        """The records of a tile and then of its halo, from each shelf; and the number of the tile's own."""
        cells = self.tiling.halos[tile]
        others = np.unique(self.tiling.tiles(cells)).tolist()
        rows = {other: np.flatnonzero(np.isin(self.points[other]["cell"], cells)) for other in others}
        records = [np.concatenate([shelf[tile], *(shelf[other][rows[other]] for other in others)]) for shelf in shelves]
        return *records, len(self.points[tile])

    def _normals(self, points: np.ndarray) -> np.ndarray:
        """The normals that the first pass found for some records of the spool."""
        normal = np.empty((len(points), 3), np.float32)
        for tile, rows in self.tiling.split(self.tiling.assign(points["pos"])):
            normal[rows] = self.described[tile]["normal"][self.points[tile]["row"].searchsorted(points["row"][rows])]
        return normal

    def _progress(self, results: Iterable, stage: str) -> Iterable:
        if not self.progress or len(self.tiling) == 1:
            return results
        return tqdm(results, f"{self.label}{stage}", len(self.tiling), leave=False, unit="tile", mininterval=1)
