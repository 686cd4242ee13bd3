"""Ball pivoting (Bernardini et al., 1999), on Open3D."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from relpu_pyg.geometry._open3d import open3d, point_cloud
from relpu_pyg.geometry.topology import open_edges

RADII = (1.2, 1.8, 3.0)  # times the spacing; a smaller first ball leaves more holes, a larger one more unused points
#: A cube of one spacing holds about one point of a surface. With more than this it is thinned, as the time grows with
#: about the cube of the number of points in a ball.
CROWDED = 6


def pivot(pos: np.ndarray, normal: np.ndarray, radii: Sequence[float]) -> np.ndarray:
    """Faces on the points `pos`, which like the ascending `radii` are in spacings: Open3D's tolerances are absolute."""
    rows = _uncrowded(pos / min(1, radii[0] / RADII[0]))
    o3d, cloud = open3d(), point_cloud(pos[rows], normal[rows])
    mesh = o3d.geometry.TriangleMesh.create_from_point_cloud_ball_pivoting(cloud, o3d.utility.DoubleVector(radii))
    if not len(mesh.triangles):
        raise ValueError("ball pivoting found no triangle: the points lie on no surface, or the radii are too small")
    return _close_triangles(rows[np.asarray(mesh.triangles)])


def _uncrowded(pos: np.ndarray) -> np.ndarray:
    """All rows, but in a crowded cube only one from each eighth of it."""
    _, cube, crowd = np.unique(np.floor(pos), axis=0, return_inverse=True, return_counts=True)
    is_crowded = crowd[cube.ravel()] > CROWDED
    _, first = np.unique(np.floor(2 * pos[is_crowded]), axis=0, return_index=True)
    return np.union1d(np.flatnonzero(~is_crowded), np.flatnonzero(is_crowded)[first])


def _close_triangles(faces: np.ndarray) -> np.ndarray:
    """Fill the holes of three edges, which Open3D leaves where two fronts meet."""
    edges, linked, added = open_edges(faces).T.tolist(), defaultdict(set), []
    for a, b, _ in edges:
        linked[a].add(b)
        linked[b].add(a)
    for a, b, opposite in edges:
        if b in linked[a] and (third := linked[a] & linked[b] - {opposite}):
            added.append(face := (b, a, min(third)))
            for corner in face:
                linked[corner].difference_update(face)
    return np.concatenate([faces, np.array(added, np.int64).reshape(-1, 3)])
