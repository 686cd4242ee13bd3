"""Cleaning one cloud of any size, a tile at a time."""

import math
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import torch

from relpu_pyg import io
from relpu_pyg.geometry.normals import Sheets
from relpu_pyg.geometry.structure import Role, find_structure
from relpu_pyg.inference.describing import describe_points, nearest_cell
from relpu_pyg.inference.intake import Intake
from relpu_pyg.inference.normals import CloudNormals, tile_sheets
from relpu_pyg.inference.request import Request
from relpu_pyg.inference.store import pack, unpack
from relpu_pyg.inference.tiled import TiledCloud
from relpu_pyg.inference.tiles import Tiling
from relpu_pyg.inference.workers import Workers
from relpu_pyg.models import ReLPU


class CleanReport(NamedTuple):
    """The numbers of `points` in the output, and of the outliers that were `removed`."""

    points: int
    removed: int


class Cleaning(NamedTuple):
    seed: int
    normals: bool
    remove_outliers: bool


class CleanJob:
    """The input's rows in their order, each on the surface. It has the `count`, `bounds` and `spacing` of a `Job`.

    Of the `request`, only the seed, the normals, the sensor and the size of a tile count.
    """

    def __init__(
        self,
        intake: Intake,
        request: Request,
        remove_outliers: bool,
        workers: Workers,
        scratch: IO[bytes] | None,
        label: str,
        progress: bool,
    ) -> None:
        self.intake, self.bounds = intake, intake.bounds
        options = Cleaning(int(request.seed), request.normals and not intake.has_normals, remove_outliers)
        seeds = np.concatenate(intake.seeds)
        tiling = Tiling(seeds if intake.size > request.tile_points else seeds[:0], request.tile_points)
        self.tiles = TiledCloud(intake, tiling, workers, scratch, label if progress else None)
        self.normals = CloudNormals(self.tiles, request.sensor) if options.normals else None
        self.cleaned, self.removed, small_area = self.tiles.new_store(), 0, math.inf
        for tile, (cleaned, sheets) in enumerate(self.tiles.map(clean_tile, [], options, "cleaning")):
            self.cleaned.append(tile, cleaned)
            self.removed += int(cleaned["removed"].sum())
            small_area = min(small_area, np.median(cleaned["area"]))
            if self.normals:
                self.normals.add(tile, sheets, cleaned["area"])
        if self.normals:
            self.normals.settle()
        self.count = intake.size + intake.aside + intake.dropped - self.removed
        self.spacing = math.sqrt(small_area) / intake.scale.max()
        self.dtype = intake.dtype_for(self.spacing, np.abs(self.bounds).max())

    def chunks(self) -> Iterator[io.Cloud]:
        for points in self.intake.chunks:
            surface, pos, kept = points["surface"], points["pos"].copy(), np.ones(len(points), bool)
            cleaned = self.tiles.look_up(self.cleaned, points[surface])
            pos[surface] += cleaned["move"] / self.intake.scale
            kept[surface] = ~cleaned["removed"]
            cloud = io.Cloud(pos.astype(self.dtype), unpack(points["fields"]), self.intake.like.header)
            if self.normals:
                cloud.fields["normal"] = self.normals.of(points)
                cloud = self.normals.facing_sensors(cloud)
            yield cloud[kept]


@torch.inference_mode()
def clean_tile(model: ReLPU, options: Cleaning, own: int, points: np.ndarray) -> tuple[np.ndarray, Sheets | None]:
    """For each of the tile's own points: its `move`, its rough `area`, and whether it is `removed`. Then `Sheets`."""
    described, found = describe_points(model, points, options.seed, True, options.normals, options.remove_outliers)
    original = described[found.original]  # A duplicate shares its original's fate.
    is_stray = original["role"] == Role.STRAY
    is_removed = is_stray & options.remove_outliers
    if is_removed.any() and found.layer.any():  # A point that is alone only in its class is no outlier.
        blind = find_structure(np.ascontiguousarray(points["pos"]), points["row"], None, bold=True)
        is_removed &= blind.role[blind.original] == Role.STRAY
    rows, nearest = nearest_cell(described)
    cleaned = {
        "move": (original["foot"] - points["pos"]) * ~is_stray[:, None],
        "area": described["around"][rows[nearest]],
        "removed": is_removed,
    }
    return pack(cleaned)[:own], tile_sheets(described, "foot") if options.normals else None
