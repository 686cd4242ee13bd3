"""A mesh from a cloud, by ball pivoting (Bernardini et al. 1999) on Open3D."""

from collections import defaultdict
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from relpu_pyg.geometry.normals import components, inner_point, orient, plane_normals
from relpu_pyg.geometry.points import as_points, distinct_rows, nearest

NEIGHBORS = 12
RADII = (1.2, 1.8, 3.0)  # times the spacing; a smaller first ball leaves more holes, a larger one more unused points
MAX_POINTS = 5_000_000


class Reconstruction(NamedTuple):
    """A mesh from `reconstruct`, with the counts that tell how complete it is."""

    vertices: np.ndarray  # [V, 3], the distinct points of the cloud
    faces: np.ndarray  # [F, 3]
    rows: np.ndarray  # [V], each vertex's row in the cloud
    radii: tuple[float, ...]
    holes: int  # loops of open edges; the rim of an open surface is one
    open_edges: int
    unused: int  # vertices in no face


def reconstruct(pos: ArrayLike, radii: tuple[float, ...] | None = None) -> Reconstruction:
    """Triangulate `pos [N, 3]`. The ball `radii`, in the cloud's units, default to multiples of its spacing."""
    pos = as_points(pos)
    if len(pos) > MAX_POINTS:
        raise ValueError(f"ball pivoting takes up to {MAX_POINTS:,} points, not {len(pos):,}; crop or thin the cloud")
    rows = distinct_rows(pos)
    if len(rows) <= NEIGHBORS:
        raise ValueError(f"a mesh needs more than {NEIGHBORS} distinct points, not {len(rows)}")
    vertices = pos[rows]
    distance, index = nearest(vertices, vertices, NEIGHBORS + 1)
    # The nearest point alone says little on an uneven sample; six make a ring.
    spacing = float(np.median(distance[:, 1:7].mean(1)))
    radii = tuple(sorted(radii or (spacing * factor for factor in RADII)))
    if not all(0 < radius <= 20 * spacing for radius in radii):
        raise ValueError(f"a radius must be positive and at most 20 times the point spacing, which is {spacing:.3g}")

    o3d = _open3d()
    local = (vertices - vertices.mean(0)) / spacing  # Open3D's tolerances are absolute
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(local))
    # Open3D's own orientation needs a tetrahedralisation, which is slow and fails on a plane.
    normals = orient(local, plane_normals(local[index]), index[:, 1:], inner_point(local))
    cloud.normals = o3d.utility.Vector3dVector(normals)
    balls = o3d.utility.DoubleVector([radius / spacing for radius in radii])
    faces = np.array(o3d.geometry.TriangleMesh.create_from_point_cloud_ball_pivoting(cloud, balls).triangles, np.int64)
    if not len(faces):
        raise ValueError("ball pivoting found no triangle: the points lie on no surface, or the radii are too small")
    faces = _close_triangles(faces)
    return Reconstruction(vertices, faces, rows, radii, *count_holes(faces), len(rows) - len(np.unique(faces)))


def count_holes(faces: np.ndarray) -> tuple[int, int]:
    """The number of independent loops of open edges, and the number of such edges. An open edge has one face."""
    a, b, _ = _open_edges(faces)
    size = int(faces.max()) + 1
    return len(a) - size + int(components(a, b, size).max()) + 1, len(a)


def _open3d() -> ModuleType:
    try:
        import open3d
    except ImportError as error:
        raise ImportError(
            f"meshing needs Open3D ({error}): install the `mesh` extra or `pip install open3d`, "
            "and on Debian or Ubuntu the packages libegl1 libgl1 libusb-1.0-0"
        ) from error
    return open3d


def _open_edges(faces: np.ndarray) -> np.ndarray:
    """The start, the end and the opposite corner `[3, E]` of each edge that has one face."""
    corners = np.stack([np.roll(faces, -i, 1).ravel() for i in range(3)]).astype(np.int64)
    edge = corners[:2].min(0) * (int(faces.max()) + 1) + corners[:2].max(0)
    _, first, uses = np.unique(edge, return_index=True, return_counts=True)
    return corners[:, first[uses == 1]]


def _close_triangles(faces: np.ndarray) -> np.ndarray:
    """Fill the holes of three edges, which Open3D leaves where two fronts meet."""
    edges, linked, added = _open_edges(faces).T.tolist(), defaultdict(set), []
    for a, b, _ in edges:
        linked[a].add(b)
        linked[b].add(a)
    for a, b, opposite in edges:
        if b in linked[a] and (third := linked[a] & linked[b] - {opposite}):
            added.append(face := (b, a, min(third)))
            for corner in face:
                linked[corner].difference_update(face)
    return np.concatenate([faces, np.array(added, np.int64).reshape(-1, 3)])
