"""Upsampling one cloud of any size, a tile at a time."""

import math
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import torch

from relpu_pyg import io
from relpu_pyg.geometry.structure import Role
from relpu_pyg.inference.attributes import choose_rules
from relpu_pyg.inference.intake import Intake
from relpu_pyg.inference.normals import CloudNormals
from relpu_pyg.inference.request import MIN_TILE_POINTS, Request, check_count
from relpu_pyg.inference.steps import Options, describe_tile, fill_tile, measure_tile
from relpu_pyg.inference.store import TileStore, unpack
from relpu_pyg.inference.tiled import TiledCloud
from relpu_pyg.inference.tiles import CELL_POINTS, LINKS, WIDE_LINKS, Tiling, areas_around
from relpu_pyg.inference.workers import Workers
from relpu_pyg.models.allotment import Allotment, CellSizes, allot, round_along_curve

#: A larger cloud keeps its records on disk, at about `SCRATCH_BYTES` for each point beside its attributes twice.
MEMORY_POINTS, SCRATCH_BYTES = 1_000_000, 440
#: Above this ratio, tiles shrink, so that a tile's output takes no more memory.
FULL_TILE_RATIO = 16
#: The output's spacing is taken where the input is this dense, as a percentile of its cells' areas.
DENSE_PERCENTILE = 5
#: The estimate of a cloud's area from its seeds is not this many times too large.
ROUGH_AREA = 4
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
    continuous across tiles.

    Args:
        intake: The input.
        request: What to make of it.
        workers: Where the tiles' steps run.
        scratch: A file for the tiles' records, which are otherwise in memory.
        label: Starts each message.
        progress: Whether to show a bar for a cloud of several tiles.

    Attributes:
        count: The number of points that `chunks` yields. For a density, it is known after `prepare`.
        bounds: About their lowest and highest corner.
        spacing: After `prepare`, a small typical distance between new points.
    """

    def __init__(
        self, intake: Intake, request: Request, workers: Workers, scratch: IO[bytes] | None, label: str, progress: bool
    ) -> None:
        self.intake, self.request, self.bounds = intake, request, intake.bounds
        size = intake.size + intake.aside
        self.count = size if request.area_each else request.count(size, intake.others)
        self.options = Options(
            seed=int(request.seed),
            keep_input=request.keeps(intake.like),
            normals=request.normals and not intake.has_normals,
            rules=choose_rules(intake.like, request.interpolate),
            area_each=request.area_each,
            max_gap=request.max_gap,
            confidence=request.confidence,
        )
        intake.warn(label)
        self.tiles = TiledCloud(intake, self._tiling(), workers, scratch, label if progress else None)
        self.normals = CloudNormals(self.tiles, request.sensor) if self.options.normals else None
        self.described, self.plan = self.tiles.new_store(), self.tiles.new_store()

    @property
    def ratio(self) -> float:
        return (self.count - self.intake.aside) / self.intake.size

    def prepare(self) -> None:
        """Describe each tile, and allot the new points."""
        survey = self._describe()
        if not survey.surface_points:
            raise ValueError("the points lie on no surface or curve: each is a stray, or alone in its class")
        sizes = self._measure() if self.options.on_fans else self.described
        if self.options.area_each:
            area_each = min(survey.small_area, self.options.area_each)
            self._plan(self._by_density(sizes, self.options.area_each))
        else:
            area_each = survey.small_area * survey.surface_points / (self.count - self.intake.aside)
            self._plan(self._by_count(sizes, self.intake.size if self.options.keep_input else survey.strays))
        self.options = self.options._replace(
            ratio=self.ratio * self.intake.size / (survey.surface_points + survey.strays)
        )
        self.spacing = math.sqrt(area_each) / self.intake.scale.max()
        self.dtype = self.intake.dtype_for(self.spacing, survey.farthest)

    def chunks(self) -> Iterator[io.Cloud]:
        """The points that pass through, in the input's order; then the new points of each tile."""
        return map(self.normals.facing_sensors, self._chunks()) if self.normals else self._chunks()

    def _chunks(self) -> Iterator[io.Cloud]:
        intake, options = self.intake, self.options
        if options.keep_input or intake.aside:
            for points in intake.chunks:
                yield self._unchanged(points if options.keep_input else points[~points["surface"]])
        stores = [self.described, self.plan, *([self.normals.store] if self.normals else [])]
        for dense in self.tiles.map(fill_tile, stores, options, "adding points"):
            pos = dense.pos / intake.scale
            yield io.Cloud(pos.astype(self.dtype, copy=False), dense.fields, intake.like.header)

    def _unchanged(self, points: np.ndarray) -> io.Cloud:
        """Records of the input as a part of the output."""
        fields = unpack(points["fields"]) | ({"normal": self.normals.of(points)} if self.normals else {})
        return io.Cloud(points["pos"].astype(self.dtype), fields, self.intake.like.header)

    def _tiling(self) -> Tiling:
        seeds, most = np.concatenate(self.intake.seeds), self.request.tile_points
        ratio = np.full(len(seeds), self.ratio)
        if self.options.area_each:
            ratio = areas_around(seeds) / self.options.area_each
            self._check_density(np.median(ratio) * len(seeds) * CELL_POINTS / ROUGH_AREA if len(seeds) else 0)
        load = (ratio / FULL_TILE_RATIO).clip(1, most / MIN_TILE_POINTS)
        if self.intake.size * (load.mean() if len(seeds) else 0) <= most:
            return Tiling(seeds[:0], most)
        return Tiling(seeds, most, load, WIDE_LINKS if self.options.on_fans else LINKS)

    def _describe(self) -> Survey:
        surface_points = strays = 0
        small_area, farthest = math.inf, 0.0
        for tile, (described, sheets) in enumerate(
            self.tiles.map(describe_tile, [], self.options, "reading the surface")
        ):
            self.described.append(tile, described)
            if self.normals:
                self.normals.add(tile, sheets, described["area"])
            surface = described["role"] >= Role.THIN
            surface_points += int(surface.sum())
            strays += int((described["role"] == Role.STRAY).sum())
            if surface.any():
                small_area = min(small_area, np.percentile(described["around"][surface], DENSE_PERCENTILE))
                farthest = max(farthest, np.abs(self.tiles.points[tile]["pos"][surface]).max())
        if self.normals:
            self.normals.settle()
        return Survey(surface_points, strays, small_area, farthest)

    def _measure(self) -> TileStore:
        store, area, due = self.tiles.new_store(), 0.0, 0.0
        for tile, measured in enumerate(self.tiles.map(measure_tile, [self.described], self.options, "measuring")):
            store.append(tile, measured)
            area, due = area + measured["area"].sum(), due + measured["due"].sum()
            self._check_density(self.intake.size + due)
        if not area and not self.options.area_each:
            raise ValueError(f"all the gaps between the points are wider than the max gap of {self.options.max_gap:g}")
        return store

    def _check_density(self, count: float) -> None:
        check_count(count, self.intake.size, f"at that density, at least {count:,.0f} points would be made")

    def _of_surface(self, tile: int, store: TileStore, *names: str) -> list[torch.Tensor]:
        """The positions of a tile's points that have a cell, and those columns of the store."""
        surface, records = self.described[tile]["role"] >= Role.THIN, store[tile]
        columns = [self.tiles.points[tile]["pos"], *(records[name] for name in names)]
        return [torch.from_numpy(column[surface]) for column in columns]

    def _by_count(self, sizes: TileStore, passed_on: int) -> Iterator[Allotment]:
        def load(tile: int) -> CellSizes:
            return CellSizes(*self._of_surface(tile, sizes, "area", "around"))

        new_points = self.count - self.intake.aside - passed_on
        return allot(
            load, len(self.tiles), new_points, self.tiles.workers.model.backbone.evening, self.options.keep_input
        )

    def _by_density(self, sizes: TileStore, area_each: float) -> Iterator[Allotment]:
        for tile in range(len(self.tiles)):
            pos, due = self._of_surface(tile, sizes, "due")
            quota = round(float(due.sum()))
            self.count += quota
            yield Allotment(round_along_curve(pos, due, quota), torch.full_like(due, area_each))

    def _plan(self, allotments: Iterator[Allotment]) -> None:
        for tile, allotment in enumerate(allotments):
            surface = self.described[tile]["role"] >= Role.THIN
            plan = np.zeros(len(surface), PLAN_RECORD)
            plan["count"][surface] = allotment.count.numpy()
            plan["area_each"][surface] = allotment.area_each.numpy()
            self.plan.append(tile, plan)
