"""The first pass over a tile: what each point's cell is."""

import numpy as np
import torch

from relpu_pyg import ops
from relpu_pyg.geometry.screening import FEWEST_POINTS, cache_order
from relpu_pyg.geometry.structure import Role, Structure, find_structure
from relpu_pyg.inference.denoising import describe, project_own
from relpu_pyg.inference.placement import Placement
from relpu_pyg.inference.store import as_bytes, pack
from relpu_pyg.models import ReLPU

#: For a backbone that gives no normals, the neighbours in a plane fit: the first ring and half of the second.
PLANE_NEIGHBORS = 12
#: The cells over which a thin one's usual length is taken.
THIN_NEIGHBORS = 8
#: Keeps a backbone's own features apart from the other columns of a description.
FEATURE = "feature "


def describe_points(
    model: ReLPU, points: np.ndarray, seed: int, feet: bool, normals: bool, bold: bool = False
) -> tuple[np.ndarray, Structure]:
    """A record for each of a tile's points, and the tile's `Structure`, for which `bold` is.

    A record has a `role`, a `layer`, and the `place` that the point was read at. A cell has its `area`, that `around`
    it, and a backbone's features, or `chords` in units of the square root of `around`. With `feet`, there is a `foot`
    on the surface. With that or `normals`, there is the normal's `axis`.
    """
    found = find_structure(np.ascontiguousarray(points["pos"]), points["row"], _classes(points), bold)
    is_surface, placement = found.role == Role.SURFACE, Placement.of(model, found.place, found.spread)

    def surface(rows: np.ndarray) -> np.ndarray:
        return _describe_surface(model, placement, found.place[rows], points["row"][rows], seed, feet, normals)

    layers = [np.flatnonzero(is_surface & (found.layer == layer)) for layer in np.unique(found.layer[is_surface])]
    layers = [cache_order(found.place, rows) for rows in layers]
    # Only a backbone knows its features, and a tile that is all wires must have room for them too.
    parts = [surface(rows) for rows in layers or [np.flatnonzero(found.role)[:FEWEST_POINTS]]]
    described = np.zeros(len(points), parts[0].dtype)
    described["place"] = found.place
    for rows, part in zip(layers, parts, strict=False):
        as_bytes(described)[rows] = as_bytes(part)
    if len(thin := np.flatnonzero(found.role == Role.THIN)):
        for name, values in _describe_thin(found.place[thin], found.chords[thin]).items():
            if name in (described.dtype.names or ()):
                described[name][thin] = values
    described["role"], described["layer"] = found.role, found.layer
    return described, found


def _classes(points: np.ndarray) -> np.ndarray | None:
    fields = points["fields"]
    if "classification" not in (fields.dtype.names or ()):
        return None
    classes = fields["classification"]
    return classes if classes.ndim == 1 and classes.dtype.kind in "iuf" else None


def _describe_surface(
    model: ReLPU, placement: Placement, pos: np.ndarray, row: np.ndarray, seed: int, feet: bool, normals: bool
) -> np.ndarray:
    place, cells = described = describe(model, placement.send(pos), placement.tensor(row), seed)
    places, columns = {"place": placement.fetch(place)}, {"area": cells.area.double(), "around": cells.around.double()}
    columns |= {FEATURE + name: values for name, values in cells.features.items()}
    if feet:
        foot, columns["axis"] = project_own(model, described)
        places["foot"] = placement.fetch(foot)
    elif normals and cells.normal is not None:
        columns["axis"] = cells.normal
    elif normals:
        columns["axis"] = ops.plane_normals(place, ops.knn(place, PLANE_NEIGHBORS).index)
    blank: dict[str, np.ndarray] = {
        "role": np.zeros(len(pos), np.uint8),
        "layer": np.zeros(len(pos)),
        "chords": np.zeros((len(pos), 2, 3), "f4"),
    }
    return pack(places | {name: values.cpu().numpy() for name, values in columns.items()} | blank)


def _describe_thin(pos: np.ndarray, chords: np.ndarray) -> dict[str, np.ndarray]:
    """A thin cell counts as a square that is as wide as those around it are long, so it is given its share."""
    index = ops.knn(torch.from_numpy(pos), THIN_NEIGHBORS).index
    length = np.linalg.norm(chords, axis=2).sum(1)
    usual = length[index.numpy()].mean(1)
    axis = ops.plane_normals(torch.from_numpy(pos), index).numpy()
    return {
        "area": length * usual,
        "around": usual**2,
        "chords": chords / usual[:, None, None],
        "foot": pos,
        "axis": axis,
    }


def chords_of(described: np.ndarray, max_gap: float | None) -> np.ndarray:
    """In the cloud's units, and without those that would cross a gap that is to stay open."""
    chords = described["chords"] * np.sqrt(described["around"])[:, None, None]
    return chords * (2 * np.linalg.norm(chords, axis=2, keepdims=True) <= (max_gap or np.inf))


def nearest_cell(described: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a cell; and for each point, the place among those of itself or else of the nearest."""
    rows = np.flatnonzero(described["role"] >= Role.THIN)
    if len(rows) == len(described):
        return rows, rows
    place = torch.from_numpy(described["place"].copy())
    return rows, ops.knn(place[rows], 1, query=place).index[:, 0].numpy()
