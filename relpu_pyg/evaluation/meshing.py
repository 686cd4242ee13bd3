"""A mesh from a cloud, by ball pivoting (Bernardini et al. 1999) on Open3D."""

from collections import defaultdict
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, csgraph

from relpu_pyg import io
from relpu_pyg._atomic import atomic_path
from relpu_pyg._rows import distinct_rows
from relpu_pyg.evaluation.files import PathLike, check_output
from relpu_pyg.evaluation.points import as_points, nearest, plane_normals
from relpu_pyg.io import ply

MESH_FORMATS = (".ply", ".obj", ".off", ".stl")
NEIGHBORS = 12
RADII = (1.2, 1.8, 3.0)  # times the spacing; a smaller first ball leaves more holes, a larger one more unused points
MAX_POINTS = 5_000_000


class Reconstruction(NamedTuple):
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
    cloud.normals = o3d.utility.Vector3dVector(_oriented_normals(local, index))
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
    return len(a) - size + int(_components(a, b, size).max()) + 1, len(a)


def write_mesh(path: PathLike, vertices: np.ndarray, faces: np.ndarray, color: np.ndarray | None = None) -> None:
    """Write a mesh without losing survey coordinates' precision. PLY and OBJ keep `color [V, 3]`, from 0 to 1."""
    import trimesh

    check_output(Path(path), (), MESH_FORMATS)
    vertices = np.asarray(vertices, np.float64)
    suffix = Path(path).suffix.lower()
    if suffix == ".stl":
        edge = np.median(np.linalg.norm(vertices[faces[:, 0]] - vertices[faces[:, 1]], axis=1))
        if np.abs(vertices.astype(np.float32) - vertices).max() > 0.01 * edge:
            raise ValueError(f"{path}: STL's single precision would distort coordinates this large; write .ply or .obj")
    with io.writing(path), atomic_path(path) as scratch:
        if suffix == ".ply":  # trimesh would write single precision, and Open3D reports no failed write.
            ply.write_mesh(scratch, io.Cloud(vertices, {} if color is None else {"color": color}), faces)
        else:
            digits = {} if suffix == ".stl" else {"digits": max(3, 9 - int(np.log10(np.ptp(vertices, axis=0).max())))}
            trimesh.Trimesh(vertices, faces, vertex_colors=color, process=False).export(scratch, **digits)


def _open3d() -> ModuleType:
    try:
        import open3d
    except ImportError as error:
        raise ImportError(
            f"meshing needs Open3D ({error}): install the `mesh` extra or `pip install open3d`, "
            "and on Debian or Ubuntu the packages libegl1 libgl1 libusb-1.0-0"
        ) from error
    return open3d


def _oriented_normals(pos: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Normals whose signs agree along a spanning tree (Hoppe et al. 1992), and face outwards or, on flat parts, up.

    Open3D's own orientation needs a tetrahedralisation, which is slow and fails on a plane.
    """
    n, normals = len(pos), plane_normals(pos[index])
    a, b = np.repeat(np.arange(n), index.shape[1] - 1), index[:, 1:].ravel()
    step, here, there = pos[b] - pos[a], normals[a], normals[b]
    step /= np.linalg.norm(step, axis=1, keepdims=True)
    # An edge that leaves the tangent plane probably joins the two sides of a thin part.
    cost = 1.001 - abs(np.vecdot(here, there)) + abs(np.vecdot(step, here)) + abs(np.vecdot(step, there))
    graph = coo_array((cost, (a.astype(np.int32), b.astype(np.int32))), (n, n))  # Older SciPy takes no other index.
    a, b = csgraph.minimum_spanning_tree(graph.tocsr()).nonzero()
    step = pos[b] - pos[a]
    mirrored = normals[a] - 2 * step * (np.vecdot(step, normals[a]) / np.vecdot(step, step))[:, None]
    flip = n * (np.vecdot(mirrored, normals[b]) < 0)
    # Node i + n is point i with its normal reversed. Each tree falls into two components: its two orientations.
    label = _components(np.r_[a, a + n], np.r_[b + flip, b + n - flip], 2 * n).reshape(2, n)
    normals[label[0] > label[1]] *= -1
    part = np.unique(label.min(0), return_inverse=True)[1]
    size = np.bincount(part)
    offset = pos - np.stack([np.bincount(part, axis) / size for axis in pos.T], 1)[part]
    # Seen from a point below the centre. That is outwards on a closed surface, from any point, and up on terrain.
    offset[:, 2] += np.sqrt(np.bincount(part, np.vecdot(offset, offset)) / size)[part]
    return np.where(np.bincount(part, np.vecdot(normals, offset))[part, None] < 0, -normals, normals)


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


def _components(a: np.ndarray, b: np.ndarray, size: int) -> np.ndarray:
    return csgraph.connected_components(coo_array((np.ones(len(a)), (a, b)), (size, size)).tocsr(), directed=False)[1]
