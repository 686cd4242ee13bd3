"""The rings of a spinning LiDAR's sweep, from its points alone."""

import math
from typing import NamedTuple

import numpy as np

from relpu_pyg.geometry.cones import MAX_RINGS, MIN_RINGS, TOLERANCE, Sights, find_cones, nearest_cones
from relpu_pyg.geometry.motion import pairs_along_rings, without_motion

#: One point in this many settles the cones, within these bounds: about 150 for each ring of the largest sensor.
SAMPLE_STRIDE, SAMPLE_POINTS = 4, (6000, 20_000)
#: Apexes are looked for up to this share of the range that a tenth of the returns are within. In a street that is
#: 0.3 m: above any sensor's, and far below its height, at which the ground would be one cone.
MAX_HEIGHT = 0.06
#: Within this share of the median range, a small error in the apex is a large angle, and returns stray from cones.
NEAR = 0.25
#: Neighbouring cones are parallel: at the median range, their gap is within this share of that at infinity.
MAX_CROSSING = 0.1
#: In a sweep, this share of the points lies on the cones. The rest is near the sensor, or in nearly empty rings.
MIN_EXPLAINED = 0.9
#: Points that fill the space between cones lie a quarter of the gap from one, in the median. Rings are far thinner.
MAX_THICKNESS = 0.1
#: A sweep spans this much azimuth at least, as one that is cropped to a camera's view does.
MIN_AZIMUTH = math.radians(60)
#: A sweep's far returns are this many times further than its near ones. A shape's mesh grid about the origin is not.
MIN_DEPTH = 1.5
#: A ring of a sweep has this many returns on average, at the least.
MIN_RING_POINTS = 50
#: Rings that are no cones may be bent by a correction for motion. It is estimated up to this many times.
STRAIGHTENINGS = 2


class Rings(NamedTuple):
    """Each point's `ring [N]`, from 0 for the lowest, and each ring's `angle [R]` in radians and apex `height [R]`.

    A point on no ring, such as a missed return at the origin, has -1. A ring whose returns are all at one range does
    not show its height, and takes that of the others.
    """

    ring: np.ndarray
    angle: np.ndarray
    height: np.ndarray


def find_rings(pos: np.ndarray) -> Rings | None:
    """The rings of `pos [N, 3]`, in any row order and any units, if it is one sweep about the origin and the z axis."""
    pos = np.asarray(pos, np.float64)
    returns = np.flatnonzero(is_return(pos))
    found = pos if len(returns) == len(pos) else pos[returns]
    if not surrounds_origin(found):
        return None
    sights, azimuth = Sights.of(found), np.arctan2(found[:, 1], found[:, 0])
    pairs = pairs_along_rings(sights, azimuth)
    if pairs is None:
        return None
    # The sample is chosen by azimuth, and not by row, so that the order of the rows changes nothing.
    share = np.clip(len(found) / SAMPLE_STRIDE, *SAMPLE_POINTS) / len(found)
    sample = np.flatnonzero(azimuth * 1e7 % 1 < share)
    if len(sample) < MIN_RINGS * MIN_RING_POINTS:
        return None
    for attempt in range(1 + STRAIGHTENINGS):
        if attempt:
            sights = Sights.of(without_motion(found, pairs))
        cones, is_sweep = _cones(sights.take(sample), len(found))
        if is_sweep:
            ring = np.full(len(pos), -1)
            ring[returns], _ = nearest_cones(*sights, cones)
            return Rings(ring, *cones.T)
        if attempt and len(cones):  # Rings that are nearly straight give pairs far apart, which show the motion better.
            pairs = sample[_pairs_on_cones(nearest_cones(*sights.take(sample), cones)[0], azimuth[sample])]
    return None


def is_return(pos: np.ndarray) -> np.ndarray:
    """Which points have a direction. Drivers write a missed return as NaN, or as the origin."""
    x, y, z = pos.T
    with np.errstate(over="ignore"):
        return np.isfinite(x * x + y * y + z * z) & (x * x + y * y > 0)


def surrounds_origin(pos: np.ndarray) -> bool:
    """Whether the finite `pos [N, 3]` lie about the origin as a sweep does: in many directions, near and far."""
    if len(pos) < MIN_RINGS * MIN_RING_POINTS:
        return False
    sample = pos[np.random.default_rng(0).integers(len(pos), size=2000)]
    near, far = np.percentile(np.linalg.norm(sample, axis=1), [1, 99])
    return far >= MIN_DEPTH * near and _azimuth_span(sample) >= MIN_AZIMUTH


def _azimuth_span(pos: np.ndarray) -> float:
    """The full turn, less its widest part without points."""
    azimuth = np.sort(np.arctan2(pos[:, 1], pos[:, 0]))
    return 2 * np.pi - np.diff(azimuth, append=azimuth[0] + 2 * np.pi).max()


def _cones(rays: Sights, returns: int) -> tuple[np.ndarray, bool]:
    """The cones through a sample of so many `returns`, and whether they are as a sensor's and leave few points out."""
    distance = np.cos(rays.elevation) / rays.parallax
    tenth, median = np.percentile(distance, [10, 50])
    cones = find_cones(rays, MAX_HEIGHT * tenth, NEAR * median)
    if not MIN_RINGS <= len(cones) <= min(MAX_RINGS, returns / MIN_RING_POINTS):
        return cones, False
    _, gap = nearest_cones(*rays.take(distance > NEAR * median), cones)
    usual_gap, usual_lift = np.median(np.abs(np.diff(cones, axis=0)), axis=0)
    is_thin = np.median(gap) < MAX_THICKNESS * usual_gap
    is_parallel = usual_lift / median < MAX_CROSSING * usual_gap
    return cones, bool(is_thin and is_parallel and np.mean(gap < TOLERANCE) >= MIN_EXPLAINED)


def _pairs_on_cones(cone: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """Rows `[2, P]` of points of one `cone` each, at haphazard azimuths."""
    order = np.lexsort((azimuth * 1e3 % 1, cone))
    return np.stack([order[:-1], order[1:]])[:, np.diff(cone[order]) == 0][:, ::2]
