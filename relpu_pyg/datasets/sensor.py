"""Sparse inputs as sensors give them, with the dense surface behind them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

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
#: An even sample is thinned from this many times as many random points, as `ops.poisson_disk` likes.
SPARE_PER_POINT = 5
#: The surface samples that are drawn for each input point: those of the target, and those to take the input from.
POOL_PER_POINT = SAMPLES_PER_POINT + SPARE_PER_POINT
#: The input's spacing, where each target sample stands for unit area.
SPACING = SAMPLES_PER_POINT**0.5
#: A scan of fewer points is mostly border.
MIN_POINTS = 48
#: A partial view keeps the surface whose normal has more than this towards the sensor. Grazing rays do not return.
MIN_FACING = 0.1
#: A view of fewer surface samples than this would give under `MIN_POINTS`.
MIN_SEEN = 1000
#: Most line scans are at most this many steps apart, as real ones are; the rest go up to `Sensor.max_gap`.
USUAL_MAX_GAP, WIDE_GAP_SHARE = 14, 0.4
#: A line is sampled this many times too finely, and then thinned evenly across the faces that it crosses.
LINE_OVERSAMPLING = 4
#: The share of the noisy scans whose noise is along the rays only, as a range sensor's is.
RANGE_NOISE_SHARE = 0.15
#: The most noise of a `Sensor.rough` scan, in spacings.
MAX_NOISE = 2.5
#: Such a scan is at most this many times as dense as others. Denser ones are slow to draw, and their crops are flat.
MAX_DENSER = 6
#: A stray point lies this many spacings from the surface: from just beyond the noise to beyond any neighbourhood.
STRAY_DISTANCE = (2, 12)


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
        rough: The share of the scattered scans whose noise is above that range, and up to 2.5 spacings.
    """

    points: int = 700
    whole: tuple[int, int] = (400, 6000)
    patterns: Mapping[str, float] | None = None
    noisy: float = 0.27
    noise: tuple[float, float] = (0.02, 0.6)
    partial: float = 0.06
    outliers: float = 0.03
    max_gap: float = 48.0
    rough: float = 0.0


class View(NamedTuple):
    """The part of a mesh that one scan covers: what faces the sensor, within a ball.

    Attributes:
        center: The ball's, on the surface.
        sq_radius: The ball's.
        partial: Whether only the surface that faces the sensor is seen.
        cropped: Whether any of the surface is left out.
        spare: Random points of it, to take an input from.
        target: Other random points of it, with their `normal`.
    """

    center: np.ndarray
    sq_radius: float
    partial: bool
    cropped: bool
    spare: np.ndarray
    target: np.ndarray
    normal: np.ndarray


class Scan(NamedTuple):
    """The input's `pos`, the `spacing` that its noise is measured in, and the `rows` of the target that it implies."""

    pos: np.ndarray
    spacing: float
    rows: np.ndarray


def simulate_scan(
    vertices: np.ndarray, faces: np.ndarray, sensor: Sensor, rng: np.random.Generator, outdoor: bool = False
) -> Data | None:
    """A scan `pos` of the mesh, and uniform surface samples `target` with `target_normal`; None if too small.

    The result is scaled so that each target sample stands for unit `target_area`. Its `noise [1]` is in spacings.
    """
    weights = sensor.patterns or (OUTDOOR_PATTERNS if outdoor else PATTERNS)
    pattern = rng.choice(list(weights), p=np.array(list(weights.values())) / sum(weights.values()))
    fewest, most = sensor.whole
    place = rng.beta(2.4, 2)  # On a logarithmic scale. In the default range it peaks near the benchmarks' 2,048.
    thick, denser = 0.0, 1.0
    if pattern not in ("lines", "raster") and sensor.rough and rng.random() < sensor.rough:
        thick = np.exp(rng.uniform(*np.log([sensor.noise[1], MAX_NOISE])))
        # Noise is thick because a scan is dense. Beside the shape, it is no wider than that of the other scans.
        denser = np.clip((thick / sensor.noise[1]) ** 2, 1, MAX_DENSER)
    whole = round(np.exp(place * np.log(most / fewest)) * fewest * denser)
    vertices = vertices @ Rotation.random(None, rng).as_matrix()  # The sensor looks down the z axis.
    vertices *= np.sqrt(whole * SAMPLES_PER_POINT / face_normals(vertices, faces)[1].sum())

    view = _choose_view(vertices, faces, whole, pattern, sensor, rng)
    if view is None:
        return None
    if pattern in ("lines", "raster"):
        scan = _line_scan(vertices, faces, view, pattern == "raster", outdoor, sensor, rng)
    else:
        scan = Scan(_scatter(view.spare, pattern, rng), SPACING, np.arange(len(view.target)))
    if scan is None or not MIN_POINTS <= len(scan.pos) <= 2 * sensor.points or len(scan.rows) < len(scan.pos):
        return None
    noise = thick or (rng.uniform(*sensor.noise) if rng.random() < sensor.noisy * (2 if outdoor else 1) else 0.0)
    pos = _disturb(scan, noise, sensor, rng)
    return Data(
        pos=torch.from_numpy(rng.permutation(pos) - view.center).float(),
        target=torch.from_numpy(view.target[scan.rows] - view.center).float(),
        target_normal=torch.from_numpy(view.normal[scan.rows]).float(),
        target_area=torch.ones(len(scan.rows)),
        noise=torch.tensor([float(noise)]),
        is_thinned=torch.tensor([False]),
    )


def _choose_view(
    vertices: np.ndarray, faces: np.ndarray, whole: int, pattern: str, sensor: Sensor, rng: np.random.Generator
) -> View | None:
    pool, normal = sample_surface(vertices, faces, whole * POOL_PER_POINT, rng)
    partial = rng.random() < sensor.partial + (0.5 if pattern == "raster" else 0)  # Half of those are one frame.
    seen = _is_seen(normal, partial)
    if seen.sum() < MIN_SEEN:
        return None
    center = pool[seen.argmax()]  # The pool is in random order.
    sq_distance = np.where(seen, np.einsum("ij,ij->i", pool - center, pool - center), np.inf)
    last = min(sensor.points * POOL_PER_POINT, seen.sum()) - 1
    sq_radius = np.partition(sq_distance, last)[last]
    rows = np.flatnonzero(sq_distance <= sq_radius)
    is_spare = rows < SPARE_PER_POINT * whole
    spare, target = rows[is_spare], rows[~is_spare]
    return View(center, sq_radius, partial, len(rows) < len(pool), pool[spare], pool[target], normal[target])


def _is_seen(normal: np.ndarray, partial: bool) -> np.ndarray:
    return normal[:, 2] > MIN_FACING if partial else np.ones(len(normal), bool)


def _disturb(scan: Scan, noise: float, sensor: Sensor, rng: np.random.Generator) -> np.ndarray:
    """The scan's points with that noise, and at random with strays."""
    pos = scan.pos
    if noise:
        axes = np.ones(3) if rng.random() < 1 - RANGE_NOISE_SHARE else np.array([0, 0, 1])
        pos = pos + rng.normal(size=pos.shape) * axes * noise * scan.spacing
    if rng.random() < sensor.outliers:
        count = rng.integers(1, 2 + len(pos) // 40)  # Up to 2.5% of the points.
        strays = pos[rng.integers(len(pos), size=count)]
        strays = strays + rng.normal(size=strays.shape) * rng.uniform(*STRAY_DISTANCE) * scan.spacing
        pos = np.concatenate([pos, strays])
    return pos


def _scatter(spare: np.ndarray, pattern: str, rng: np.random.Generator) -> np.ndarray:
    """About one in `SPARE_PER_POINT` of the random points `spare`."""
    count = len(spare) // SPARE_PER_POINT
    if pattern == "random":
        return spare[:count]
    if pattern == "uneven":
        along = (spare[:, 0] - spare[:, 0].mean()) / (spare[:, 0].std() + 1e-9)
        log_contrast = rng.uniform(0.5, 1.6)  # One side is 3 to 25 times as dense as the other.
        sharpness = rng.uniform(0.5, 8)  # From a slope across the scan to a step.
        density = np.exp(log_contrast * np.tanh(along * sharpness))
        return spare[rng.random(len(spare)) < density / density.mean() / SPARE_PER_POINT]
    if pattern not in ("even", "half"):
        raise ValueError(f"unknown pattern {pattern!r}; choose from {', '.join(PATTERNS)}")
    if pattern == "half":  # With fewer to choose from, the result is only half even.
        spare = spare[: round(count * rng.uniform(1.2, 3))]
    points = torch.from_numpy(spare)
    if rng.random() < 0.1:  # Some users thin their clouds this way.
        return spare[ops.fps(points, count).numpy()]
    return spare[ops.poisson_disk(points, count, count * SAMPLES_PER_POINT).numpy()]


def _line_scan(
    vertices: np.ndarray,
    faces: np.ndarray,
    view: View,
    raster: bool,
    outdoor: bool,
    sensor: Sensor,
    rng: np.random.Generator,
) -> Scan | None:
    widest = sensor.max_gap if rng.random() < WIDE_GAP_SHARE else min(sensor.max_gap, USUAL_MAX_GAP)
    narrowest = 0.5 if raster else 4  # Below 1 it is raised to 1, so many rasters are square.
    gap_in_steps = max(np.exp(rng.uniform(*np.sort(np.log([narrowest, widest])))), 1)
    # Slanted surface is crossed less often, so a shorter step is needed for the same number of points.
    step = SPACING / np.sqrt(gap_in_steps) * (0.7 if raster else 0.85)
    gap = step * gap_in_steps

    pos, face = _points_on_lines(vertices, faces, gap, step, raster, rng)
    in_ball = np.square(pos - view.center).sum(1) <= view.sq_radius
    keep = in_ball & _is_seen(face_normals(vertices, faces[face])[0], view.partial)
    pos, face = pos[keep], face[keep]
    if len(pos) < 200:  # Thinned, that is about `MIN_POINTS`.
        return None
    if not raster:
        pos = pos[ops.fps(torch.from_numpy(pos), len(pos) // LINE_OVERSAMPLING).numpy()]
    # A lone slice through leaves fills its plane. It would teach that a flat surface is a scan line.
    if gap_in_steps > 3 and outdoor and np.mean(_is_leaf(faces)[face]) > 0.05:
        return None
    return Scan(pos, min(SPACING, 2 * step), _implied_rows(pos, view, gap, step, outdoor or view.partial))


def _implied_rows(pos: np.ndarray, view: View, gap: float, step: float, is_open: bool) -> np.ndarray:
    """The target samples that the lines give reason for. Surface that no line came near is not to be invented."""
    sq_distance = ops.knn(torch.from_numpy(pos), 1, query=torch.from_numpy(view.target)).sq_distance[:, 0].numpy()
    # Between two lines nothing is a whole gap away. The lines around a closed object imply its caps too.
    reach = (0.8 if is_open else 2) * gap + step
    implied = sq_distance < reach**2
    if view.cropped:  # Nor is surface past the outer lines, where the scan was cut off.
        x = view.target[:, 0]
        past_lines = (x < pos[:, 0].min() - step) | (x > pos[:, 0].max() + step)
        near_cut = np.linalg.norm(view.target - view.center, axis=1) > np.sqrt(view.sq_radius) - gap
        implied &= ~(past_lines & (is_open | near_cut))
    return np.flatnonzero(implied)


def _is_leaf(faces: np.ndarray) -> np.ndarray:
    """Whether each face shares no corner with another."""
    return (np.bincount(faces.ravel())[faces] == 1).all(1)


def _points_on_lines(
    vertices: np.ndarray, faces: np.ndarray, gap: float, step: float, raster: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points and their faces on planes of constant x: where rays `step` apart hit, or else finely along the arc."""
    a, b, face = slice_mesh(vertices, faces, vertices[:, 0] / gap + rng.random())
    if raster:
        shear = rng.choice([0, rng.random()]) / gap  # Shifts each line's rays against the last one's.
        start = a[:, 1] / step + shear * a[:, 0]
        stop = b[:, 1] / step + shear * b[:, 0]
    else:
        start = rng.random(len(a))
        stop = start + np.linalg.norm(b - a, axis=1) * LINE_OVERSAMPLING / step
    piece, value = crossings(np.minimum(start, stop), np.maximum(start, stop))
    share = (value - start[piece]) / (stop - start)[piece]
    return a[piece] + share[:, None] * (b - a)[piece], face[piece]
