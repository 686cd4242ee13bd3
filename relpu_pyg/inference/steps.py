"""The steps that each tile goes through. They are pure functions of arrays, so they run anywhere.

A tile's `points` are records of `pos`, `row` (in the whole cloud) and `fields`: first its `own`, then its halo's.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.geometry.normals import Sheets
from relpu_pyg.geometry.screening import Role, screen
from relpu_pyg.inference.attributes import Rules, transfer
from relpu_pyg.inference.density import fill_fans, measure_fans
from relpu_pyg.inference.normals import tile_sheets
from relpu_pyg.inference.store import pack, unpack
from relpu_pyg.io import Cloud
from relpu_pyg.models import ReLPU, Tile

#: For a backbone that gives no normals, the neighbours in a plane fit: the first ring and half of the second.
PLANE_NEIGHBORS = 12
#: The input points whose attributes a new point takes: about the corners of the patch of surface that it lies on.
ATTRIBUTE_NEIGHBORS = 4
#: Keeps a backbone's own features apart from the other columns of a description.
FEATURE = "feature "


class Options(NamedTuple):
    """`area_each` and `max_gap` are those of a `Request`. With either, the new points are placed on fans."""

    seed: int
    keep_input: bool
    normals: bool
    rules: Rules
    area_each: float | None
    max_gap: float | None
    ratio: float = 1

    @property
    def on_fans(self) -> bool:
        return bool(self.area_each or self.max_gap)


@torch.inference_mode()
def describe_tile(model: ReLPU, options: Options, own: int, points: np.ndarray) -> tuple[np.ndarray, Sheets | None]:
    """For each of the tile's own points: its `role`, and the `area`, `around` and features of its `Cells`.

    For fans there are also its `foot` on the surface and the normal's `axis` there. For normals, the tile's `Sheets`.
    """
    pos = torch.from_numpy(points["pos"].copy())
    role, surface_rows = screen(pos)
    rows = surface_rows.numpy()
    surface = on_device(model, points["pos"][rows])
    cells = model.describe_tile(surface, on_device(model, points["row"][rows]), options.seed)

    columns = {"role": role[surface_rows], "area": cells.area, "around": cells.around}
    columns |= {FEATURE + name: values for name, values in cells.features.items()}
    if options.on_fans:
        columns["foot"], columns["axis"] = model.backbone.project_tile(surface, cells.features, surface)
    of_surface = pack({name: values.cpu().numpy() for name, values in columns.items()})
    described = np.zeros(len(points), of_surface.dtype)
    described[rows] = of_surface
    described["role"] = role.numpy()
    if not options.normals:
        return described[:own], None
    axis = ops.plane_normals(surface, ops.knn(surface, PLANE_NEIGHBORS).index) if cells.normal is None else cells.normal
    return described[:own], tile_sheets(surface, axis, nearest_surface(pos, surface_rows))


@torch.inference_mode()
def fill_tile(
    model: ReLPU,
    options: Options,
    own: int,
    points: np.ndarray,
    described: np.ndarray,
    plan: np.ndarray,
    normals: np.ndarray | None = None,
) -> Cloud:
    """The tile's part of the output: its new points, then its strays. `plan` holds each point's `Allotment`."""
    rows, own_surface = _surface_rows(points, described, own)

    def column(records: np.ndarray, name: str) -> Tensor:
        return on_device(model, records[name][rows])

    names = [name for name in described.dtype.names or () if name.startswith(FEATURE)]
    tile = Tile(
        pos=column(points, "pos"),
        row=column(points, "row"),
        features={name.removeprefix(FEATURE): column(described, name) for name in names},
        count=column(plan, "count"),
        area_each=column(plan, "area_each"),
        own=own_surface,
        ratio=options.ratio,
        seed=options.seed,
        keep_input=options.keep_input,
    )
    if not tile.own_count:
        new = tile.pos[:0]
    elif options.on_fans:
        new = fill_fans(model.backbone, tile, described["foot"][rows], described["axis"][rows], options.max_gap)
    else:
        new = model.fill_tile(tile)

    strays = np.flatnonzero(described["role"][:own] == Role.STRAY)
    if options.keep_input:  # They are in the output already.
        strays = strays[:0]
    dense = np.concatenate([new.cpu().numpy(), points["pos"][strays]])
    fields = unpack(points["fields"]) | ({} if normals is None else unpack(normals))
    if not fields:
        return Cloud(dense)
    index, sq_distance = ops.knn(tile.pos, ATTRIBUTE_NEIGHBORS, query=new)
    distance = sq_distance.double().sqrt().cpu().numpy()
    made = transfer(fields, rows[index.cpu().numpy()], distance, options.rules)
    return Cloud(dense, {name: np.concatenate([made[name], values[strays]]) for name, values in fields.items()})


@torch.inference_mode()
def measure_tile(model: ReLPU, options: Options, own: int, points: np.ndarray, described: np.ndarray) -> np.ndarray:
    """The step between those two, for fans: the `Measures` of each of the tile's own points."""
    rows, _ = _surface_rows(points, described, own)
    measures = measure_fans(described["foot"][rows], described["axis"][rows], options.area_each, options.max_gap)
    of_surface = pack(measures._asdict())
    measured = np.zeros(len(points), of_surface.dtype)
    measured[rows] = of_surface
    return measured[:own]


def _surface_rows(points: np.ndarray, described: np.ndarray, own: int) -> tuple[np.ndarray, int]:
    """The tile's own surface points and then its halo's, each in the cache's order; and the number of its own."""
    surface = np.flatnonzero(described["role"] == Role.SURFACE)
    parts = [
        rows[ops.morton_order(torch.from_numpy(points["pos"][rows])).numpy()]
        for rows in (surface[surface < own], surface[surface >= own])
    ]
    return np.concatenate(parts), len(parts[0])


def nearest_surface(pos: Tensor, surface_rows: Tensor) -> np.ndarray:
    """For each point, the place in `surface_rows` of itself or, for a duplicate or a stray, of the nearest."""
    if len(surface_rows) == len(pos):
        return surface_rows.argsort().numpy()
    return ops.knn(pos[surface_rows], 1, query=pos).index[:, 0].numpy()


def on_device(model: ReLPU, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).to(next(model.parameters()).device)
