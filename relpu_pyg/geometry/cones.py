"""The cones that a spinning LiDAR's beams sweep, from its returns alone.

Each beam sweeps a cone about the z axis. Its apex lies a little above or below the origin, so a return's elevation is
`angle + height * parallax`, where the parallax falls with the range. In those two numbers a ring is a straight line,
and a Hough transform finds the lines, the fullest first.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from relpu_pyg._jit import kernel

#: A sweep has this many rings with returns. Half of a 16-beam sensor's may see only sky.
MIN_RINGS, MAX_RINGS = 8, 128
#: A return lies within this of its cone. It is under half of the narrowest spacing of beams, 0.16 degrees.
TOLERANCE = math.radians(0.07)
#: The heights that are tried. At this number, the error from their step is within the tolerance for most returns.
HEIGHTS = 81
#: A cone is only the fringe of a fuller one if it is within this share of the usual gap from it. Motion widens rings.
FRINGE = 0.4
#: Beams within about this angle of each other have much the same apex.
BAND = math.radians(4)
#: A line through fewer of the sample is chance.
MIN_VOTES = 8


class Sights(NamedTuple):
    """Each point's `elevation`, and the change in it for each unit of its apex's height."""

    elevation: np.ndarray
    parallax: np.ndarray

    @staticmethod
    def of(pos: np.ndarray) -> "Sights":
        x, y, z = np.moveaxis(pos, -1, 0)
        sq_reach = x * x + y * y
        return Sights(np.arctan2(z, np.sqrt(sq_reach)), np.sqrt(sq_reach) / (sq_reach + z * z))

    def take(self, rows: np.ndarray) -> "Sights":
        return Sights(self.elevation[rows], self.parallax[rows])

    def gap(self, angle: float, height: float) -> np.ndarray:
        """Each ray's angle from one cone."""
        return np.abs(self.elevation - angle - height * self.parallax)


def find_cones(rays: Sights, max_height: float, near_range: float) -> np.ndarray:
    """Rows of `(angle, height)`, from the lowest ring. It gives up at twice `MAX_RINGS`."""
    heights = np.linspace(-max_height, max_height, HEIGHTS)
    heights = heights[np.abs(heights).argsort(kind="stable")]  # Flat ground fits any height, and then takes the least.
    width = TOLERANCE / 2
    lowest = max(-np.pi / 2, (rays.elevation - max_height * rays.parallax).min())
    highest = min(np.pi / 2, (rays.elevation + max_height * rays.parallax).max())
    votes = np.zeros((len(heights), int((highest - lowest) / width) + 2), np.int32)
    in_bins = Sights((rays.elevation - lowest) / width, rays.parallax / width)
    _vote(votes, heights, *in_bins, 1)
    trust = _trust(votes, round(BAND / width))

    free = np.arange(len(rays.elevation))
    cones: list[tuple[float, float]] = []
    rings: list[Sights] = []
    while len(cones) < 2 * MAX_RINGS and votes.flat[best := (trust * votes).argmax()] >= MIN_VOTES:
        row, edge = divmod(int(best), votes.shape[1])
        left, cone = rays.take(free), (lowest + edge * width, heights[row])
        # Those that voted for the cone are within a bin of it, or beyond the last one.
        angle = (left.elevation - heights[row] * left.parallax).clip(lowest, highest)
        voters = np.abs(angle - cone[0]) < 1.001 * width
        for _ in range(2):  # The second fit has the returns that the first one brought within reach.
            cone = _refit(left.take(np.flatnonzero(voters | (left.gap(*cone) < TOLERANCE))), cone[1])
        is_member = voters | (left.gap(*cone) < TOLERANCE)
        _vote(votes, heights, *in_bins.take(free[is_member]), -1)
        cones.append(cone)
        rings.append(rays.take(free[is_member]))
        free = free[~is_member]
    found = _without_fringes(np.array(cones).reshape(-1, 2), rings, near_range)
    return found[found[:, 0].argsort()]


@kernel(nogil=True)
def nearest_cones(elevation: np.ndarray, parallax: np.ndarray, cones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's nearest cone, and its angle from it."""
    nearest = np.zeros(len(elevation), np.int64)
    least = np.full(len(elevation), np.inf)
    for number in range(len(cones)):
        angle, height = cones[number, 0], cones[number, 1]
        for ray in range(len(elevation)):
            gap = abs(elevation[ray] - angle - height * parallax[ray])
            nearest[ray] = number if gap < least[ray] else nearest[ray]
            least[ray] = min(gap, least[ray])
    return nearest, least


@kernel(nogil=True)
def _vote(votes: np.ndarray, heights: np.ndarray, elevation: np.ndarray, parallax: np.ndarray, change: int) -> None:
    """Angles are in bins. A ray votes for both edges of its bin, so that a ring on an edge is not split."""
    last = votes.shape[1] - 2
    for row in range(len(heights)):
        for ray in range(len(elevation)):
            edge = int(min(max(elevation[ray] - heights[row] * parallax[ray], 0), last))
            votes[row, edge] += change
            votes[row, edge + 1] += change


def _trust(votes: np.ndarray, band: int) -> np.ndarray:
    """From 0 to 1, how well each height gathers the rays at each angle, for `votes [H, angles]`.

    A slanted line can take a whole ring of flat ground and parts of others, and so outvote a true one. But only the
    true height gathers all the rings around it too. Where all are ground, the rest of the sweep decides.
    """
    # Without the blur, a ring would count for less where it happens to straddle two bins.
    blurred = gaussian_filter1d(votes.astype(np.float32), 1, axis=1)
    # The company that the typical ray has. Bringing more rings into a band must gain nothing.
    gathering = uniform_filter1d(blurred**2, band, axis=1).clip(1e-9) / (uniform_filter1d(blurred, band, axis=1) + 1e-3)
    nearby = gathering / gathering.max(0)
    overall = gathering.sum(1) / gathering.sum(1).max()
    return nearby**2 * overall[:, None]


def _refit(rays: Sights, height: float) -> tuple[float, float]:
    """The least-squares cone. Where the ranges are too alike to tell its height, that stays near `height`."""
    spread = rays.parallax - rays.parallax.mean()
    residual = rays.elevation - height * rays.parallax
    damping = len(spread) * (0.02 * rays.parallax.mean()) ** 2  # Ranges within 2% of each other are alike.
    height = height + spread @ residual / (spread @ spread + damping)
    return float(np.mean(rays.elevation - height * rays.parallax)), float(height)


def _without_fringes(cones: np.ndarray, rings: list[Sights], near_range: float) -> np.ndarray:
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
