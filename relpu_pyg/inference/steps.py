"""The two steps that each tile goes through. They are pure functions of arrays, so they run anywhere.

A tile's `points` are records of `pos`, `row` (in the whole cloud) and `fields`: first its `own`, then its halo's.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg._rows import distinct_rows
from relpu_pyg.inference.attributes import Rules, transfer
from relpu_pyg.inference.normals import orient
from relpu_pyg.inference.patches import upsample_patches
from relpu_pyg.inference.screening import find_strays
from relpu_pyg.inference.shelf import pack, unpack
from relpu_pyg.io import Cloud
from relpu_pyg.models import ReLPU
from relpu_pyg.models.surfnet import SurfNet
from relpu_pyg.models.views import whole_views
from relpu_pyg.nn.surface_projection import Surfels
from relpu_pyg.nn.surface_sampling import cell_areas


class Role(IntEnum):
    DUPLICATE = 0
    STRAY = 1
    SURFACE = 2


class Options(NamedTuple):
    ratio: float
    seed: int
    keep_input: bool
    normals: bool
    rules: Rules


@torch.inference_mode()
def describe_tile(model: ReLPU, points: np.ndarray, own: int, seed: int, inside: np.ndarray | None) -> np.ndarray:
    """For each of the tile's own points: its `role`, its cell's `area`, the mean area `around` it, and its surfel.

    With `inside` there is also a `normal`, which on the whole faces away from that point.
    """
    pos, role = points["pos"].copy(), np.full(len(points), Role.DUPLICATE, np.uint8)
    rows = distinct_rows(pos)
    role[rows] = np.where(find_strays(pos[rows]), Role.STRAY, Role.SURFACE)
    rows = _near_together(pos, np.flatnonzero(role == Role.SURFACE))
    surface, row = _tensor(model, pos[rows]), _tensor(model, points["row"][rows])
    if isinstance(model.backbone, SurfNet):
        batch = torch.zeros_like(row)
        segments = model.backbone.segments(batch.bincount())
        surfels = model.backbone.encode(whole_views(surface, batch, segments, model.fusion, seed, row))
        columns = dict(zip(("area", "around", *Surfels._fields[1:]), (*cell_areas(surfels), *surfels[1:]), strict=True))
    else:
        area = ops.knn(surface, 8).sq_distance.mean(1)
        columns = {"area": area, "around": area}
    if inside is not None:
        axis = columns["frame"][:, 2] if "frame" in columns else ops.plane_normals(surface, ops.knn(surface, 12).index)
        columns["normal"] = orient(surface, axis, inside)
    known = pack({"role": role[rows]} | {name: values.cpu().numpy() for name, values in columns.items()})
    described = np.zeros(len(points), known.dtype)
    described[rows], described["role"] = known, role
    if inside is not None and len(rows) < len(points):
        described["normal"] = known["normal"][ops.knn(surface.cpu(), 1, query=torch.from_numpy(pos)).index[:, 0]]
    return described[:own]


@torch.inference_mode()
def fill_tile(
    model: ReLPU, points: np.ndarray, described: np.ndarray, plan: np.ndarray, own: int, options: Options
) -> Cloud:
    """The tile's part of the output. `plan` has each point's `count` of children, and the area for `each` of them.

    The halo gets its children too, exactly as in its own tile, so that those along a seam make room for each other.
    """
    rows = np.flatnonzero(described["role"] == Role.SURFACE)
    mine = int(np.searchsorted(rows, own))
    rows = np.concatenate([_near_together(points["pos"], part) for part in np.split(rows, [mine])])
    pos, counts = _tensor(model, points["pos"][rows]), _tensor(model, plan["count"][rows])
    if not (count := int(counts[:mine].sum())):
        new = pos[:0]
    elif isinstance(model.backbone, SurfNet):
        surfels = Surfels(pos, *(_tensor(model, described[name][rows]) for name in Surfels._fields[1:]))
        each, row = _tensor(model, plan["each"][rows]), _tensor(model, points["row"][rows])
        new = model.backbone.decode(surfels, counts, each, row, options.ratio, None, options.seed, options.keep_input)
        new = new[:count]
    else:
        new = upsample_patches(model, pos, count, options.seed, mine)

    fields = unpack(points["fields"]) | ({"normal": described["normal"]} if options.normals else {})
    strays = np.flatnonzero(described["role"][: 0 if options.keep_input else own] == Role.STRAY)
    dense = np.concatenate([new.cpu().numpy(), points["pos"][strays]])
    if not fields:
        return Cloud(dense)
    index, sq_distance = (found.cpu().numpy() for found in ops.knn(pos, 4, query=new))
    made = transfer(fields, rows[index], np.sqrt(sq_distance.astype(np.float64)), options.rules)
    return Cloud(dense, {name: np.concatenate([made[name], values[strays]]) for name, values in fields.items()})


def _near_together(pos: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows in an order in which a point's neighbours are still in the cache."""
    return rows[ops.morton_order(torch.from_numpy(pos[rows])).numpy()]


def _tensor(model: ReLPU, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).to(next(model.parameters()).device)
