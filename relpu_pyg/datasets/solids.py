"""Scenes of boxes, cylinders and ellipsoids, and rays cast into them."""

import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from relpu_pyg._jit import kernel


class Form(IntEnum):
    """Each spans -1 to 1 along its own three axes."""

    BOX = 0
    CYLINDER = 1
    ELLIPSOID = 2


class Solids:
    """A scene under construction, in metres, with z up."""

    def __init__(self) -> None:
        self.rows: list[tuple[float, ...]] = []

    def add(
        self,
        form: Form,
        center: Sequence[float],
        size: Sequence[float],
        yaw: float = 0,
        pitch: float = 0,
        free_path: float = 0,
        dark: float = 0,
    ) -> None:
        """Add a solid of the full extents `size`, pitched about its y axis and then turned about z.

        A ray goes a mean `free_path` into it, as into foliage. The share `dark` of those that it stops never return.
        """
        self.rows.append((form, *center, *size, yaw, pitch, free_path, dark))

    def cast(
        self, origin: np.ndarray, direction: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distance to what each ray meets, or infinity, and how `dark` that is.

        The unit `direction [W, R, 3]` are W narrow fans of R rays each, and those of ring r start at `origin[r]`.
        """
        table = np.array(self.rows)
        form, center, half, (yaw, pitch, free_path, dark) = table[:, 0], table[:, 1:4], table[:, 4:7] / 2, table.T[7:]
        axes = _axes(yaw, pitch)
        to_unit = axes / half[:, :, None]
        starts = np.einsum("sij,srj->sri", to_unit, origin - center[:, None])
        crossed = _crossed_by_fans(center, axes * half[:, :, None], direction)
        distance, solid = _cast(form.astype(np.int64), to_unit, starts, free_path, crossed, direction, rng)
        return distance, dark[solid]


def _axes(yaw: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """`[S, 3, 3]`, each solid's own axes as rows."""
    cos_yaw, sin_yaw, cos_pitch, sin_pitch = np.cos(yaw), np.sin(yaw), np.cos(pitch), np.sin(pitch)
    rows = [
        [cos_yaw * cos_pitch, sin_yaw * cos_pitch, -sin_pitch],
        [-sin_yaw, cos_yaw, np.zeros_like(yaw)],
        [cos_yaw * sin_pitch, sin_yaw * sin_pitch, cos_pitch],
    ]
    return np.array(rows).transpose(2, 0, 1)


def _crossed_by_fans(center: np.ndarray, half_axes: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """`[W, S]`: whether each solid's box is near the plane of each fan, and not wholly behind the sensor."""
    normal = np.cross(direction[:, 0], direction[:, -1])
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    ahead = direction[:, direction.shape[1] // 2]
    slack = 0.3 + 0.02 * np.linalg.norm(center, axis=1)  # A fan's rays are not quite in one plane, nor from one point.

    def extent(axis: np.ndarray) -> np.ndarray:
        return sum(np.abs(axis @ half_axes[:, number].T) for number in range(3)) + slack

    return (np.abs(normal @ center.T) < extent(normal)) & (ahead @ center.T > -extent(ahead))


@kernel(error_model="numpy")
def _cast(
    form: np.ndarray,
    to_unit: np.ndarray,
    starts: np.ndarray,
    free_path: np.ndarray,
    crossed: np.ndarray,
    direction: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    distance = np.full(direction.shape[:2], np.inf)
    met = np.zeros(direction.shape[:2], np.int64)
    for fan in range(len(direction)):
        for solid in np.flatnonzero(crossed[fan]):
            matrix = to_unit[solid]
            for ring in range(direction.shape[1]):
                x, y, z = direction[fan, ring]
                heading = (
                    matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z,
                    matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z,
                    matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z,
                )
                start = (starts[solid, ring, 0], starts[solid, ring, 1], starts[solid, ring, 2])
                enter, leave = _span(form[solid], start, heading)
                if 0 < enter < min(leave, distance[fan, ring]):
                    stop = enter + free_path[solid] * rng.exponential() if free_path[solid] else enter
                    if stop < min(leave, distance[fan, ring]):
                        distance[fan, ring], met[fan, ring] = stop, solid
    return distance, met


@kernel(error_model="numpy", inline="always")
def _span(form: int, start: tuple[float, float, float], heading: tuple[float, float, float]) -> tuple[float, float]:
    """The distances at which a ray enters and leaves a unit solid. It misses if the second is not the greater."""
    round_axes = 0 if form == Form.BOX else 2 if form == Form.CYLINDER else 3
    enter, leave = -np.inf, np.inf
    square = along = off = 0.0
    for axis in range(3):
        if axis < round_axes:
            square += heading[axis] ** 2
            along += heading[axis] * start[axis]
            off += start[axis] ** 2
        else:
            first, second = (-1 - start[axis]) / heading[axis], (1 - start[axis]) / heading[axis]
            enter, leave = max(enter, min(first, second)), min(leave, max(first, second))
    if round_axes:
        root = math.sqrt(max(along * along - square * (off - 1), 0))
        enter, leave = max(enter, (-along - root) / square), min(leave, (-along + root) / square)
    return enter, leave
