"""Evenness within geodesic disks: PU-GAN's uniformity (Li et al. 2019) and PU-Net's NUC (Yu et al. 2018)."""

import math

import numpy as np

from relpu_pyg._jit import kernel
from relpu_pyg.geometry.points import nearest_other
from relpu_pyg.geometry.surface import Projection, Surface

PERCENTS = (0.2, 0.4, 0.6, 0.8, 1.0, 1.2)  # a disk's share of the mesh's area; uniformity leaves out the first
DISKS = 1000
FEWEST_MEMBERS = 5


def disk_centers(surface: Surface, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Faces and barycentric weights, drawn as PU-GAN draws them: leaning towards the middle of a face."""
    rng = np.random.default_rng(seed)
    face, weights = surface.random_faces(DISKS, rng), rng.uniform(0.01, 1, (DISKS, 3))
    return face, weights / weights.sum(1, keepdims=True)


def disk_scores(surface: Surface, projection: Projection, seed: int = 0) -> dict[str, float]:
    """`uniformity_P` (mesh units), `nuc_P` and `density_P` for each percentage P.

    `density_P` is the mean, and `nuc_P` the standard deviation, of a disk's count over its expected count.
    Uniformity is NaN where no disk holds five points. The disks depend only on the mesh and `seed`.
    """
    seed_face, seed_weights = disk_centers(surface, seed)
    _, face, weights = projection
    pos = surface.locate(face, weights)
    _, neighbor = nearest_other(pos)
    shares = np.array(PERCENTS) / 100
    radii, expected = np.sqrt(shares * surface.area / np.pi), shares * len(pos)

    counts, clutter = np.zeros((2, DISKS, len(PERCENTS)))
    for i, distance in enumerate(surface.geodesics.distances(seed_face, seed_weights, face, weights, radii[-1])):
        _measure(pos, neighbor, distance, np.flatnonzero(distance <= radii[-1]), radii, counts[i], clutter[i])

    terms, kept = (counts - expected) ** 2 / expected * clutter, counts >= FEWEST_MEMBERS
    with np.errstate(invalid="ignore"):
        uniformity = (terms * kept).sum(0) / kept.sum(0)
    density = counts / expected
    columns = {"uniformity": uniformity, "nuc": density.std(0), "density": density.mean(0)}
    scores = {f"{key}_{p}": float(column[j]) for key, column in columns.items() for j, p in enumerate(PERCENTS)}
    del scores[f"uniformity_{PERCENTS[0]}"]
    return scores


@kernel()
def _sq_distance(pos: np.ndarray, i: int, j: int) -> float:
    return (pos[i, 0] - pos[j, 0]) ** 2 + (pos[i, 1] - pos[j, 1]) ** 2 + (pos[i, 2] - pos[j, 2]) ** 2


@kernel(nogil=True)
def _measure(
    pos: np.ndarray,
    neighbor: np.ndarray,
    distance: np.ndarray,
    near: np.ndarray,
    radii: np.ndarray,
    counts: np.ndarray,
    clutter: np.ndarray,
) -> None:
    """Count one seed's disks, and compare each member's gap to the nearest other member with a hexagonal lattice's."""
    for k in range(len(radii)):
        for i in near:
            counts[k] += distance[i] <= radii[k]
        if counts[k] < FEWEST_MEMBERS:
            continue
        ideal = math.sqrt(2 * math.pi * radii[k] ** 2 / (1.732 * counts[k]))
        for i in near:
            if distance[i] > radii[k]:
                continue
            gap = _sq_distance(pos, i, neighbor[i])
            if distance[neighbor[i]] > radii[k]:  # only at the rim, where the nearest point of all lies outside
                gap = np.inf
                for j in near:
                    if j != i and distance[j] <= radii[k]:
                        gap = min(gap, _sq_distance(pos, i, j))
            clutter[k] += (math.sqrt(gap) - ideal) ** 2 / (ideal * counts[k])
