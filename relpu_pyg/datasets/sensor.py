"""Sparse inputs as sensors give them, with the dense surface behind them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.geometry.sampling import SAMPLES_PER_POINT, face_normals, sample_surface
from relpu_pyg.geometry.slicing import crossings, slice_mesh

#: How often each pattern is drawn. `raster` is a grid of parallel rays, from a depth camera's to a LiDAR's.
PATTERNS = {"even": 0.52, "half": 0.05, "random": 0.12, "uneven": 0.04, "lines": 0.2, "raster": 0.07}
#: Outdoor scans are never even, and are noisy twice as often.
OUTDOOR_PATTERNS = {"half": 0.1, "random": 0.35, "uneven": 0.15, "lines": 0.15, "raster": 0.25}


@dataclass(frozen=True)
class Sensor:
    """The range of scans to simulate. Shares are probabilities for each scan.

    Args:
        points: The size of a scan. One of a finer sampled shape is cropped to a ball, which also makes open borders.
        whole: The range of the number of points that the whole shape would have.
        patterns: Weights of the keys of `PATTERNS`.
        noisy: The share with noise.
        noise: The range of its standard deviation, in units of the input's spacing.
        partial: The share that sees only the surfaces that face the sensor.
        outliers: The share with stray points.
        max_gap: The largest ratio of the distance between scan lines to that along them.
    """

    points: int = 700
    whole: tuple[int, int] = (400, 6000)
    patterns: Mapping[str, float] | None = None
    noisy: float = 0.27
    noise: tuple[float, float] = (0.02, 0.6)
    partial: float = 0.06
    outliers: float = 0.03
    max_gap: float = 48.0


def simulate_scan(
    vertices: np.ndarray, faces: np.ndarray, sensor: Sensor, rng: np.random.Generator, outdoor: bool = False
) -> Data | None:
    """A scan `pos` of the mesh, and uniform surface samples `target` with `target_normal`; None if too small.

    The result is scaled so that each target sample stands for unit area.
    """
    weights = sensor.patterns or (OUTDOOR_PATTERNS if outdoor else PATTERNS)
    pattern = rng.choice(list(weights), p=np.array(list(weights.values())) / sum(weights.values()))
    whole = round(np.exp(rng.beta(2.4, 2) * np.log(sensor.whole[1] / sensor.whole[0])) * sensor.whole[0])
    vertices = vertices @ Rotation.random(None, rng).as_matrix()  # The sensor looks down the z axis.
    vertices *= np.sqrt(whole * SAMPLES_PER_POINT / face_normals(vertices, faces)[1].sum())
    pool, normal = sample_surface(vertices, faces, whole * (SAMPLES_PER_POINT + 5), rng)

    facing = 0.1 if rng.random() < sensor.partial + 0.5 * (pattern == "raster") else -2.0
    seen = normal[:, 2] > facing
    if seen.sum() < 1000:
        return None
    center = pool[seen.argmax()]
    sq_distance = np.where(seen, np.einsum("ij,ij->i", pool - center, pool - center), np.inf)
    last = min(sensor.points * (SAMPLES_PER_POINT + 5), seen.sum()) - 1
    sq_radius = np.partition(sq_distance, last)[last]
    rows = np.flatnonzero(sq_distance <= sq_radius)
    spare, dense = pool[rows[rows < 5 * whole]], rows[rows >= 5 * whole]
    spacing = np.sqrt(SAMPLES_PER_POINT)

    if pattern in ("lines", "raster"):
        widest = sensor.max_gap if rng.random() < 0.4 else min(sensor.max_gap, 14)
        gap = max(np.exp(rng.uniform(*np.sort(np.log([4 if pattern == "lines" else 0.5, widest])))), 1)
        step = spacing / np.sqrt(gap) * (0.85 if pattern == "lines" else 0.7)
        pos, face = _scan_lines(vertices, faces, step * gap, step, pattern == "raster", rng)
        keep = (np.square(pos - center).sum(1) <= sq_radius) & (face_normals(vertices, faces[face])[0][:, 2] > facing)
        pos = pos[keep]
        if len(pos) < 200:
            return None
        if pattern == "lines":
            pos = pos[ops.fps(torch.from_numpy(pos), len(pos) // 4).numpy()]
        # A lone slice through leaves fills its plane. It would teach that a flat surface is a scan line.
        if gap > 3 and outdoor and np.mean(_loose(faces)[face[keep]]) > 0.05:
            return None
        # Surface that no line came near is not to be invented, though the lines around an object imply its caps.
        nearest = ops.knn(torch.from_numpy(pos), 1, query=torch.from_numpy(pool[dense])).sq_distance[:, 0].numpy()
        is_open = outdoor or facing > 0
        keep = nearest < ((0.8 if is_open else 2) * step * gap + step) ** 2
        if len(rows) < len(pool):  # Nor is surface past the outer lines, where the scan was cut off.
            past = (pool[dense, 0] < pos[:, 0].min() - step) | (pool[dense, 0] > pos[:, 0].max() + step)
            keep &= ~(past & (is_open | (np.sqrt(sq_distance[dense]) > np.sqrt(sq_radius) - step * gap)))
        dense, spacing = dense[keep], min(spacing, 2 * step)
    else:
        pos = _scatter(spare, pattern, rng)

    if not 48 <= len(pos) <= 2 * sensor.points or len(dense) < len(pos):
        return None
    if rng.random() < sensor.noisy * (1 + outdoor):
        axes = np.ones(3) if rng.random() < 0.85 else np.array([0, 0, 1])
        pos = pos + rng.normal(size=pos.shape) * axes * rng.uniform(*sensor.noise) * spacing
    if rng.random() < sensor.outliers:
        strays = pos[rng.integers(len(pos), size=rng.integers(1, 2 + len(pos) // 40))]
        pos = np.concatenate([pos, strays + rng.normal(size=strays.shape) * rng.uniform(2, 12) * spacing])
    return Data(
        pos=torch.from_numpy(rng.permutation(pos) - center).float(),
        target=torch.from_numpy(pool[dense] - center).float(),
        target_normal=torch.from_numpy(normal[dense]).float(),
    )


def _loose(faces: np.ndarray) -> np.ndarray:
    """Whether each face shares no corner with another, as leaves do."""
    return (np.bincount(faces.ravel())[faces] == 1).all(1)


def _scatter(spare: np.ndarray, pattern: str, rng: np.random.Generator) -> np.ndarray:
    """About a fifth of the random points `spare`."""
    count = len(spare) // 5
    if pattern == "random":
        return spare[:count]
    if pattern == "uneven":
        along = (spare[:, 0] - spare[:, 0].mean()) / (spare[:, 0].std() + 1e-9)
        density = np.exp(rng.uniform(0.5, 1.6) * np.tanh(along * rng.uniform(0.5, 8)))
        return spare[rng.random(len(spare)) < density / density.mean() / 5]
    if pattern not in ("even", "half"):
        raise ValueError(f"unknown pattern {pattern!r}; choose from {', '.join(PATTERNS)}")
    spare = spare if pattern == "even" else spare[: round(count * rng.uniform(1.2, 3))]
    choose = (
        ops.fps if rng.random() < 0.1 else lambda pos, count: ops.poisson_disk(pos, count, count * SAMPLES_PER_POINT)
    )
    return spare[choose(torch.from_numpy(spare), count).numpy()]


def _scan_lines(
    vertices: np.ndarray, faces: np.ndarray, gap: float, step: float, raster: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points and their faces on planes of constant x: where rays `step` apart hit, or else four to a `step` of arc."""
    a, b, face = slice_mesh(vertices, faces, vertices[:, 0] / gap + rng.random())
    if raster:
        shear = rng.choice([0, rng.random()]) / gap
        start, stop = a[:, 1] / step + shear * a[:, 0], b[:, 1] / step + shear * b[:, 0]
    else:
        length = np.linalg.norm(b - a, axis=1) * 4 / step
        start = rng.random(len(a))
        stop = start + length
    piece, value = crossings(np.minimum(start, stop), np.maximum(start, stop))
    share = (value - start[piece]) / (stop - start)[piece]
    return a[piece] + share[:, None] * (b - a)[piece], face[piece]
