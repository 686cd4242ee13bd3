"""Points on triangle meshes, given as NumPy `vertices [V, 3]` and `faces [F, 3]`."""

import numpy as np

#: In a simulated scan, the true surface's samples for each input point. Each stands for unit area.
SAMPLES_PER_POINT = 12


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
    import torch  # The metrics use this module too, and do without torch.

    from relpu_pyg import ops

    pos, _ = sample_surface(vertices, faces, 5 * count, rng)
    area = float(face_normals(vertices, faces)[1].sum())
    return pos[ops.poisson_disk(torch.from_numpy(pos), count, area).numpy()]
