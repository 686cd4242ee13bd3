"""Sparse inputs cut from a dense scan, whose other points stand in for the true surface."""

import math

import numpy as np
import torch
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.datasets.sensor import MIN_POINTS, POOL_PER_POINT, SPACING, SPARE_PER_POINT, Sensor
from relpu_pyg.geometry.sampling import SAMPLES_PER_POINT

#: How many of a dense scan's points there are, at the least and at the most, for each point of an input.
THINNING = (6, 48)
#: A small scan is thinned less, so that an input keeps about this many points.
WANTED_POINTS = 128
#: The share of the inputs that are thinned evenly, and not at random. It is about that of the simulated scans.
EVEN_SHARE = 0.6
#: The neighbours from which a target point's normal and area are estimated.
NEIGHBORS = 12
#: A point with this many times the median area is a stray, and no part of the surface.
STRAY_AREA = 16


def thin_scan(scan: np.ndarray, thinning: tuple[int, int], sensor: Sensor, rng: np.random.Generator) -> Data | None:
    """A ball of `scan [N, 3]` as `simulate_scan` would give it, and in its scale; None if too few points are usable.

    The input is thinned evenly or at random. The target is drawn from the other points, so that the scan's own noise is
    not there to be copied, and by the area that each stands for, so that it is uniform where the scan is not.
    """
    gentlest = max(len(scan) / WANTED_POINTS, thinning[0])
    factor = min(np.exp(rng.uniform(*np.log(thinning))), gentlest)
    crop = _random_ball(scan, min(round(sensor.points * factor), len(scan)), rng)
    count = int(len(crop) / factor)
    if count < MIN_POINTS:
        return None
    pool = rng.permutation(crop)[: count * POOL_PER_POINT]
    points = torch.from_numpy(pool / np.abs(crop).max()).float()
    if rng.random() < EVEN_SHARE:
        rows = ops.poisson_disk(points[: SPARE_PER_POINT * count], count).numpy()
    else:
        rows = np.arange(count)
    pos, rest = points[rows], points[np.delete(np.arange(len(points)), rows)]

    index, sq_distance = ops.knn(rest, NEIGHBORS + 1)
    normal = ops.plane_normals(rest, index)
    area = math.pi * sq_distance[:, -1].double().numpy() / NEIGHBORS
    area[area > STRAY_AREA * np.median(area)] = 0
    target = rng.choice(len(rest), count * SAMPLES_PER_POINT, p=area / area.sum())

    scale = math.sqrt(len(target) / area.sum())
    noise = rng.normal(size=(count, 3)) * rng.uniform(*sensor.noise) * SPACING
    pos = pos * scale
    if rng.random() < sensor.noisy:
        pos += torch.from_numpy(noise).float()
    return Data(pos=pos, target=rest[target] * scale, target_normal=normal[target])


def _random_ball(scan: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The distinct ones of the `size` points nearest to a random point, as offsets from it."""
    offset = scan - scan[rng.integers(len(scan))]
    nearest = np.einsum("ij,ij->i", offset, offset).argpartition(size - 1)[:size]
    return np.unique(offset[nearest], axis=0)
