"""Sparse inputs cut from a dense scan, whose other points say where matter is."""

import math

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.datasets.sensor import MIN_POINTS, SPACING, SPARE_PER_POINT, Sensor
from relpu_pyg.geometry.points import distinct_rows
from relpu_pyg.geometry.sampling import SAMPLES_PER_POINT

#: How many of a dense scan's points there are, at the least and at the most, for each point of an input.
THINNING = (6, 48)
#: A small scan is thinned less, so that an input keeps about this many points.
WANTED_POINTS = 128
#: How often each way of thinning is drawn. `stride` takes every n-th row, and so keeps some of the sensor's pattern.
WAYS = {"random": 0.65, "even": 0.15, "voxels": 0.1, "stride": 0.1}
#: A real scan has noise of its own, so it gets more only this often, as a share of `Sensor.noisy`.
NOISY_SHARE = 0.25
#: The neighbours from which a target point's normal and area are estimated: most of an input spacing around it.
NEIGHBORS = 16
#: They are flat if they lie off their plane by less than this share of their distance, in root mean squares.
FLAT = 0.2
#: No point stands for more than this many times the median area. One that would is a stray.
STRAY_AREA = 16


def thin_scan(
    scan: np.ndarray, thinning: tuple[int, int], sensor: Sensor, rng: np.random.Generator, stretch: np.ndarray
) -> Data | None:
    """A ball of `scan [N, 3]`, times `stretch [3, 3]`, in the form and scale of `simulate_scan`'s; None if too small.

    The target is drawn from the points that the input does not have, so it is as uneven as the scan, and `target_area`
    is what each stands for. `target_normal` is zero where there is no surface, as in foliage.
    """
    gentlest = max(len(scan) / WANTED_POINTS, thinning[0])
    factor = min(np.exp(rng.uniform(*np.log(thinning))), gentlest)
    crop = _random_ball(scan, min(round(sensor.points * factor), len(scan)), rng) @ stretch
    count = int(len(crop) / factor)
    if count < MIN_POINTS:
        return None
    points = torch.from_numpy(crop / np.abs(crop).max()).float()
    rows = _thin(points, count, rng.choice(list(WAYS), p=list(WAYS.values())), rng)
    target = points[rng.permutation(np.delete(np.arange(len(points)), rows))[: count * SAMPLES_PER_POINT]]
    normal, area = _describe(target)

    scale = math.sqrt(count * SAMPLES_PER_POINT / area.sum())
    noise = rng.uniform(*sensor.noise) if rng.random() < NOISY_SHARE * sensor.noisy else 0.0
    pos = points[rows] * scale + torch.from_numpy(rng.normal(size=(count, 3)) * noise * SPACING).float()
    return Data(
        pos=pos,
        target=target * scale,
        target_normal=normal,
        target_area=area * scale**2,
        noise=torch.tensor([noise]),
        is_thinned=torch.tensor([True]),
    )


def _thin(points: Tensor, count: int, way: str, rng: np.random.Generator) -> np.ndarray:
    """`count` rows, in random order."""
    shuffled = rng.permutation(len(points))
    if way == "even":
        spare = shuffled[: SPARE_PER_POINT * count]
        return spare[ops.poisson_disk(points[spare], count).numpy()]
    if way == "stride":
        return rng.permutation((np.arange(count) + rng.random()) * len(points) / count).astype(int)
    if way == "voxels":
        size = ops.local_spacing(points[shuffled[:count]]).median()
        firsts = distinct_rows((points[shuffled] / size).floor().numpy())
        # There are about `count` voxels. Some are left out, or get a second point.
        return shuffled[np.r_[firsts, np.delete(np.arange(len(points)), firsts)][:count]]
    return shuffled[:count]


def _describe(target: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's normal, or zero, and its area."""
    index, sq_distance = ops.knn(target, NEIGHBORS + 1)
    normal = ops.plane_normals(target, index)
    height = (ops.gather(target, index) * normal[:, None]).sum(2)
    is_flat = height.var(1) < FLAT**2 * sq_distance.mean(1)
    area = math.pi * sq_distance[:, -1] / NEIGHBORS
    return normal * is_flat[:, None], area.clamp(max=STRAY_AREA * area.median())


def _random_ball(scan: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """The distinct ones of the `size` points nearest to a random point, as offsets from it, in the scan's order."""
    offset = scan - scan[rng.integers(len(scan))]
    nearest = offset[np.sort(np.einsum("ij,ij->i", offset, offset).argpartition(size - 1)[:size])]
    return nearest[distinct_rows(nearest)]
