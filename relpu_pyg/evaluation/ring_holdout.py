"""Scoring on a LiDAR sweep: withhold whole rings, and see how well they are recovered."""

from collections.abc import Callable, Mapping

import numpy as np

from relpu_pyg.evaluation.scores import Scores
from relpu_pyg.geometry.cones import MIN_RINGS
from relpu_pyg.geometry.points import nearest
from relpu_pyg.geometry.rays import ray_grid, ray_points

#: From the kept returns `[N, 3]`, their rings `[N]` and the factor, to a dense sweep.
RingMethod = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
#: A phantom lies this far, in median ranges, in front of each of so many returns that are nearest in direction.
PHANTOM_MARGIN, PHANTOM_RETURNS = 0.02, 24
#: Interpolation takes a difference in reach of this share for a depth edge, unless it is as level as this.
EDGE, LEVEL = 0.15, 0.15


def score_ring_holdout(
    pos: np.ndarray, ring: np.ndarray, methods: Mapping[str, RingMethod], factor: int
) -> dict[str, Scores]:
    """Keep one ring in `factor` of a sweep about the origin, and score each method's filling of the gaps.

    `ring [N]` counts from the lowest, and is -1 for a point to leave out. A row `input` is for the kept rings alone.
    """
    rings = ring.max() + 1
    if factor != int(factor) or not 2 <= factor <= (rings - 1) / (MIN_RINGS - 1):
        raise ValueError(
            f"the ratio must be a whole number from 2 that leaves {MIN_RINGS} of the sweep's {rings} rings"
        )
    inside = (ring >= 0) & (ring <= ring.max() // factor * factor)  # Above the last kept ring there is no gap.
    pos, ring, factor = pos[inside], ring[inside], int(factor)
    keep, distance = ring % factor == 0, np.linalg.norm(pos, axis=1)

    def score(out: np.ndarray) -> Scores:
        missed, stray, own = nearest(out, pos[~keep])[0], nearest(pos, out)[0], np.linalg.norm(out, axis=1)
        around = nearest(pos / distance[:, None], out / own[:, None], PHANTOM_RETURNS)[1]
        return {
            "points": len(out),
            "missed": float(missed.mean()),
            "missed_p95": float(np.percentile(missed, 95)),
            "stray": float(stray.mean()),
            "phantom": float(100 * np.mean(own < distance[around].min(1) - PHANTOM_MARGIN * np.median(distance))),
        }

    rows = {name: score(method(pos[keep], ring[keep] // factor, factor)) for name, method in methods.items()}
    return {"input": score(pos[keep]), **rows}


def interpolate_rings(pos: np.ndarray, ring: np.ndarray, factor: int) -> np.ndarray:
    """The returns and `factor - 1` new rings in each gap, straight between two returns, or at an edge on one side."""
    grid = ray_grid(pos, ring)
    both = (grid.reach[:-1] > 0) & (grid.reach[1:] > 0)
    planes = np.stack([grid.reach, grid.slope, grid.azimuth, np.broadcast_to(grid.apex[:, None], grid.reach.shape)])
    low, high = planes[:, :-1][:, both], planes[:, 1:][:, both]
    outwards, upwards = np.abs(high[0] - low[0]), np.abs(high[0] * high[1] - low[0] * low[1])
    is_ground = (high[1] < 0) & (upwards < LEVEL * outwards) & (upwards < -LEVEL * low[0] * low[1])
    is_edge = (outwards > EDGE * np.minimum(low[0], high[0])) & ~is_ground
    parts = [pos]
    for place in np.arange(1, factor) / factor:
        straight = 1 / ((1 - place) / low[0] + place / high[0])
        reach = np.where(is_edge, (low if place <= 0.5 else high)[0], straight)
        parts.append(ray_points(reach, *(low + place * (high - low))[1:]))
    return np.concatenate(parts)
