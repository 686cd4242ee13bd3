"""A spinning LiDAR of random make, in a generated place."""

import numpy as np
from scipy.spatial.transform import Rotation

from relpu_pyg.datasets.places import field, room, street
from relpu_pyg.geometry.rays import RayGrid, ray_points

#: Each kind of place, its share of the sweeps, and the range of the sensor's height in it.
PLACES = ((street, 0.55, (1.4, 2.3)), (field, 0.2, (0.6, 2.2)), (room, 0.25, (0.4, 1.8)))
#: The lowest and highest beams of common sensors, in degrees, and their numbers of beams.
FANS = (
    (-25, 3, 64),
    (-25, 3, 64),
    (-15, 15, 64),
    (-31, 11, 32),
    (-31, 11, 64),
    (-22, 22, 128),
    (-11, 11, 128),
    (-45, 45, 64),
)
#: Their pulses in a turn.
COLUMNS = (900, 1024, 1800, 2048, 2200)


def simulate_sweep(rng: np.random.Generator, columns: int | None = None) -> tuple[RayGrid, float]:
    """A sweep in metres, or as many `columns` of one, and the angle between its columns."""
    build, _, heights = PLACES[rng.choice(len(PLACES), p=[share for _, share, _ in PLACES])]
    place, turn = build(rng), int(rng.choice(COLUMNS))
    step, slope = 2 * np.pi / turn, np.tan(_elevations(rng))
    stagger = rng.uniform(-0.5, 0.5, len(slope)) * (rng.random() < 0.6)
    azimuth = (np.arange(columns or turn)[:, None] + stagger) * step  # [W, R]

    direction = ray_points(np.ones_like(azimuth), slope, azimuth)
    stretch = np.linalg.norm(direction, axis=2)
    tilt = rng.normal(0, np.radians(1 if rng.random() < 0.85 else 7), 2)
    pose = Rotation.from_euler("xyz", [*tilt, rng.uniform(0, 2 * np.pi)]).as_matrix()
    origin = np.tile([0, 0, rng.uniform(*heights)], (len(slope), 1))
    distance, dark = place.cast(origin, direction / stretch[..., None] @ pose.T, rng)

    reach = np.where(_returns(distance, dark, rng), (distance + _range_errors(distance.shape, rng)) / stretch, 0)
    slopes, rows = np.broadcast_to(slope, reach.shape), np.arange(reach.size).reshape(reach.shape)
    return RayGrid(reach.clip(0).T, slopes.T, azimuth.T, np.zeros(len(slope)), rows.T), step


def _elevations(rng: np.random.Generator) -> np.ndarray:
    low, high, beams = FANS[rng.integers(len(FANS))]
    place = np.linspace(0, 1, beams) + rng.normal(0, 0.06 / beams, beams)
    degrees = low + (high - low) * place
    if rng.random() < 0.25:  # Beams that crowd about the horizon.
        degrees *= 0.35 + 0.65 * (degrees / low) ** 2
    return np.radians(degrees)


def _returns(distance: np.ndarray, dark: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Echoes fade towards the sensor's range, and sooner on level surfaces, which the far rings graze."""
    with np.errstate(invalid="ignore"):
        grazing = np.nan_to_num(np.abs(np.gradient(np.log(distance), axis=1)), posinf=0).clip(0, 0.1)
    fading = distance * (1 + rng.uniform(0, 12) * grazing) / rng.uniform(60, 150)
    chance = (1 - dark) * (1 - 0.1 * rng.random() ** 3) * (4 - 4 * fading).clip(0, 1)
    return (rng.random(distance.shape) < chance) & (distance > 0.4)


def _range_errors(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Noise of 3 to 25 mm, and in some sensors a bias of each beam's own."""
    bias = rng.normal(0, 0.02 * rng.random() ** 2, shape[1])
    return rng.normal(0, rng.uniform(0.003, 0.025), shape) + bias
