"""The two steps that each tile goes through. They are pure functions of arrays, so they run anywhere.

A tile's `points` are records of `pos`, `row` (in the whole cloud) and `fields`: first its `own`, then its halo's.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.geometry.normals import orient
from relpu_pyg.geometry.screening import Role, screen
from relpu_pyg.inference.attributes import Rules, transfer
from relpu_pyg.inference.store import pack, unpack
from relpu_pyg.io import Cloud
from relpu_pyg.models import ReLPU, Tile

#: For a backbone that gives no normals, the neighbours in a plane fit: the first ring and half of the second.
PLANE_NEIGHBORS = 12
#: The neighbours to which a normal's sign can spread: enough to keep a random sample in one piece.
SIGN_NEIGHBORS = 16
#: The input points whose attributes a new point takes: about the corners of the patch of surface that it lies on.
ATTRIBUTE_NEIGHBORS = 4
#: Keeps a backbone's own features apart from the other columns of a description.
FEATURE = "feature "


class Options(NamedTuple):
    ratio: float
    seed: int
    keep_input: bool
    normals: bool
    rules: Rules


@torch.inference_mode()
def describe_tile(model: ReLPU, points: np.ndarray, own: int, seed: int, inside: np.ndarray | None) -> np.ndarray:
    """For each of the tile's own points: its `role`, and the `area`, `around` and features of its `Cells`.

    With `inside` there is also a `normal`, which on the whole faces away from that point.
    """
    pos = torch.from_numpy(points["pos"].copy())
    role, surface_rows = screen(pos)
    rows = surface_rows.numpy()
    surface = _on_device(model, points["pos"][rows])
    cells = model.describe_tile(surface, _on_device(model, points["row"][rows]), seed)

    columns = {"role": role[surface_rows], "area": cells.area, "around": cells.around}
    columns |= {FEATURE + name: values for name, values in cells.features.items()}
    if inside is not None:
        columns["normal"] = _oriented_normals(surface, cells.normal, inside)
    of_surface = pack({name: values.cpu().numpy() for name, values in columns.items()})

    described = np.zeros(len(points), of_surface.dtype)
    described[rows] = of_surface
    described["role"] = role.numpy()
    if inside is not None and len(rows) < len(points):  # Duplicates and strays take the nearest surface point's.
        nearest = ops.knn(pos[surface_rows], 1, query=pos).index[:, 0]
        described["normal"] = of_surface["normal"][nearest]
    return described[:own]


@torch.inference_mode()
def fill_tile(
    model: ReLPU, points: np.ndarray, described: np.ndarray, plan: np.ndarray, own: int, options: Options
) -> Cloud:
    """The tile's part of the output: its new points, then its strays. `plan` holds each point's `Allotment`."""
    surface = np.flatnonzero(described["role"] == Role.SURFACE)
    own_rows = _near_together(points["pos"], surface[surface < own])
    halo_rows = _near_together(points["pos"], surface[surface >= own])
    rows = np.concatenate([own_rows, halo_rows])

    def column(records: np.ndarray, name: str) -> Tensor:
        return _on_device(model, records[name][rows])

    names = [name for name in described.dtype.names or () if name.startswith(FEATURE)]
    tile = Tile(
        pos=column(points, "pos"),
        row=column(points, "row"),
        features={name.removeprefix(FEATURE): column(described, name) for name in names},
        count=column(plan, "count"),
        area_each=column(plan, "area_each"),
        own=len(own_rows),
        ratio=options.ratio,
        seed=options.seed,
        keep_input=options.keep_input,
    )
    new = model.fill_tile(tile) if tile.own_count else tile.pos[:0]

    strays = np.flatnonzero(described["role"][:own] == Role.STRAY)
    if options.keep_input:  # They are in the output already.
        strays = strays[:0]
    dense = np.concatenate([new.cpu().numpy(), points["pos"][strays]])
    fields = unpack(points["fields"])
    if options.normals:
        fields["normal"] = described["normal"]
    if not fields:
        return Cloud(dense)
    index, sq_distance = ops.knn(tile.pos, ATTRIBUTE_NEIGHBORS, query=new)
    distance = sq_distance.double().sqrt().cpu().numpy()
    made = transfer(fields, rows[index.cpu().numpy()], distance, options.rules)
    return Cloud(dense, {name: np.concatenate([made[name], values[strays]]) for name, values in fields.items()})


def _oriented_normals(pos: Tensor, axis: Tensor | None, inside: np.ndarray) -> Tensor:
    index = ops.knn(pos, 1 + SIGN_NEIGHBORS).index
    if axis is None:
        axis = ops.plane_normals(pos, index[:, :PLANE_NEIGHBORS])
    return torch.from_numpy(orient(pos.cpu().numpy(), axis.float().cpu().numpy(), index[:, 1:].cpu().numpy(), inside))


def _near_together(pos: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows in an order in which a point's neighbours are still in the cache."""
    return rows[ops.morton_order(torch.from_numpy(pos[rows])).numpy()]


def _on_device(model: ReLPU, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).to(next(model.parameters()).device)
