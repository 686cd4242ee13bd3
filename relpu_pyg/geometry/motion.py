"""Straightening the rings of a sweep that was corrected for the vehicle's motion.

The correction moves each return by the sensor's travel at the time of its pulse, which bends the rings by up to a few
degrees. The bend is linear in the velocity, so least squares on how each ring climbs from point to point finds it.
"""

import numpy as np
from scipy.spatial import KDTree

from relpu_pyg.geometry.cones import Sights

#: Pairs are taken from this many wedges about the sensor, with about this many points in all, or this share.
WEDGES, WEDGE_POINTS, WEDGE_SHARE = 8, 3000, 0.13
#: A point's partner is this many places down its neighbours: two steps along its ring, which is above rounding.
PARTNER = 4
#: Azimuth counts this much less than elevation in that search, so that it stays on the ring.
AZIMUTH_WEIGHT = 0.07
#: A ring climbs by less than this for each unit of azimuth.
MAX_CLIMB = 0.035
#: In a sweep, at least this share of the pairs do. In a cloud without rings, three in ten do by chance.
MIN_LEVEL = 0.5
#: The azimuths at which sensors start a turn: behind, ahead, and to either side.
SEAMS = (np.pi, 0, np.pi / 2, -np.pi / 2)
#: Rounds of least squares, in each of which the pairs that fit worst count for less.
ROUNDS = 4
#: The fit is linear, and the bend not quite, so the motion is taken out in this many steps.
STEPS = 3
#: Returns within this share of the median range are left out. They would lead the fit, and may be on the vehicle.
NEAR = 0.3


def pairs_along_rings(sights: Sights, azimuth: np.ndarray) -> np.ndarray | None:
    """Rows `[2, P]` of points that are a little apart on one ring, or None if the points lie on no rings."""
    share = max(WEDGE_SHARE, WEDGE_POINTS / len(azimuth))
    rows = np.flatnonzero((azimuth * (WEDGES / 2 / np.pi) + 0.25) % 1 < share)  # Off the seams, where a ring jumps.
    if len(rows) <= PARTNER:
        return None
    place = np.stack([AZIMUTH_WEIGHT * azimuth[rows], sights.elevation[rows]], 1)
    partner = KDTree(place, balanced_tree=False).query(place, [PARTNER + 1])[1][:, 0]
    across, up = np.abs(place[partner] - place).T
    is_level = up <= MAX_CLIMB / AZIMUTH_WEIGHT * across
    return np.stack([rows, rows[partner]])[:, is_level] if is_level.mean() > MIN_LEVEL else None


def without_motion(pos: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The points as the sensor measured them, under the steady motion that best explains the `pairs`."""
    distance = np.linalg.norm(pos[pairs], axis=2).min(0)
    pairs = pairs[:, distance > NEAR * np.median(distance)]
    seam = min(SEAMS, key=lambda seam: _fit_motion(pos[pairs], seam)[0])
    for _ in range(STEPS):
        _, amounts = _fit_motion(pos[pairs], seam)
        velocity, (pitch, roll), shift = np.split(amounts, [3, 5])
        time = _time(np.arctan2(pos[:, 1], pos[:, 0]), seam)
        pos = pos - time[:, None] * velocity - np.append(shift, 0)
        pos[:, 2] -= time * (pitch * pos[:, 0] + roll * pos[:, 1])
    return pos


def _time(azimuth: np.ndarray, seam: float) -> np.ndarray:
    """From -0.5 to 0.5 over a turn."""
    turns = (azimuth - seam) / (2 * np.pi)
    return turns - np.floor(turns) - 0.5


def _fit_motion(pairs: np.ndarray, seam: float) -> tuple[float, np.ndarray]:
    """For points `[2, P, 3]`, the misfit and the motion: its velocity, rates of pitch and roll, and a shift in x and y.

    The shift stands for a correction to another time than the middle of the turn.
    """
    (elevation, parallax), azimuth = Sights.of(pairs), np.arctan2(pairs[..., 1], pairs[..., 0])
    cos, sin, time = np.cos(azimuth), np.sin(azimuth), _time(azimuth, seam)
    outwards = -parallax * np.tan(elevation)  # The change in elevation for a step away from the sensor.
    moving = [time * effect for effect in (outwards * cos, outwards * sin, parallax, cos, sin)]
    # The last two are the sensor's own: the height of its apexes, and how that varies from beam to beam.
    effects = np.stack([*moving, outwards * cos, outwards * sin, parallax, outwards], 2)
    misfit, amounts = _fit(effects[1] - effects[0], elevation[1] - elevation[0])
    return misfit, amounts[:-2]


def _fit(effects: np.ndarray, climb: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean misfit, and the amounts of the `effects [P, E]` that give the `climb [P]`."""
    weight = np.ones(len(climb))
    for _ in range(ROUNDS):
        weighted = effects.T * weight
        amounts = np.linalg.lstsq(weighted @ effects, weighted @ climb)[0]
        misfit = np.abs(climb - effects @ amounts)
        weight = 1 / (1 + (misfit / (2 * np.median(misfit) + 1e-12)) ** 2)
    return float(misfit.mean()), amounts
