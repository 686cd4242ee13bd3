"""A mesh from a cloud."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from relpu_pyg.geometry import topology
from relpu_pyg.geometry.normals import sharp_normals
from relpu_pyg.geometry.pivoting import RADII, pivot
from relpu_pyg.geometry.points import as_points, distinct_rows, nearest
from relpu_pyg.geometry.poisson import screened_poisson
from relpu_pyg.geometry.sides import orient

NEIGHBORS = 12
MAX_POINTS = 5_000_000
MAX_RADIUS = 20  # spacings
#: Given normals have a side if this share of neighbours agree on it. Those of plane fits often have none.
ONE_SIDED = 0.9
#: A point that is this many local spacings from every vertex is not in the mesh.
UNUSED = 2


class Reconstruction(NamedTuple):
    """A mesh from `reconstruct`, with the counts that tell how complete it is."""

    vertices: np.ndarray  # [V, 3]; for balls, the distinct points of the cloud
    faces: np.ndarray  # [F, 3]
    rows: np.ndarray  # [V], the row of the cloud's point that is at, or nearest to, each vertex
    radii: tuple[float, ...]  # of the balls, if any
    holes: int  # loops of open edges; the rim of an open surface is one
    open_edges: int
    unused: int  # points that the mesh leaves out

    @property
    def watertight(self) -> bool:
        return topology.is_watertight(self.faces)

    @property
    def volume(self) -> float | None:
        """What it encloses, if it is watertight."""
        return abs(topology.signed_volume(self.vertices, self.faces)) if self.watertight else None


def reconstruct(
    pos: ArrayLike,
    radii: Sequence[float] | None = None,
    *,
    method: Literal["poisson", "ball"] | None = None,
    normals: ArrayLike | None = None,
) -> Reconstruction:
    """A mesh of `pos [N, 3]`: watertight for a closed shape, and otherwise ending at the data.

    Args:
        pos: The points.
        radii: Those of the balls, in the cloud's units. By default they are multiples of its spacing.
        method: `poisson`, or `ball` pivoting, whose vertices are the points. The default is `ball` only with `radii`.
        normals: `[N, 3]`. Without them, and where they are zero, planes are fitted.
    """
    method = method or ("poisson" if radii is None else "ball")
    if method not in ("poisson", "ball") or (method == "poisson" and radii is not None):
        raise ValueError(
            f"the method must be {'poisson or ball' if radii is None else 'ball, with radii'}, not {method!r}"
        )
    pos = as_points(pos)
    if len(pos) > MAX_POINTS:
        raise ValueError(f"a mesh takes up to {MAX_POINTS:,} points, not {len(pos):,}; crop or thin the cloud")
    if normals is not None and np.shape(normals) != pos.shape:
        raise ValueError(f"the normals must have the points' shape, {list(pos.shape)}, not {list(np.shape(normals))}")
    rows = distinct_rows(pos)
    if len(rows) <= NEIGHBORS:
        raise ValueError(f"a mesh needs more than {NEIGHBORS} distinct points, not {len(rows)}")
    points = pos[rows]
    distance, index = nearest(points, points, NEIGHBORS + 1)
    ring = distance[:, 1:7].mean(1)  # The nearest point alone says little on an uneven sample; six make a ring.
    spacing, center = float(np.median(ring)), points.mean(0)
    local = (points - center) / spacing
    normal = _normals(local, index, None if normals is None else np.asarray(normals, float)[rows])

    if method == "ball":
        radii = tuple(sorted(radii or (spacing * factor for factor in RADII)))
        if not all(0 < radius <= MAX_RADIUS * spacing for radius in radii):
            raise ValueError(
                f"a radius must be positive and at most {MAX_RADIUS} times the point spacing, which is {spacing:.3g}"
            )
        faces = pivot(local, normal, [radius / spacing for radius in radii])
        return Reconstruction(
            points, faces, rows, radii, *topology.count_holes(faces), len(rows) - len(np.unique(faces))
        )

    # A stray's own ring is huge, and would keep a sheet that the solver has drawn out to it.
    around = np.median(ring[index], axis=1) / spacing
    vertices, faces = screened_poisson(local, normal, around)
    if topology.is_watertight(faces) and topology.signed_volume(vertices, faces) < 0:
        faces = faces[:, ::-1].copy()
    unused = int((nearest(vertices, local)[0] > UNUSED * around.clip(1)).sum())
    sources = rows[nearest(local, vertices)[1]]
    return Reconstruction(vertices * spacing + center, faces, sources, (), *topology.count_holes(faces), unused)


def _normals(pos: np.ndarray, index: np.ndarray, given: np.ndarray | None) -> np.ndarray:
    """Open3D's own orientation needs a tetrahedralisation, which is slow and fails on a plane."""
    normal = np.zeros_like(pos) if given is None else np.nan_to_num(given, posinf=0, neginf=0)
    length = np.linalg.norm(normal, axis=1)
    missing = length == 0
    normal[~missing] /= length[~missing, None]
    if missing.any():
        normal[missing] = sharp_normals(pos, index)[missing]
    elif np.mean(np.vecdot(normal, normal[index[:, 1]]) > 0) > ONE_SIDED:
        return normal
    return orient(pos, normal, index[:, 1:])
