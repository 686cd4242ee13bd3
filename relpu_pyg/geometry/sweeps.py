"""Whether a cloud is one sweep of a spinning LiDAR, and if so its rays."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from relpu_pyg import io
from relpu_pyg.geometry.cones import MAX_RINGS, MIN_RINGS
from relpu_pyg.geometry.rays import RayGrid, ray_grid
from relpu_pyg.geometry.rings import MIN_RING_POINTS, find_rings, is_return, surrounds_origin

#: No one sweep has more returns: 128 beams of 3,600 rays, with two returns each.
MAX_SWEEP_POINTS = 1_000_000
#: The names, by `io.plain_name`, under which drivers write each return's beam.
RING_FIELDS = ("ring", "ringid", "laserid", "lasernumber", "beam", "channel")
#: In a sweep, this share of the rays lie in the order of their rings, and run on from the ray before.
MIN_ORDERLY = 0.9
#: A ray runs on from the one before if their slopes differ by less than this share of the gap between rings.
MAX_KINK = 0.25
#: Nearer than this many times the sensor's height above the ground, a thing may be the vehicle: 2.2 m on a car.
BODY_HEIGHTS = 1.25
#: But it is also within this share of the median reach, which spares the walls of a room.
BODY_REACH = 0.25
#: Neighbouring returns whose reaches differ by more than this share are on different things.
BODY_JUMP = 0.15


class Sweep(NamedTuple):
    """The `grid` of rays in the sensor's frame, and each point's `ring` in it, or -1 for a point that is no return.

    The sensor stands at `origin [3]`, its axes are the columns of `axes [3, 3]`, and `scale` is `io.axis_scale`.
    """

    grid: RayGrid
    ring: np.ndarray
    origin: np.ndarray
    axes: np.ndarray
    scale: np.ndarray

    def to_sensor(self, pos: np.ndarray) -> np.ndarray:
        """Points from the cloud's frame to the sensor's."""
        return _to_sensor(pos, self.origin, self.axes, self.scale)

    def to_cloud(self, pos: np.ndarray) -> np.ndarray:
        """Points from the sensor's frame to the cloud's."""
        return pos @ (self.axes.T / self.scale) + self.origin


def ring_field(cloud: io.Cloud) -> str | None:
    """The name of the field that says which beam each point came from."""
    named = {io.plain_name(name): name for name, values in cloud.fields.items() if values.ndim == 1}
    return next((named[word] for word in RING_FIELDS if word in named), None)


def find_sweep(cloud: io.Cloud, sensor: Sequence[float] | None = None) -> Sweep | None:
    """The cloud as a sweep, if it is one about `sensor`, or else about the place that its file gives, or the origin.

    Rings that the file states are believed only if the points bear them out. A merged map may have a `ring` field too.
    """
    if not MIN_RINGS * MIN_RING_POINTS <= len(cloud) <= MAX_SWEEP_POINTS:
        return None
    scale, surface = io.axis_scale(cloud), io.is_surface(cloud)
    for origin, axes in _poses(cloud.header or io.Header(), sensor):
        pos = _to_sensor(cloud.pos, origin, axes, scale)
        returned = is_return(pos)
        if not surrounds_origin(pos[returned & surface]):
            continue
        for label in _ring_labels(cloud, pos):
            ring = _number_rings(pos, label, returned, surface)
            if ring is not None and _is_orderly(grid := ray_grid(pos, np.where(surface, ring, -1))):
                return Sweep(grid, ring, origin, axes, scale)
    return None


def vehicle_body(grid: RayGrid) -> np.ndarray:
    """`[R, W]`: the rays that end on what carries the sensor. That is near it, and part of nothing far."""
    reach, returned = grid.reach, grid.reach > 0
    height = -np.percentile((reach * grid.slope)[returned], 10)
    near = min(BODY_HEIGHTS * height, BODY_REACH * grid.unit)
    body = np.zeros(reach.shape, bool)
    for ring in np.flatnonzero((returned & (reach < near)).any(1)):
        reaches = reach[ring, returned[ring]]
        starts = np.abs(reaches - np.roll(reaches, 1)) > BODY_JUMP * reaches
        thing = starts.cumsum() % max(1, starts.sum())  # The last one goes on round the turn, into the first.
        goes_further = np.bincount(thing, reaches > 1.5 * near) > 0
        body[ring, returned[ring]] = (reaches < near) & ~goes_further[thing]
    return body


def _to_sensor(pos: np.ndarray, origin: np.ndarray, axes: np.ndarray, scale: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return (pos - origin) @ (scale[:, None] * axes)


def _poses(header: io.Header, sensor: Sequence[float] | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The places and axes that the sensor may have. A file may give its pose, and yet keep the points in its frame."""
    if sensor is not None:
        yield np.array(sensor, float), np.eye(3)
        return
    if header.sensors is not None and len(header.sensors) == 1:
        turn = header.viewpoint[3:] if header.viewpoint else ()
        is_turned = np.isfinite(turn).all() and any(turn[1:])
        if is_turned or header.sensors.any():
            yield header.sensors[0], Rotation.from_quat(turn, scalar_first=True).as_matrix() if is_turned else np.eye(3)
    yield np.zeros(3), np.eye(3)


def _ring_labels(cloud: io.Cloud, pos: np.ndarray) -> Iterator[np.ndarray]:
    """Labels that may tell the rings apart, the cheapest first."""
    if (name := ring_field(cloud)) and cloud.fields[name].dtype.kind in "iuf":
        yield cloud.fields[name]
    if cloud.header and cloud.header.rows and len(pos) % cloud.header.rows == 0:
        row, column = np.divmod(np.arange(len(pos)), len(pos) // cloud.header.rows)
        yield row if row[-1] < column[-1] else column
    if (rings := find_rings(pos)) is not None:
        yield rings.ring


def _number_rings(pos: np.ndarray, label: np.ndarray, returned: np.ndarray, surface: np.ndarray) -> np.ndarray | None:
    """The labels as numbers from the lowest ring, if they are as many as a sensor's rings."""
    rows = np.flatnonzero(returned & surface)
    names, group, sizes = np.unique(label[rows], return_inverse=True, return_counts=True)
    if not MIN_RINGS <= len(names) <= min(MAX_RINGS, len(rows) / MIN_RING_POINTS):
        return None
    x, y, z = pos[rows].T
    reach = np.sqrt(x * x + y * y)
    slope = np.bincount(group, z) / np.bincount(group, reach)  # Far returns count most: an apex tilts them least.
    ring = slope.argsort().argsort()[names.searchsorted(label).clip(max=len(sizes) - 1)]
    return np.where(returned, ring, -1)


def _is_orderly(grid: RayGrid) -> bool:
    """Whether the rings are smooth, and lie above each other all the way round."""
    returned = grid.reach > 0
    gaps = np.diff(grid.slope, axis=0)[returned[1:] & returned[:-1]]
    kinks = np.abs(np.diff(grid.slope))[returned[:, 1:] & returned[:, :-1]]
    if min(len(gaps), len(kinks)) < returned.sum() / 4:
        return False
    return bool(min(np.mean(gaps > 0), np.mean(kinks < MAX_KINK * gaps.mean())) > MIN_ORDERLY)
