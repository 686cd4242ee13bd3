"""A sweep as a grid of rays: a row for each ring, and a column for each step of azimuth."""

from typing import NamedTuple

import numpy as np

#: Returns of one ring that are within this share of a step of each other are echoes of one pulse.
SAME_PULSE = 0.25
#: A column takes a return that is within this many steps. Over a half, so that jitter opens no holes.
CATCH = 0.65
#: A ray keeps its return's azimuth up to this many steps from its column, so that no two rays coincide.
MAX_TURN = 0.45
#: No sensor has a finer step than a turn in this many, 0.02 degrees.
MAX_COLUMNS = 18_000
#: A ring shows its own apex once its squared jumps in inverse reach, in median reaches, add up to well over this.
APEX_DAMPING = 0.5
#: A normal is taken over this many steps along the ring. One step is about as long as the noise.
NORMAL_STEPS = 4


class RayGrid(NamedTuple):
    """R rings from the lowest, by W columns anticlockwise, about a sensor at the origin.

    Attributes:
        reach: `[R, W]`, the horizontal distance of each ray's return, or 0 for none.
        slope: `[R, W]`, the tangent of each ray's elevation.
        azimuth: `[R, W]`, in radians, rising along each ring.
        apex: `[R]`, the height at which each ring's rays start.
        row: `[R, W]`, the point of the ring that is nearest to each ray in azimuth.
    """

    reach: np.ndarray
    slope: np.ndarray
    azimuth: np.ndarray
    apex: np.ndarray
    row: np.ndarray

    @property
    def step(self) -> float:
        """The angle between two columns."""
        return 2 * np.pi / self.reach.shape[1]

    @property
    def unit(self) -> float:
        """The median reach. Networks measure in it, so the cloud's own units do not matter."""
        return float(np.median(self.reach[self.reach > 0]))


def ray_points(reach: np.ndarray, slope: np.ndarray, azimuth: np.ndarray, apex: np.ndarray | float = 0) -> np.ndarray:
    """The returns `[..., 3]` of rays, which are described as in `RayGrid`."""
    return np.stack([reach * np.cos(azimuth), reach * np.sin(azimuth), apex + reach * slope], -1)


def ray_grid(pos: np.ndarray, ring: np.ndarray) -> RayGrid:
    """The grid of returns `pos [N, 3]`, whose `ring [N]` counts from 0 with none empty, or is -1 to leave one out."""
    x, y, z = pos.T
    reach, azimuth = np.sqrt(x * x + y * y), np.arctan2(y, x)
    rows = np.flatnonzero(ring >= 0)
    rows = rows[_along_rings(ring[rows], azimuth[rows]).argsort()]
    columns = _count_columns(np.diff(azimuth[rows])[np.diff(ring[rows]) == 0])
    step = 2 * np.pi / columns
    rows = rows[_first_echoes(_along_rings(ring[rows], azimuth[rows]) / step, reach[rows])]
    ring, azimuth, reach, z = ring[rows], azimuth[rows], reach[rows], z[rows]

    centers = (np.arange(columns) + _phases(ring, azimuth * columns)[:, None]) * step - columns // 2 * step
    nearest, turn = _nearest_in_ring(ring, azimuth, centers)
    apex = _apexes(ring, reach, z)
    return RayGrid(
        reach=np.where(np.abs(turn) < CATCH * step, reach[nearest], 0),
        slope=((z - apex[ring]) / reach)[nearest],
        azimuth=centers + turn.clip(-MAX_TURN * step, MAX_TURN * step) * (np.abs(turn) < CATCH * step),
        apex=apex,
        row=rows[nearest],
    )


def grid_normals(pos: np.ndarray, returned: np.ndarray) -> np.ndarray:
    """Unit normals `[R, W, 3]`, of either sign, at the ends `pos [R, W, 3]` of the rays that `returned [R, W]`.

    A return without neighbours is taken to face the sensor.
    """
    pos = np.where(returned[..., None], pos, np.nan)
    level = np.cross(pos, [0, 0, 1])
    along = _shorter(np.roll(pos, -NORMAL_STEPS, 1) - pos, pos - np.roll(pos, NORMAL_STEPS, 1), level)
    rise = np.diff(pos, axis=0, prepend=np.nan, append=np.nan)
    normal = np.cross(along, _shorter(rise[1:], rise[:-1], np.cross(level, pos)))
    normal = np.where(np.linalg.norm(normal, axis=2, keepdims=True) > 0, normal, pos)
    return normal / np.linalg.norm(normal, axis=2, keepdims=True)


def _shorter(first: np.ndarray, second: np.ndarray, neither: np.ndarray) -> np.ndarray:
    """Of the steps to either side, which may be NaN, the one that is less likely to cross a depth edge."""
    lengths = [np.nan_to_num(np.vecdot(step, step), nan=np.inf)[..., None] for step in (first, second)]
    shorter = np.where(lengths[0] < lengths[1], first, second)
    return np.where(np.isnan(shorter), neither, shorter)


def _along_rings(ring: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """A key that sorts by ring, and then by azimuth."""
    return ring * (4 * np.pi) + azimuth


def _count_columns(steps: np.ndarray) -> int:
    """The pulses in a turn, from the angles between each ring's returns. Half of those may be between echoes."""
    steps = steps[steps > 2 * np.pi / MAX_COLUMNS / 2]
    if not len(steps):
        raise ValueError("the returns of each ring all lie in one direction")
    steps = steps[steps > SAME_PULSE * np.percentile(steps, 70)]
    usual = np.percentile(steps, 50, method="nearest")
    single = steps[np.abs(steps - usual) < usual / 2]
    return min(round(2 * np.pi / single.mean()), MAX_COLUMNS)


def _first_echoes(place: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Which returns, at the sorted `place` in steps, are not behind another of their pulse."""
    together = np.diff(place) < SAME_PULSE
    first = np.ones(len(place), bool)
    first[1:] &= ~(together & (reach[1:] >= reach[:-1]))
    first[:-1] &= ~(together & (reach[:-1] > reach[1:]))
    return first


def _phases(ring: np.ndarray, cycle: np.ndarray) -> np.ndarray:
    """For each ring, the part of a step by which its pulses are off the whole steps. `cycle` is 2π for each step."""
    cycle = cycle.astype(np.float32)  # Several times faster, and exact to a thousandth of a step.
    own = np.bincount(ring, np.cos(cycle)) + 1j * np.bincount(ring, np.sin(cycle))
    common = own.sum()  # Rings that fire together must not fall to either side of half a step.
    return (np.angle(common) + np.angle(own * common.conj())) / (2 * np.pi)


def _nearest_in_ring(ring: np.ndarray, azimuth: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `centers [R, W]`, the nearest of its ring's sorted returns, and the angle to that."""
    rings = np.arange(len(centers))[:, None]
    first, stop = ring.searchsorted(rings), ring.searchsorted(rings, "right")
    after = _along_rings(ring, azimuth).searchsorted(_along_rings(rings, centers))
    wraps_back, wraps_on = after == first, after == stop
    before, after = np.where(wraps_back, stop, after) - 1, np.where(wraps_on, first, after)
    to_before = azimuth[before] - 2 * np.pi * wraps_back - centers
    to_after = azimuth[after] + 2 * np.pi * wraps_on - centers
    is_before = -to_before < to_after
    return np.where(is_before, before, after), np.where(is_before, to_before, to_after)


def _apexes(ring: np.ndarray, reach: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Each ring's apex, from how its elevation jumps where its reach does. A ring without jumps takes the others'.

    Differences between neighbours are blind to a slow bend, such as a correction for motion leaves.
    """
    unit = np.median(reach)
    jump = np.diff(unit / reach) * (np.diff(ring) == 0)
    shown = np.bincount(ring[1:], jump * np.diff(z / reach), ring[-1] + 1)
    weight = np.bincount(ring[1:], jump * jump, ring[-1] + 1)
    overall = shown.sum() / (weight.sum() + APEX_DAMPING)
    return unit * (shown + APEX_DAMPING * overall) / (weight + APEX_DAMPING)
