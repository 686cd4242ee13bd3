"""Training pairs from one mesh or one dense scan."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from relpu_pyg import ops
from relpu_pyg.geometry.sampling import poisson_sample, sample_surface

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Sampling:
    """How a surface becomes pairs of Poisson-disk clouds.

    Args:
        points: Points in an input. By default 2,048 for a whole shape and 256 for a patch.
        ratio: A target has this many times more.
        patches: 0 keeps each shape whole. Otherwise, the number of PU-Net's patches to cut from it.
        fraction: The share of the surface that a patch covers.
        seed: Seeds the samples.
    """

    points: int | None = None
    ratio: int = 4
    patches: int = 0
    fraction: float = 0.05
    seed: int = 0

    def __post_init__(self) -> None:
        if self.sizes[0] < 8 or self.ratio < 1 or self.patches < 0 or self.seed < 0 or not 0.001 <= self.fraction <= 1:
            raise ValueError(
                "points must be 8 or more, ratio 1 or more, patches and seed 0 or more, fraction 0.001 to 1"
            )

    @property
    def sizes(self) -> tuple[int, int]:
        points = (256 if self.patches else 2048) if self.points is None else self.points
        return points, points * self.ratio


def sample_pairs(pos: np.ndarray, faces: np.ndarray | None, sampling: Sampling, rng: np.random.Generator) -> list[Pair]:
    """Pairs from a mesh, or from a scan if `faces` is None, in the frame in which the shape fills the unit ball."""
    if faces is not None:
        used, faces = np.unique(faces, return_inverse=True)
        pos, faces = pos[used], faces.reshape(-1, 3)
    else:
        pos = np.unique(pos, axis=0)
    if not np.isfinite(pos).all():
        raise ValueError("some vertices are NaN or infinite")
    if faces is None and len(pos) < sampling.sizes[1]:
        raise ValueError(f"a target needs {sampling.sizes[1]} distinct points, and the scan has {len(pos)}")
    pos = pos - (pos.min(0) + pos.max(0)) / 2
    pos = (pos / (np.linalg.norm(pos, axis=1).max() or 1)).astype(np.float32)
    if not sampling.patches:
        if faces is None:
            return [_thin(pos, sampling, rng)]
        sparse, dense = (poisson_sample(pos, faces, count, rng) for count in sampling.sizes)
        return [(sparse, dense)]
    pool = math.ceil(5 * sampling.sizes[1] / sampling.fraction)
    if faces is not None:
        pos = sample_surface(pos, faces, pool, rng)[0]
    elif len(pos) > pool:
        pos = pos[ops.fps(torch.from_numpy(pos), pool).numpy()]
    size = max(sampling.sizes[1], round(sampling.fraction * len(pos)))
    return [_thin(pos[rows], sampling, rng) for rows in grow_patches(pos, sampling.patches, size, rng)]


def grow_patches(pos: np.ndarray, count: int, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """PU-Net's patches: the rows of the `size` points nearest to each of `count` random seeds, along the surface.

    Distance is the shortest path through each point's 10 nearest others in the dense sample `pos`. So a patch does not
    jump a gap of more than about two sample spacings, and a mesh need not be welded or manifold.
    """
    index, sq_distance = (value[:, 1:].numpy() for value in ops.knn(torch.from_numpy(pos), 11))
    length = np.sqrt(sq_distance.ravel(), dtype=float) + 1e-12
    graph = csr_array((length, index.ravel(), np.arange(0, index.size + 1, 10)), shape=(len(pos), len(pos)))
    graph = graph.maximum(graph.T)
    part = connected_components(graph)[1]
    seeds = np.flatnonzero(np.bincount(part)[part] >= size)
    if not len(seeds):
        raise ValueError("no connected part of the surface is as large as a patch")
    patches = []
    for seed in rng.choice(seeds, count):
        limit = length.mean() * math.sqrt(size) / 2
        while np.isfinite(distance := dijkstra(graph, indices=seed, limit=limit)).sum() < size:
            limit *= 2
        reached = np.flatnonzero(np.isfinite(distance))
        patches.append(reached[distance[reached].argsort()[:size]])
    return patches


def _thin(pos: np.ndarray, sampling: Sampling, rng: np.random.Generator) -> Pair:
    points = torch.from_numpy(rng.permutation(pos))
    sparse, dense = (points[ops.poisson_disk(points, count)].numpy() for count in sampling.sizes)
    return sparse, dense
