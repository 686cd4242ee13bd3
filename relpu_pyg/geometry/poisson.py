"""Screened Poisson reconstruction (Kazhdan and Hoppe, 2013) on Open3D, cut back to the data."""

import math

import numpy as np

from relpu_pyg.geometry._open3d import open3d, point_cloud
from relpu_pyg.geometry.normals import components
from relpu_pyg.geometry.points import nearest
from relpu_pyg.geometry.topology import edges, open_edges, unpinched

#: The finest voxel, in spacings.
VOXEL = 1.0
#: The solver's cube is at least this many times the cloud's size, and has this range of levels.
MARGIN, MIN_DEPTH, MAX_DEPTH = 1.1, 5, 14
#: A vertex within this many local spacings of a point is on the data.
ON_DATA = 0.9
#: A part that is not, and reaches further than this, is the solver's own invention. A smaller one mends a hole.
INVENTED = 3.0
#: A part that reaches no further than this may be a blister, and is pressed to this height over the points' planes.
BLISTER, PRESSED = 6.0, 0.2
#: A closed surface of which less than this share is invented stays closed.
NEARLY_CLOSED = 0.01
#: A separate piece of fewer faces is a bubble about a few wrong normals.
CRUMB = 40
#: Vertices closer than this many spacings become one, as they would in a file of single precision.
WELD = 2e-3


def screened_poisson(pos: np.ndarray, normal: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces, for points in units of their usual spacing. `spacing [N]` is the local one."""
    voxels = np.ptp(pos, axis=0).max() / VOXEL
    depth = min(max(math.ceil(math.log2(MARGIN * voxels)), MIN_DEPTH), MAX_DEPTH)
    scale = min(max(MARGIN, 2**depth / voxels), 2 * MARGIN)
    o3d = open3d()
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        # With more threads the result varies, and the solver at times ends the process.
        mesh, _ = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson(
            point_cloud(pos, normal), depth, scale=scale, n_threads=1
        )
    vertices, faces = np.array(mesh.vertices), np.array(mesh.triangles, np.int64)
    if len(faces):
        vertices = _deflated(vertices, faces, pos, normal, spacing)
        faces = _trimmed(vertices, _welded(vertices, faces), pos, spacing)
    if not len(faces):
        raise ValueError("no surface was found: the points lie on none, or their normals do not agree")
    vertices, faces = unpinched(vertices, _without_crumbs(faces))
    used, faces = np.unique(faces, return_inverse=True)
    return vertices[used], faces.reshape(-1, 3)


def _welded(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    start, end, _ = edges(faces)
    short = np.linalg.norm(vertices[start] - vertices[end], axis=1) < WELD
    _, first, group = np.unique(components(start[short], end[short], len(vertices)), True, True)
    faces = first[group][faces]
    return faces[(faces != np.roll(faces, 1, 1)).all(1)]


def _parts(faces: np.ndarray, is_off: np.ndarray) -> np.ndarray:
    """For each vertex that `is_off` the data, its connected part of those."""
    start, end, _ = edges(faces)
    joined = is_off[start] & is_off[end]
    return components(start[joined], end[joined], len(is_off))


def _deflated(
    vertices: np.ndarray, faces: np.ndarray, pos: np.ndarray, normal: np.ndarray, spacing: np.ndarray
) -> np.ndarray:
    """Where an acute edge or a fin is thinner than the spacing, points show one side. A blister is the other."""
    distance, row = nearest(pos, vertices)
    distance /= spacing[row]
    part = _parts(faces, distance > ON_DATA)
    is_blister = (distance > ON_DATA) & ~np.isin(part, part[distance > BLISTER])
    height = np.vecdot(vertices - pos[row], normal[row])
    excess = height - height.clip(-PRESSED * spacing[row], PRESSED * spacing[row])
    return vertices - (is_blister * excess)[:, None] * normal[row]


def _trimmed(vertices: np.ndarray, faces: np.ndarray, pos: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    distance, row = nearest(pos, vertices)
    distance /= spacing[row]
    is_off = distance > ON_DATA
    part = _parts(faces, is_off)
    is_invented = distance > INVENTED
    rim = open_edges(faces)[0]  # Where the surface leaves the solver's cube.
    is_invented[rim] = True
    is_cut = (is_off & np.isin(part, part[is_invented]))[faces].any(1)
    area = np.linalg.norm(np.cross(*(vertices[faces.T[1:]] - vertices[faces[:, 0]])), axis=1)
    return faces if not len(rim) and area[is_cut].sum() < NEARLY_CLOSED * area.sum() else faces[~is_cut]


def _without_crumbs(faces: np.ndarray) -> np.ndarray:
    start, end, _ = edges(faces)
    body = components(start, end, faces.max() + 1)[faces[:, 0]]
    sizes = np.bincount(body)
    return faces[sizes[body] >= min(CRUMB, sizes.max())]
