"""The rings of a spinning LiDAR's sweep, from its points alone.

Each beam sweeps a cone about the z axis. Its apex lies a little above or below the origin, so a return's elevation is
`angle + height * parallax`, where the parallax falls with the range. In those two numbers a ring is a straight line,
and a Hough transform finds the lines, the fullest first.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

#: A sweep has this many rings with returns. Half of a 16-beam sensor's may see only sky.
MIN_RINGS, MAX_RINGS = 8, 128
#: This many points settle the cones: about 150 for each ring of the largest sensor.
SAMPLE_POINTS = 20_000
#: A return lies within this of its cone. It is under half of the narrowest spacing of beams, 0.16 degrees.
TOLERANCE = math.radians(0.07)
#: Apexes are looked for up to this share of the range that a tenth of the returns are within. In a street that is
#: 0.3 m: above any sensor's, and far below its height, at which the ground would be one cone.
MAX_HEIGHT = 0.06
#: The heights that are tried. At this number, the error from their step is within the tolerance for most returns.
HEIGHTS = 81
#: Within this share of the median range, a small error in the apex is a large angle, and returns stray from cones.
NEAR = 0.25
#: A cone is only the fringe of a fuller one if it is within this share of the usual gap from it. Motion widens rings.
FRINGE = 0.4
#: Beams within about this angle of each other have much the same apex.
BAND = math.radians(4)
#: Neighbouring cones are parallel: at the median range, their gap is within this share of that at infinity.
MAX_CROSSING = 0.1
#: A line through fewer of the sample is chance.
MIN_VOTES = 8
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


class Rings(NamedTuple):
    """Each point's `ring [N]`, from 0 for the lowest, and each ring's `angle [R]` in radians and apex `height [R]`.

    A point on no ring, such as a missed return at the origin, has -1. A ring whose returns are all at one range does
    not show its height, and takes that of the others.
    """

    ring: np.ndarray
    angle: np.ndarray
    height: np.ndarray


class _Rays(NamedTuple):
    """Each point's `elevation`, and the change in it for each unit of its apex's height."""

    elevation: np.ndarray
    parallax: np.ndarray

    @staticmethod
    def of(pos: np.ndarray) -> "_Rays":
        horizontal = np.hypot(pos[:, 0], pos[:, 1])
        return _Rays(np.arctan2(pos[:, 2], horizontal), horizontal / np.vecdot(pos, pos))

    def take(self, rows: np.ndarray) -> "_Rays":
        return _Rays(self.elevation[rows], self.parallax[rows])

    def gap(self, angle: float, height: float) -> np.ndarray:
        """Each ray's angle from one cone."""
        return np.abs(self.elevation - angle - height * self.parallax)


def find_rings(pos: np.ndarray) -> Rings | None:
    """The rings of `pos [N, 3]`, in any row order and any units, if it is one sweep about the origin and the z axis."""
    pos = np.asarray(pos, np.float64)
    returns = np.flatnonzero(np.isfinite(pos).all(1) & pos[:, :2].any(1))
    if len(returns) < MIN_RINGS * MIN_RING_POINTS:
        return None
    sample = pos[np.random.default_rng(0).choice(returns, min(len(returns), SAMPLE_POINTS), replace=False)]
    distance = np.linalg.norm(sample, axis=1)
    near, tenth, median, far = np.percentile(distance, [1, 10, 50, 99])
    if far < MIN_DEPTH * near or _azimuth_span(sample) < MIN_AZIMUTH:
        return None

    rays = _Rays.of(sample)
    cones = _find_cones(rays, MAX_HEIGHT * tenth, NEAR * median)
    if not MIN_RINGS <= len(cones) <= min(MAX_RINGS, len(returns) / MIN_RING_POINTS):
        return None
    _, gap = _nearest_cones(rays.take(distance > NEAR * median), cones)
    usual_gap, usual_lift = np.median(np.abs(np.diff(cones, axis=0)), axis=0)
    is_thin = np.median(gap) < MAX_THICKNESS * usual_gap
    is_parallel = usual_lift / median < MAX_CROSSING * usual_gap
    if not is_thin or not is_parallel or np.mean(gap < TOLERANCE) < MIN_EXPLAINED:
        return None

    ring = np.full(len(pos), -1)
    ring[returns], _ = _nearest_cones(_Rays.of(pos[returns]), cones)
    return Rings(ring, *cones.T)


def _azimuth_span(pos: np.ndarray) -> float:
    """The full turn, less its widest part without points."""
    azimuth = np.sort(np.arctan2(pos[:, 1], pos[:, 0]))
    return 2 * np.pi - np.diff(azimuth, append=azimuth[0] + 2 * np.pi).max()


def _find_cones(rays: _Rays, max_height: float, near_range: float) -> np.ndarray:
    """Rows of `(angle, height)`, from the lowest ring. It gives up at twice `MAX_RINGS`."""
    heights = np.linspace(-max_height, max_height, HEIGHTS)
    heights = heights[np.abs(heights).argsort(kind="stable")]  # Flat ground fits any height, and then takes the least.
    width = TOLERANCE / 2
    angles = (rays.elevation - heights[:, None] * rays.parallax).clip(-np.pi / 2, np.pi / 2)  # [H, N]
    lowest = angles.min()
    bins = ((angles - lowest) / width).astype(np.int64)
    columns = bins.max() + 2
    ballots = bins + columns * np.arange(len(heights))[:, None]
    # A ray votes for both edges of its bin, so that a ring on an edge is not split.
    votes = np.bincount(np.concatenate([ballots, ballots + 1], None), minlength=columns * len(heights))

    trust = _trust(votes.reshape(len(heights), columns), round(BAND / width)).ravel()

    free = np.ones(len(rays.elevation), bool)
    cones: list[tuple[float, float]] = []
    rings: list[_Rays] = []
    while len(cones) < 2 * MAX_RINGS and votes[best := (trust * votes).argmax()] >= MIN_VOTES:
        row, edge = divmod(int(best), columns)
        voters = free & ((ballots[row] == best) | (ballots[row] == best - 1))
        cone = lowest + edge * width, heights[row]
        for _ in range(2):  # The second fit has the returns that the first one brought within reach.
            cone = _refit(rays.take(np.flatnonzero(voters | (free & (rays.gap(*cone) < TOLERANCE)))), cone[1])
        members = np.flatnonzero(voters | (free & (rays.gap(*cone) < TOLERANCE)))
        free[members] = False
        np.subtract.at(votes, ballots[:, members], 1)
        np.subtract.at(votes, ballots[:, members] + 1, 1)
        cones.append(cone)
        rings.append(rays.take(members))
    found = _without_fringes(np.array(cones).reshape(-1, 2), rings, near_range)
    return found[found[:, 0].argsort()]


def _trust(votes: np.ndarray, band: int) -> np.ndarray:
    """From 0 to 1, how well each height gathers the rays at each angle, for `votes [H, angles]`.

    A slanted line can take a whole ring of flat ground and parts of others, and so outvote a true one. But only the
    true height gathers all the rings around it too. Where all are ground, the rest of the sweep decides.
    """
    # Without the blur, a ring would count for less where it happens to straddle two bins.
    blurred = gaussian_filter1d(votes.astype(float), 1, axis=1)
    # The company that the typical ray has. Bringing more rings into a band must gain nothing.
    gathering = uniform_filter1d(blurred**2, band, axis=1).clip(1e-9) / (uniform_filter1d(blurred, band, axis=1) + 1e-3)
    nearby = gathering / gathering.max(0)
    overall = gathering.sum(1) / gathering.sum(1).max()
    return nearby**2 * overall[:, None]


def _refit(rays: _Rays, height: float) -> tuple[float, float]:
    """The least-squares cone. Where the ranges are too alike to tell its height, that stays near `height`."""
    spread = rays.parallax - rays.parallax.mean()
    residual = rays.elevation - height * rays.parallax
    damping = len(spread) * (0.02 * rays.parallax.mean()) ** 2  # Ranges within 2% of each other are alike.
    height = height + spread @ residual / (spread @ spread + damping)
    return float(np.mean(rays.elevation - height * rays.parallax)), float(height)


def _without_fringes(cones: np.ndarray, rings: list[_Rays], near_range: float) -> np.ndarray:
    """The cones, which come fullest first, without those that hold only the stragglers of others."""
    if len(cones) < MIN_RINGS:
        return cones
    sizes = np.array([len(ring.elevation) for ring in rings])
    full = cones[sizes >= np.percentile(sizes, 90) / 2]  # Fringes must not shrink the usual gap.
    usual_gap = np.median(np.diff(np.sort(full[:, 0]))) if len(full) > 1 else 0
    is_near = np.array([np.median(np.cos(ring.elevation) / ring.parallax) < near_range for ring in rings])
    lowest = cones[~is_near, 0].min(initial=np.pi / 2)
    # The lowest beams see only the ground nearby. Among the others, near returns belong to rings that reach further.
    first, *others = np.flatnonzero(~is_near | (cones[:, 0] < lowest))
    kept = [first]
    for number in others:
        ring, earlier = rings[number], cones[kept]
        gaps = np.abs(ring.elevation - earlier[:, :1] - earlier[:, 1:] * ring.parallax)  # [cones, rays]
        if np.median(gaps.min(0)) > FRINGE * usual_gap:
            kept.append(number)
    return cones[kept]


def _nearest_cones(rays: _Rays, cones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's nearest cone, and its angle from it."""
    nearest = np.zeros(len(rays.elevation), np.int64)
    least = np.full(len(rays.elevation), np.inf)
    for number, cone in enumerate(cones):
        gap = rays.gap(*cone)
        nearest[gap < least] = number
        np.minimum(least, gap, out=least)
    return nearest, least
