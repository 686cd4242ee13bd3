"""The triangles around each point of a surface, which tell its area exactly, and where it has voids.

They are those of the Delaunay triangulation, found from each point's Voronoi cell in its own tangent plane, so they
need no global structure. A point stands for the part of each triangle that is nearest to it, which is the mixed area of
Meyer et al. (2003).
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg._jit import kernel

NEIGHBORS = 16
#: The most triangles around one point. A random sample has 6 on average, and a point beside a denser region dozens.
CORNERS = 48
#: Rounds of looking for a cell's far neighbours. Each about halves what is left of a void.
ROUNDS = 12
#: A random sample has next to no void wider than this many spacings, so a narrower one is surface whatever its rim.
SMALL_VOID = 4
#: A wider void than this many spacings is the outside, or was seen to be empty.
WIDEST_VOID = 24
#: A point's neighbours lie in its plane if this share of their squared distances is off it: about 20 degrees.
FLAT = 0.12
#: A triangle across a void must face as its corner does, within this cosine. Others are skirts, as from roof to ground.
ALIGNED = 0.8
#: The step whose multiples spread most evenly over [0, 1).
GOLDEN_STEP = (math.sqrt(5) - 1) / 2


class Fans(NamedTuple):
    """T triangles, in the order of the points that they are around.

    Attributes:
        corners: `[T, 3]`. The first is that point.
        center: `[T, 2]`, where the corners' parts meet, as shares of the steps to the second and the third corner.
        area: `[T]`, that of the first corner's part.
        void: `[T]`, the width of the empty circle through the corners.
        spacing: `[N]`, about the square root of the area for each point.
    """

    corners: np.ndarray
    center: np.ndarray
    area: np.ndarray
    void: np.ndarray
    spacing: np.ndarray

    def sum(self, values: np.ndarray) -> np.ndarray:
        """For each point, the sum of `values [T]` over its triangles."""
        return np.bincount(self.corners[:, 0], values, len(self.spacing)).astype(float)


def find_fans(pos: np.ndarray, normal: np.ndarray, max_gap: float | None) -> Fans:
    """The fans of distinct points with unit normals, but for voids wider than `max_gap`, holes and borders."""
    tree = ops.SearchTree(pos)
    index, sq_distance = tree.nearest(1 + NEIGHBORS)
    spacing = np.sqrt(2 * np.pi * sq_distance[:, 1:].mean(1) / (1 + NEIGHBORS))
    widest = min(max_gap or np.inf, WIDEST_VOID * spacing.max())
    corners, void = _triangles(tree, normal, index[:, 1:], np.sqrt(sq_distance[:, -1]), widest)

    points, normals, rows = torch.from_numpy(pos).T, torch.from_numpy(normal).T, torch.from_numpy(corners)
    measured = _measure(ops.Taken(points, rows), ops.Taken(normals, rows[:, :1]))
    doubled_area, facing, *center = measured[..., 0].numpy()
    # Where the surface turns away all round the rim, as into a bolt hole, the void is a true opening.
    sq_height = _sq_heights(points[..., None], normals[..., None], ops.Taken(points, torch.from_numpy(index)))
    is_flat = sq_height[:, 0].numpy() < FLAT * sq_distance.sum(1)
    runs_on = is_flat[corners].any(1) & (facing > ALIGNED * doubled_area)
    kept = void <= np.where(runs_on, WIDEST_VOID, SMALL_VOID) * spacing[corners].mean(1)
    kept &= doubled_area > 0
    area = doubled_area * sum(center) / 4
    return Fans(corners[kept], np.stack(center, 1)[kept], area[kept], void[kept], spacing)


@ops.fused
def _sq_heights(pos: Tensor, normal: Tensor, near: Tensor) -> Tensor:
    return ((near - pos) * normal).sum(0).square().sum(-1, keepdim=True)


@ops.fused
def _measure(corners: Tensor, normal: Tensor) -> Tensor:
    """`[4, T, 1]` of `corners [3, T, 3]`: twice the area, twice that seen along the normal, and `Fans.center`.

    That is the circumcentre or, if it lies outside, the middle of the longest side.
    """
    a, b, c = (corners[..., corner : corner + 1] for corner in range(3))
    u, v = b - a, c - a
    cross = torch.stack([u[d - 2] * v[d - 1] - u[d - 1] * v[d - 2] for d in range(3)])
    opposite = torch.stack([side.square().sum(0) for side in (c - b, v, u)])
    opposite = opposite / opposite.sum(0)
    inside = opposite * (1 - 2 * opposite)
    on_side = torch.where(opposite < opposite.amax(0), torch.full_like(opposite, 1), 0.0)
    weights = torch.where(inside.amin(0) > 0, inside, on_side)
    areas = torch.stack([cross.square().sum(0).sqrt(), (cross * normal).sum(0).abs()])
    return torch.cat([areas, weights[1:] / weights.sum(0).clamp(min=1e-12)])


def sample_fans(pos: np.ndarray, fans: Fans, count: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`count [N]` points in each point's part, on a spiral that starts at `shift [N, 2]`; and each one's parent."""
    parent = np.arange(len(pos)).repeat(count)
    rank = np.arange(len(parent)) - (count.cumsum() - count)[parent]
    around = (shift[parent, 0] + rank * GOLDEN_STEP) % 1
    outwards = np.sqrt((shift[parent, 1] + rank) / count[parent])

    own = fans.corners[:, 0]
    shares = fans.area / fans.sum(fans.area).clip(np.finfo(float).tiny)[own]
    ends = shares.cumsum()
    first, stop = own.searchsorted(parent), own.searchsorted(parent, "right")
    wanted = ends[first] - shares[first] + around
    triangle = ends.searchsorted(wanted).clip(first, stop - 1)
    along = (1 - (ends[triangle] - wanted) / shares[triangle].clip(1e-12)).clip(0, 1)

    # A part's far edge runs from the middle of one side, through the centre, to the middle of the other.
    center = fans.center[triangle]
    past = along - center[:, 1] / center.sum(1)
    side = (past > 0).astype(int)
    half = np.take_along_axis(center, 1 - side[:, None], 1) / center.sum(1, keepdims=True)
    on_edge = center + (np.eye(2)[side] / 2 - center) * (abs(past[:, None]) / half.clip(1e-12)).clip(max=1)
    steps = pos[fans.corners[triangle, 1:]] - pos[parent, None]
    return pos[parent] + np.einsum("ms,msc->mc", outwards[:, None] * on_edge, steps), parent


def _triangles(
    tree: ops.SearchTree, normal: np.ndarray, near: np.ndarray, searched: np.ndarray, widest: float
) -> tuple[np.ndarray, np.ndarray]:
    """`Fans.corners` and `void`, up to `widest`. `near [N, k]` are all the points within `searched [N]` of each."""
    pos = tree.points
    first = np.cross(normal, np.eye(3)[abs(normal).argmin(1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    tangents = np.stack([first, np.cross(normal, first)], 1)
    rows, candidates, found = np.arange(len(pos)), np.ascontiguousarray(near), []
    for remaining in reversed(range(ROUNDS)):
        corners, vertex = _voronoi_cells(pos, tangents, rows, candidates, widest / 2)
        own, radius = corners[:, 0], np.hypot(*vertex.T)
        # A vertex is true if no point is nearer to it. One within half of the searched distance is known to be.
        far = np.flatnonzero(2 * radius > searched[own])
        nearest, sq_distance = tree.nearest(1, pos[own[far]] + np.einsum("ma,mac->mc", vertex[far], tangents[own[far]]))
        intruder = np.full(len(own), -1)
        intruder[far] = np.where(sq_distance[:, 0] < (1 - 1e-6) * radius[far] ** 2, nearest[:, 0], -1)
        rows = np.unique(own[intruder >= 0]) if remaining else rows[:0]
        again = np.isin(own, rows)
        is_true = (corners >= 0).all(1) & (intruder < 0) & (radius <= widest / 2) & ~again
        found.append((corners[is_true], 2 * radius[is_true]))
        if not len(rows):
            break
        cell = rows.searchsorted(own[again])
        slot = np.arange(len(cell)) - cell.searchsorted(cell)
        candidates = np.full((len(rows), 2 * CORNERS), -1)
        candidates[cell, slot], candidates[cell, CORNERS + slot] = corners[again, 1], intruder[again]
    corners, void = map(np.concatenate, zip(*found, strict=True))
    order = corners[:, 0].argsort(kind="stable")
    return corners[order], void[order]


@kernel(nogil=True)
def _voronoi_cells(
    pos: np.ndarray, tangents: np.ndarray, rows: np.ndarray, candidates: np.ndarray, half_side: float
) -> tuple[np.ndarray, np.ndarray]:
    """What the `candidates [M, c]` leave of a square about each of the points `rows`, in its tangent plane.

    Returns for each vertex `[V, 3]` the point and the two neighbours whose bisectors meet there, or -1 for the square's
    own edge; and the vertices `[V, 2]`.
    """
    corners, vertices, count = np.empty((len(rows) * CORNERS, 3), np.int64), np.empty((len(rows) * CORNERS, 2)), 0
    polygon, spare = np.empty((CORNERS + 2, 3)), np.empty((CORNERS + 2, 3))
    for cell in range(len(rows)):
        row, size = rows[cell], 4
        for corner in range(4):
            polygon[corner, 0] = half_side if corner in (0, 3) else -half_side
            polygon[corner, 1] = half_side if corner < 2 else -half_side
            polygon[corner, 2] = -1
        for other in candidates[cell]:
            if other < 0 or size >= CORNERS:
                continue
            u = v = sq_length = 0.0
            for axis in range(3):
                offset = pos[other, axis] - pos[row, axis]
                u += offset * tangents[row, 0, axis]
                v += offset * tangents[row, 1, axis]
                sq_length += offset * offset
            size = _cut(polygon, size, u, v, sq_length / 2, other, spare)
            polygon, spare = spare, polygon
        for corner in range(min(size, CORNERS)):
            corners[count, 0] = row
            corners[count, 1], corners[count, 2] = polygon[(corner + size - 1) % size, 2], polygon[corner, 2]
            vertices[count, 0], vertices[count, 1] = polygon[corner, 0], polygon[corner, 1]
            count += 1
    return corners[:count], vertices[:count]


@kernel(nogil=True)
def _cut(polygon: np.ndarray, size: int, u: float, v: float, limit: float, other: int, out: np.ndarray) -> int:
    """Keep the part with u x + v y ≤ limit. A row is a vertex's x and y, and the neighbour behind its next edge."""
    count = 0
    for corner in range(size):
        x, y, edge = polygon[corner, 0], polygon[corner, 1], polygon[corner, 2]
        next_x, next_y = polygon[(corner + 1) % size, 0], polygon[(corner + 1) % size, 1]
        over, next_over = u * x + v * y - limit, u * next_x + v * next_y - limit
        # The margin keeps a bisector that only touches the cell, as on a grid or a second time, from adding an edge.
        is_in, next_is_in = over <= 1e-7 * limit, next_over <= 1e-7 * limit
        if is_in and count < len(out):
            out[count, 0], out[count, 1], out[count, 2] = x, y, edge
            count += 1
        if is_in != next_is_in and count < len(out):
            share = min(max(over / (over - next_over), 0.0), 1.0)
            out[count, 0], out[count, 1] = x + share * (next_x - x), y + share * (next_y - y)
            out[count, 2] = other if is_in else edge
            count += 1
    return count
