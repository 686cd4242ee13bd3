"""A mesh prepared for scoring."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from relpu_pyg.geometry.bvh import BoxTree
from relpu_pyg.geometry.geodesic import Geodesics
from relpu_pyg.geometry.points import as_points
from relpu_pyg.geometry.sampling import face_normals, sample_surface


class Projection(NamedTuple):
    """The nearest surface point of each of N points."""

    distance: np.ndarray  # [N], not squared
    face: np.ndarray  # [N], rows of `Surface.faces`
    weights: np.ndarray  # [N, 3], barycentric


class Surface:
    """A triangle mesh with its search structures. Build it once and score any number of predictions against it.

    Vertices at the same position are welded, so that paths cross seams, and a repeated face counts once.
    """

    def __init__(self, vertices: ArrayLike, faces: ArrayLike) -> None:
        vertices, faces = as_points(vertices, "the mesh"), np.asarray(faces)
        if faces.ndim != 2 or faces.shape[1] != 3 or faces.dtype.kind not in "iu" or not len(faces):
            raise ValueError(
                f"the mesh's faces must be integers of shape [F, 3], not {faces.dtype} {list(faces.shape)}"
            )
        if faces.min() < 0 or faces.max() >= len(vertices):
            raise ValueError(f"a face refers to a vertex outside the mesh's {len(vertices)}")
        self.vertices, welded = _unique_rows(vertices)
        faces, _ = _unique_rows(np.sort(welded[faces], axis=1))
        self.faces = faces[np.diff(faces).all(1)]
        triangles = self.vertices[self.faces]
        _, self._areas = face_normals(self.vertices, self.faces)
        self.area = float(self._areas.sum())
        if not self.area:
            raise ValueError("the mesh has no area")
        self._tree = BoxTree(triangles)

    @cached_property
    def geodesics(self) -> Geodesics:
        return Geodesics(self.vertices, self.faces)

    def project(self, pos: ArrayLike) -> Projection:
        """The exact nearest point on any triangle, for each of `pos [N, 3]`."""
        return Projection(*self._tree.closest(as_points(pos)))

    def locate(self, face: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Positions `[N, 3]` of points given by face and barycentric weights."""
        return np.einsum("nk,nkd->nd", weights, self.vertices[self.faces[face]])

    def random_faces(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Faces drawn in proportion to their area."""
        return rng.choice(len(self.faces), count, p=self._areas / self.area)

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """Independent uniform points `[count, 3]`."""
        return sample_surface(self.vertices, self.faces, count, np.random.default_rng(seed))[0]


def _unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(rows, axis=0, return_inverse=True)`, several times faster."""
    order = np.lexsort(rows.T[::-1])
    new = np.r_[True, np.diff(rows[order], axis=0).any(1)]
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = new.cumsum() - 1
    return rows[order[new]], inverse
