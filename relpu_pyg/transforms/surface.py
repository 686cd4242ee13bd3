"""Points on triangle meshes, given as NumPy `vertices [V, 3]` and `faces [F, 3]`."""

import numpy as np
import torch

from relpu_pyg import ops


def face_normals(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each face's unit normal and area."""
    a, b, c = (vertices.take(faces[:, corner], 0) for corner in range(3))
    cross = np.cross(b - a, c - a)
    length = np.sqrt(np.einsum("ij,ij->i", cross, cross))
    return cross / np.maximum(length, np.finfo(length.dtype).tiny)[:, None], length / 2


def sample_surface(
    vertices: np.ndarray, faces: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`count` independent, uniform points of the surface, and their faces' normals."""
    normal, area = face_normals(vertices, faces)
    if not area.sum() > 0:
        raise ValueError("the mesh has no surface area")
    face = np.repeat(np.arange(len(faces)), rng.multinomial(count, area / area.sum(dtype=float) * (1 - 1e-7)))
    rng.shuffle(face)
    a, b, c = (vertices.take(faces[:, corner].take(face), 0) for corner in range(3))
    u, v = rng.random((2, count, 1), dtype=np.float32)
    return a + np.sqrt(u) * (b - a + v * (c - b)), normal.take(face, 0)


def poisson_sample(vertices: np.ndarray, faces: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` Poisson-disk points of the surface, by elimination from five times as many."""
    pos, _ = sample_surface(vertices, faces, 5 * count, rng)
    area = float(face_normals(vertices, faces)[1].sum())
    return pos[ops.poisson_disk(torch.from_numpy(pos), count, area).numpy()]


def crossings(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For intervals from `low` to `high`, every pair of an interval's number and an integer inside it."""
    first = np.ceil(low)
    counts = (np.ceil(high) - first).astype(np.int64)
    owner = np.repeat(np.arange(len(low)), counts)
    return owner, first[owner] + np.arange(len(owner)) - (counts.cumsum() - counts)[owner]


def slice_mesh(vertices: np.ndarray, faces: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The line segments along which `level [V]` is an integer: their two ends, and their faces."""
    faces = np.take_along_axis(faces, level[faces].argsort(1), 1)
    face, value = crossings(level[faces[:, 0]], level[faces[:, 2]])
    low, middle, high = faces[face].T

    def cut(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return vertices[a] + ((value - level[a]) / (level[b] - level[a]))[:, None] * (vertices[b] - vertices[a])

    below = value < level[middle]
    return cut(low, high), cut(np.where(below, low, middle), np.where(below, middle, high)), face
