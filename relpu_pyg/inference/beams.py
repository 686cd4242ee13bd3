"""Where a sweep's new rings lie, and what a network finds along their rays."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import PchipInterpolator

from relpu_pyg.geometry.rays import RayGrid, ray_points
from relpu_pyg.geometry.sweeps import vehicle_body
from relpu_pyg.models import NewRings, Rays, ReLPU, SweepBackbone

#: A ratio this far above a whole number gets one more ring in each gap, and some rays go without a point.
ROUND_UP = 0.25
#: Up to this ratio all is spent on rings. Beyond it, rings and the points along them close up together.
RINGS_FIRST = 8
#: Two neighbours in a ring are on one surface if their reaches differ by less than this share, which covers noise,
#: or by less than this many steps, as on a wall that is seen at 11 degrees.
SAME_SURFACE, SAME_SURFACE_STEPS = 0.02, 5
#: The most points that are made at once.
CHUNK_POINTS = 1_000_000


class DenseRings(NamedTuple):
    """The measured rings and the new ones, D in all, from the lowest.

    Attributes:
        pos: `[D, W, 3]`, where each ray ends in the sensor's frame.
        reach: `[D, W]`, as in `RayGrid`. It is 0 for a ray that is to have no point, or that ends on the vehicle.
        below: `[D]`, the measured ring that each ring is, or that lies below it.
        is_new: `[D]`.
    """

    pos: np.ndarray
    reach: np.ndarray
    below: np.ndarray
    is_new: np.ndarray


class NewPoints(NamedTuple):
    """Points `pos [M, 3]` in the sensor's frame, each at, or just after, a `ring` and `column` of `DenseRings`."""

    pos: np.ndarray
    ring: np.ndarray
    column: np.ndarray


def rings_for_ratio(grid: RayGrid, ratio: float) -> np.ndarray:
    """The number of new rings in each gap. It is the same in all, so a sensor's finest part stays its finest."""
    gaps = np.diff(_elevations(grid))
    when_square = math.sqrt(ratio * abs(np.median(gaps)) / grid.step)
    return np.full(len(gaps), max(1, math.ceil(min(ratio, max(RINGS_FIRST, when_square)) - 1 - ROUND_UP)))


def rings_for_beams(grid: RayGrid, beams: int) -> np.ndarray:
    """As `rings_for_ratio`, to make `beams` in all. Those that are left over go to the widest gaps."""
    gaps = np.diff(_elevations(grid))
    if beams <= len(grid.reach):
        raise ValueError(f"{beams} beams were asked for, but the sweep already has {len(grid.reach)}")
    each, left_over = divmod(beams - len(grid.reach), len(gaps))
    return each + ((-gaps).round(4).argsort(kind="stable").argsort() < left_over)


@torch.inference_mode()
def cast_rings(model: ReLPU, grid: RayGrid, per_gap: np.ndarray) -> DenseRings:
    """The sweep with `per_gap [R - 1]` new rings between each two."""
    assert isinstance(model.backbone, SweepBackbone)
    below, place = _places(grid, per_gap)
    is_new = place > 0
    body, unit, like = vehicle_body(grid), grid.unit, next(model.parameters())
    measured = np.where(body, 0, grid.reach)

    def tensor(values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(like)

    batch = torch.zeros(len(measured), dtype=torch.long, device=like.device)
    rays = Rays(tensor(measured / unit), tensor(grid.slope), tensor(np.full(len(measured), grid.step)), batch)
    hits = model.backbone.cast(rays, NewRings(torch.from_numpy(below[is_new]).to(batch), tensor(place[is_new])))
    above = np.minimum(below + 1, len(measured) - 1)
    reach = measured[below]
    reach[is_new] = (hits.reach * (hits.returns > 0)).cpu().numpy() * unit * ~(body[below] | body[above])[is_new]

    def between(values: np.ndarray) -> np.ndarray:
        return values[below] + place[:, None] * (values[above] - values[below])

    pos = ray_points(reach, between(grid.slope), between(grid.azimuth), between(grid.apex[:, None]))
    return DenseRings(pos, reach, below, is_new)


def on_new_rings(rings: DenseRings, most: int) -> NewPoints:
    """The returns of the new rings, or an even choice of `most` of them."""
    rays = np.flatnonzero((rings.reach > 0) & rings.is_new[:, None])
    if len(rays) > most:
        rays = rays[np.arange(most) * len(rays) // max(most, 1)]
    return NewPoints(rings.pos.reshape(-1, 3).take(rays, 0), *np.divmod(rays, rings.reach.shape[1]))


def along_rings(rings: DenseRings, count: int) -> Iterator[NewPoints]:
    """`count` more points, evenly between those neighbours in any ring that lie on one surface."""
    if not count:
        return
    columns, flat = rings.reach.shape[1], rings.pos.reshape(-1, 3)
    jump = max(SAME_SURFACE, SAME_SURFACE_STEPS * 2 * np.pi / columns)
    links = np.flatnonzero(np.abs(np.diff(rings.reach, append=0)) < jump * rings.reach)
    if not len(links):
        raise ValueError("no two neighbouring returns of the sweep lie on one surface")
    for start in range(0, count, CHUNK_POINTS):
        number = np.arange(start, min(start + CHUNK_POINTS, count))
        link = number * len(links) // count
        first, stop = (-(-edge * count // len(links)) for edge in (link, link + 1))  # The link's own run of numbers.
        share = ((number - first + 1) / (stop - first + 1))[:, None]
        ray = links[link]
        yield NewPoints((1 - share) * flat.take(ray, 0) + share * flat.take(ray + 1, 0), *np.divmod(ray, columns))


def _elevations(grid: RayGrid) -> np.ndarray:
    return np.arctan(grid.slope.mean(1))


def _places(grid: RayGrid, per_gap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each ring, measured or new: the measured one at or below it, and its share of the slope to the next.

    Where a sensor's gaps widen from ring to ring, the new ones widen with them.
    """
    below = np.repeat(np.arange(len(per_gap)), per_gap + 1)
    share = (np.arange(len(below)) - below.searchsorted(below)) / (per_gap + 1)[below]
    angle = np.sort(_elevations(grid))
    slope, new_slope = np.tan(angle), np.tan(PchipInterpolator(np.arange(len(angle)), angle)(below + share))
    place = (new_slope - slope[below]) / np.diff(slope)[below].clip(1e-9)
    return np.append(below, len(per_gap)), np.append(np.where(share > 0, place.clip(1e-3, 1 - 1e-3), 0), 0)
