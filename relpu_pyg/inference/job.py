"""Upsampling one cloud of any size, a tile at a time."""

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from relpu_pyg import io
from relpu_pyg.geometry.normals import inner_point
from relpu_pyg.geometry.points import distinct_rows
from relpu_pyg.geometry.screening import Role, check_surface
from relpu_pyg.inference.attributes import choose_rules
from relpu_pyg.inference.intake import Intake, warn_of_dropped
from relpu_pyg.inference.request import MIN_TILE_POINTS, Request
from relpu_pyg.inference.sensor import face_sensors, find_sensors
from relpu_pyg.inference.steps import Options, describe_tile, fill_tile
from relpu_pyg.inference.store import TileStore, unpack
from relpu_pyg.inference.tiles import Tiling
from relpu_pyg.inference.workers import Workers
from relpu_pyg.models.allotment import CellSizes, allot

#: A larger cloud keeps its records on disk, at about `SCRATCH_BYTES` for each point beside its attributes twice.
MEMORY_POINTS, SCRATCH_BYTES = 1_000_000, 380
#: Above this ratio, tiles shrink, so that a tile's output takes no more memory.
FULL_TILE_RATIO = 16
#: The output's spacing is taken where the input is this dense, as a percentile of its cells' areas.
DENSE_PERCENTILE = 5
#: float32 is kept if its grid is this many times finer than the new points' spacing.
GRID_MARGIN = 50
PLAN_RECORD = np.dtype([("count", np.int64), ("area_each", np.float64)])


class Survey(NamedTuple):
    """What the first pass found: the numbers of points by role, a small cell's area, and the largest coordinate."""

    surface_points: int
    strays: int
    small_area: float
    farthest: float


class Job:
    """Two passes over a cloud's tiles: `prepare` describes the surface, and `chunks` then yields the new points.

    Between the two, the new points are allotted over the whole cloud, which makes their number exact and their density
    continuous across tiles. Tiles hold only surface points, with all axes in the unit of x.

    Args:
        intake: The input.
        request: What to make of it.
        workers: Where the tiles' steps run.
        scratch: A file for the tiles' records, which are otherwise in memory.
        label: Starts each message.
        progress: Whether to show a bar for a cloud of several tiles.

    Attributes:
        count: The number of points that `chunks` yields.
        bounds: About their lowest and highest corner.
        spacing: After `prepare`, a small typical distance between new points.
    """

    def __init__(
        self, intake: Intake, request: Request, workers: Workers, scratch: IO[bytes] | None, label: str, progress: bool
    ) -> None:
        self.intake, self.request, self.workers = intake, request, workers
        self.label, self.progress = label, progress
        self.count = request.count(intake.size + intake.aside)
        self.bounds = intake.bounds
        self.surface_count = self.count - intake.aside
        self.rules = choose_rules(intake.like, request.interpolate)
        self.points = TileStore(scratch)
        self.described = TileStore(scratch)
        self.plan = TileStore(scratch)

    def prepare(self) -> None:
        """Cut the cloud into tiles, describe each, and allot the new points."""
        self._warn()
        self._cut()
        survey = self._describe()
        area_each = survey.small_area * survey.surface_points / self.surface_count
        self.spacing = math.sqrt(area_each) / self.intake.scale.max()
        # New points must not snap to float32's grid, which is 0.5 m wide at a UTM northing.
        float32_grid = survey.farthest * float(np.finfo(np.float32).eps)
        resolves = float32_grid < self.spacing / GRID_MARGIN
        self.dtype = self.intake.like.pos.dtype if resolves else np.dtype(np.float64)
        self._allot(self.surface_count - (self.intake.size if self.request.keep_input else survey.strays))

    def chunks(self) -> Iterator[io.Cloud]:
        """The points that pass through, in the input's order; then the new points of each tile."""
        sensors = None if self.inside is None else find_sensors(self.intake, self.request.sensor)
        for chunk in self._chunks():
            if sensors is not None:
                face_sensors(chunk, sensors, self.intake.scale)
            yield chunk

    def _chunks(self) -> Iterator[io.Cloud]:
        request, intake = self.request, self.intake
        if request.keep_input or intake.aside:
            for points in intake.chunks:
                yield self._unchanged(points if request.keep_input else points[~points["surface"]])
        ratio = self.surface_count / intake.size
        options = Options(ratio, int(request.seed), request.keep_input, self.inside is not None, self.rules)
        stores = self.points, self.described, self.plan
        tasks = ((*self._with_halo(tile, *stores), options) for tile in range(len(self.tiling)))
        for dense in self._progress(self.workers.map(fill_tile, tasks, len(self.tiling)), "adding points"):
            pos = dense.pos / intake.scale
            yield io.Cloud(pos.astype(self.dtype, copy=False), dense.fields, intake.like.header)

    def _unchanged(self, points: np.ndarray) -> io.Cloud:
        """Records of the input as a part of the output."""
        fields = unpack(points["fields"])
        if self.inside is not None:
            fields["normal"] = self._normals(points)
        return io.Cloud(points["pos"].astype(self.dtype), fields, self.intake.like.header)

    def _warn(self) -> None:
        intake, header = self.intake, self.intake.like.header
        warn_of_dropped(intake.dropped, intake.size + intake.aside, self.label)
        if intake.aside and not (header and header.las):  # Elsewhere the classes need not be LAS's.
            note = (
                f"{intake.aside:,} points are withheld or of LAS's noise classes 7 and 18, and pass through unchanged"
            )
            warnings.warn(self.label + note, stacklevel=2)

    def _cut(self) -> None:
        intake, most = self.intake, self.request.tile_points
        at_this_ratio = most * FULL_TILE_RATIO * intake.size // self.surface_count
        size = max(MIN_TILE_POINTS, min(most, at_this_ratio))
        seeds = np.concatenate(intake.seeds)
        self.tiling = Tiling(seeds if intake.size > size else seeds[:0], size)
        for chunk in intake.chunks:
            points = chunk[chunk["surface"]]
            points["pos"] *= intake.scale
            points["cell"] = self.tiling.assign(points["pos"])
            for tile, rows in self.tiling.split(points["cell"]):
                self.points.append(tile, points[rows])
        sample = self.tiling.seeds if len(self.tiling) > 1 else self.points[0]["pos"]
        check_surface(sample[distinct_rows(sample)])
        wants_normals = self.request.normals and not intake.has_normals
        self.inside = inner_point(sample) if wants_normals else None

    def _describe(self) -> Survey:
        seed, tiles = int(self.request.seed), len(self.tiling)
        tasks = ((*self._with_halo(tile, self.points), seed, self.inside) for tile in range(tiles))
        surface_points = strays = 0
        small_area, farthest = math.inf, 0.0
        results = self._progress(self.workers.map(describe_tile, tasks, tiles), "reading the surface")
        for tile, described in enumerate(results):
            self.described.append(tile, described)
            surface = described["role"] == Role.SURFACE
            surface_points += int(surface.sum())
            strays += int((described["role"] == Role.STRAY).sum())
            if surface.any():
                small_area = min(small_area, np.percentile(described["around"][surface], DENSE_PERCENTILE))
                farthest = max(farthest, np.abs(self.points[tile]["pos"][surface]).max())
        return Survey(surface_points, strays, small_area, farthest)

    def _allot(self, new_points: int) -> None:
        def sizes(tile: int) -> CellSizes:
            described = self.described[tile]
            surface = described["role"] == Role.SURFACE
            columns = self.points[tile]["pos"], described["area"], described["around"]
            return CellSizes(*(torch.from_numpy(column[surface]) for column in columns))

        evening = self.workers.model.backbone.evening
        allotments = allot(sizes, len(self.tiling), new_points, evening, self.request.keep_input)
        for tile, allotment in enumerate(allotments):
            surface = self.described[tile]["role"] == Role.SURFACE
            plan = np.zeros(len(surface), PLAN_RECORD)
            plan["count"][surface] = allotment.count.numpy()
            plan["area_each"][surface] = allotment.area_each.numpy()
            self.plan.append(tile, plan)

    def _with_halo(self, tile: int, *stores: TileStore) -> tuple[np.ndarray | int, ...]:
        """The records of a tile and then of its halo, from each store; and the number of the tile's own."""
        cells = self.tiling.halos[tile]
        parts = [[store[tile]] for store in stores]
        own = len(parts[0][0])
        for other in np.unique(self.tiling.tiles(cells)).tolist():
            points = self.points[other]
            rows = np.flatnonzero(np.isin(points["cell"], cells))
            for store, records in zip(stores, parts, strict=True):
                records.append((points if store is self.points else store[other])[rows])
        return *map(np.concatenate, parts), own

    def _normals(self, points: np.ndarray) -> np.ndarray:
        """The normals that the first pass found for some records of the input. What is not surface faces up."""
        normal = np.tile(np.array([0, 0, 1], np.float32), (len(points), 1))
        surface = np.flatnonzero(points["surface"])
        cells = self.tiling.assign(points["pos"][surface] * self.intake.scale)
        for tile, part in self.tiling.split(cells):
            rows = surface[part]
            rows_in_tile = self.points[tile]["row"].searchsorted(points["row"][rows])
            normal[rows] = self.described[tile]["normal"][rows_in_tile]
        return normal

    def _progress(self, results: Iterable, stage: str) -> Iterable:
        if not self.progress or len(self.tiling) == 1:
            return results
        return tqdm(results, f"{self.label}{stage}", len(self.tiling), leave=False, unit="tile", mininterval=1)
