"""Sparse inputs cut from a dense scan, whose other points stand in for the true surface."""

import math

import numpy as np
import torch
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.datasets.sensor import Sensor
from relpu_pyg.geometry.sampling import SAMPLES_PER_POINT

#: How many of a dense scan's points there are, at the least and at the most, for each point of an input.
THINNING = (6, 48)
_K = 12


def thin_scan(scan: np.ndarray, thinning: tuple[int, int], sensor: Sensor, rng: np.random.Generator) -> Data | None:
    """A ball of `scan [N, 3]` as `simulate_scan` would give it, and in its scale; None if too few points are usable.

    The input is thinned evenly or at random. The target is drawn from the other points, so that the scan's own noise is
    not there to be copied, and by the area that each stands for, so that it is uniform where the scan is not.
    """
    factor = min(np.exp(rng.uniform(*np.log(thinning))), max(len(scan) / 128, thinning[0]))
    offset = scan - scan[rng.integers(len(scan))]
    size = min(round(sensor.points * factor), len(scan))
    crop = np.unique(offset[np.einsum("ij,ij->i", offset, offset).argpartition(size - 1)[:size]], axis=0)
    if (count := int(len(crop) / factor)) < 48:
        return None
    pool = torch.from_numpy(rng.permutation(crop)[: count * (SAMPLES_PER_POINT + 5)] / np.abs(crop).max()).float()
    rows = ops.poisson_disk(pool[: 5 * count], count).numpy() if rng.random() < 0.6 else np.arange(count)
    pos, rest = pool[rows], pool[np.delete(np.arange(len(pool)), rows)]

    index, sq_distance = ops.knn(rest, _K + 1)
    normal = ops.plane_normals(rest, index)
    area = math.pi * sq_distance[:, -1].double().numpy() / _K
    area[area > 16 * np.median(area)] = 0  # Stray points are not surface.
    dense = rng.choice(len(rest), count * SAMPLES_PER_POINT, p=area / area.sum())

    scale = math.sqrt(len(dense) / area.sum())
    noise = (
        rng.normal(size=(count, 3))
        * rng.uniform(*sensor.noise)
        * math.sqrt(SAMPLES_PER_POINT)
        * (rng.random() < sensor.noisy)
    )
    pos = pos * scale + torch.from_numpy(noise).float()
    return Data(pos=pos, target=rest[dense] * scale, target_normal=normal[dense])
