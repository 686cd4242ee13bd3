"""The kinds of test input, from a mesh in the unit ball."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from relpu_pyg import ops
from relpu_pyg.geometry.sampling import face_normals, poisson_sample, sample_surface
from relpu_pyg.geometry.slicing import slice_mesh

#: From vertices, faces and a generator to points.
Sampler = Callable[..., np.ndarray]
#: Scan lines are this many times further apart than the points along them.
LINE_GAP = 8
#: Points on lines are thinned from this many times as many, which spaces them evenly across faces.
LINE_OVERSAMPLING = 8


def poisson(
    vertices: np.ndarray, faces: np.ndarray, rng: np.random.Generator, count: int, noise: float = 0
) -> np.ndarray:
    """Poisson-disk points, with Gaussian `noise` on each coordinate."""
    return poisson_sample(vertices, faces, count, rng) + rng.normal(0, noise, (count, 3))


def random(vertices: np.ndarray, faces: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    return sample_surface(vertices, faces, count, rng)[0]


def lines(vertices: np.ndarray, faces: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """Even points on the mesh's sections by parallel planes of a random direction."""
    direction = rng.normal(size=3)
    direction /= np.linalg.norm(direction)
    normal, area = face_normals(vertices, faces)
    # Planes a gap apart cut a length of `crossed / gap`, which is to be `count` steps of `gap / LINE_GAP`.
    crossed = area @ np.linalg.norm(np.cross(normal, direction), axis=1)
    gap = np.sqrt(LINE_GAP * crossed / count)
    start, end, _ = slice_mesh(vertices, faces, vertices @ direction / gap + rng.random())
    length = np.linalg.norm(end - start, axis=1)
    piece = rng.choice(len(length), LINE_OVERSAMPLING * count, p=length / length.sum())
    pool = start[piece] + rng.random((len(piece), 1)) * (end - start)[piece]
    return pool[ops.fps(torch.from_numpy(pool), count).numpy()]


#: The folders of a test set.
FOLDERS: dict[str, Sampler] = {
    "gt_2048": partial(poisson, count=2048),
    "gt_8192": partial(poisson, count=8192),
    "poisson_512": partial(poisson, count=512),
    "poisson_2048": partial(poisson, count=2048),
    "random_2048": partial(random, count=2048),
    "noise1_2048": partial(poisson, count=2048, noise=0.01),
    "noise2_2048": partial(poisson, count=2048, noise=0.02),
    "noise2_10000": partial(poisson, count=10_000, noise=0.02),
    "lines_2048": partial(lines, count=2048),
}
