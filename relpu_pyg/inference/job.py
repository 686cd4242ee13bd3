"""Upsampling one cloud of any size, a tile at a time."""

import math
import numbers
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import torch
from tqdm import tqdm

from relpu_pyg import io, ops
from relpu_pyg._rows import distinct_rows
from relpu_pyg.inference.attributes import choose_rules
from relpu_pyg.inference.intake import take_in
from relpu_pyg.inference.normals import inner_point
from relpu_pyg.inference.screening import check_surface
from relpu_pyg.inference.shelf import Shelf, unpack
from relpu_pyg.inference.steps import Options, Role, describe_tile, fill_tile
from relpu_pyg.inference.tiles import Tiling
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
    interpolate: Sequence[str] = ()

    def __post_init__(self) -> None:
        names = self.interpolate.split(",") if isinstance(self.interpolate, str) else self.interpolate
        object.__setattr__(self, "interpolate", tuple(names))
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
    their density continuous across tiles. Records go to the file `scratch`, if it is given. `label` starts messages.
    Tiles hold only surface points, with all axes in the unit of x.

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
        scratch: IO[bytes] | None,
        label: str,
        progress: bool,
    ) -> None:
        self.request, self.workers, self.label, self.progress = request, workers, label, progress
        self.points, self.described, self.plan = Shelf(scratch), Shelf(scratch), Shelf(scratch)
        self.intake = take_in(source, Shelf(scratch))
        self.bounds = self.intake.bounds
        self.count = request.count(self.intake.size + self.intake.aside)
        self.surface_count = self.count - self.intake.aside
        self.rules = choose_rules(self.intake.like, request.interpolate)
        self._warn()
        self._cut()
        self._deal(self._describe())

    def chunks(self) -> Iterator[io.Cloud]:
        """The points that pass through, in the input's order; then the new points of each tile."""
        request, intake = self.request, self.intake
        for points in intake.spool if request.keep_input or intake.aside else ():
            yield self._unchanged(points if request.keep_input else points[~points["surface"]])
        ratio = self.surface_count / intake.size
        options = Options(ratio, int(request.seed), request.keep_input, self.inside is not None, self.rules)
        tasks = ((*self._tile(t, self.points, self.described, self.plan), options) for t in range(len(self.tiling)))
        for dense in self._progress(self.workers.map(fill_tile, tasks, len(self.tiling)), "adding points"):
            pos = dense.pos / intake.scale
            yield io.Cloud(pos.astype(self.dtype, copy=False), dense.fields, intake.like.header)

    def _unchanged(self, points: np.ndarray) -> io.Cloud:
        """Records of the spool as a part of the output."""
        fields = unpack(points["fields"])
        if self.inside is not None:
            fields["normal"] = self._normals(points)
        return io.Cloud(points["pos"].astype(self.dtype), fields, self.intake.like.header)

    def _warn(self) -> None:
        intake, header = self.intake, self.intake.like.header
        if intake.dropped:
            note = f"dropped {intake.dropped:,} points that are not finite; {intake.size + intake.aside:,} are left"
            warnings.warn(self.label + note, stacklevel=2)
        if intake.aside and not (header and header.las):  # Elsewhere the classes need not be LAS's.
            note = (
                f"{intake.aside:,} points are withheld or of LAS's noise classes 7 and 18, and pass through unchanged"
            )
            warnings.warn(self.label + note, stacklevel=2)

    def _cut(self) -> None:
        intake, most = self.intake, self.request.tile_points
        size = max(1024, min(most, 16 * most * intake.size // self.surface_count))
        seeds = np.concatenate(intake.seeds)
        self.tiling = Tiling(seeds if intake.size > size else seeds[:0], size)
        for spooled in intake.spool:
            points = spooled[spooled["surface"]]
            points["pos"] *= intake.scale
            points["cell"] = self.tiling.assign(points["pos"])
            for tile, rows in self.tiling.split(points["cell"]):
                self.points.append(tile, points[rows])
        sample = self.tiling.seeds if len(self.tiling) > 1 else self.points[0]["pos"]
        check_surface(sample[distinct_rows(sample)])
        wanted = self.request.normals and not intake.has_normals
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
        self.spacing = math.sqrt(least * surfels / self.surface_count) / self.intake.scale.max()
        # New points must not snap to float32's grid, which is 0.5 m wide at a UTM northing.
        resolves = farthest * 2.0**-23 < self.spacing / 50
        self.dtype = self.intake.like.pos.dtype if resolves else np.dtype(np.float64)
        return math.exp(log_sum / surfels)

    def _deal(self, typical: float) -> None:
        """Share the new points out among the tiles, and in each tile among its points."""

        def shares(tile: int) -> tuple[np.ndarray, torch.Tensor, torch.Tensor]:
            described = self.described[tile]
            rows = np.flatnonzero(described["role"] == Role.SURFACE)
            area, around = (torch.from_numpy(described[name][rows]) for name in ("area", "around"))
            return rows, area, cell_shares(area, around, typical)

        tiles, keep = range(len(self.tiling)), int(self.request.keep_input)
        new = self.surface_count - (self.intake.size if keep else self.strays)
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
        parts = [[shelf[tile]] for shelf in shelves]
        for other in np.unique(self.tiling.tiles(cells)).tolist():
            points = self.points[other]
            rows = np.flatnonzero(np.isin(points["cell"], cells))
            for shelf, records in zip(shelves, parts, strict=True):
                records.append((points if shelf is self.points else shelf[other])[rows])
        return *map(np.concatenate, parts), len(parts[0][0])

    def _normals(self, points: np.ndarray) -> np.ndarray:
        """The normals that the first pass found for some records of the spool. What is not surface faces up."""
        normal = np.tile(np.array([0, 0, 1], np.float32), (len(points), 1))
        surface = np.flatnonzero(points["surface"])
        for tile, part in self.tiling.split(self.tiling.assign(points["pos"][surface] * self.intake.scale)):
            rows = surface[part]
            normal[rows] = self.described[tile]["normal"][self.points[tile]["row"].searchsorted(points["row"][rows])]
        return normal

    def _progress(self, results: Iterable, stage: str) -> Iterable:
        if not self.progress or len(self.tiling) == 1:
            return results
        return tqdm(results, f"{self.label}{stage}", len(self.tiling), leave=False, unit="tile", mininterval=1)
