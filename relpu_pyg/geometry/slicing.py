"""Plane sections of triangle meshes."""

import numpy as np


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
