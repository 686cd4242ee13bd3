"""Exact shortest paths on a triangle mesh, out to a radius.

This is window propagation as in Chen and Han (1990), with the filters of Xin and Wang (2009). Half-edge h = 3f + i
runs from corner i of face f to the next corner. In its frame the start is (0, 0), the end is (length, 0), and the
face's apex lies at y > 0. A window is a stretch [x0, x1] of a half-edge that straight lines from one unfolded source
(sx, sy < 0) cross on their way into the face. A source with sy >= 0 lies in the face itself and sees all of it: the
seed, or a vertex at which paths can bend.
"""

import heapq
import math
from collections.abc import Iterator

import numpy as np

from relpu_pyg._jit import kernel

#: For one seed. It ends the search on a mesh so tangled that its windows would go on multiplying.
MAX_WINDOWS = 20_000_000


class Geodesics:
    """Connectivity and flattened triangles of a welded mesh, which may be open, non-manifold or wound either way."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        self._start, end = faces.ravel(), np.roll(faces, -1, 1).ravel()
        length = np.linalg.norm(vertices[self._start] - vertices[end], axis=1).reshape(-1, 3)
        self._slack = 1e-9 * length.mean()
        length += self._slack  # gives collinear triangles a height, so that paths cross them
        after, before = np.roll(length, -1, 1), np.roll(length, 1, 1)
        apex_x = (length**2 + before**2 - after**2) / (2 * length)
        apex_y = np.sqrt(np.maximum(before**2 - apex_x**2, self._slack**2))
        self._frames = np.stack([length, apex_x, apex_y], 2).reshape(-1, 3)

        edge = np.minimum(self._start, end) * len(vertices) + np.maximum(self._start, end)
        self._same_edge, self._same_start = _cycles(edge), _cycles(self._start)
        rows = np.arange(len(edge))
        on_border = self._same_edge == rows
        branching = self._same_edge[self._same_edge] != rows
        irregular = on_border | branching
        # A shortest path bends only at a saddle, whose angles add up to more than a turn, or at an irregular edge.
        angle_sum = np.bincount(self._start, np.arctan2(apex_y, apex_x).ravel())
        self._bends = angle_sum > 2 * np.pi + 1e-6
        self._bends[self._start[irregular]] = self._bends[end[irregular]] = True

    def distances(
        self, seed_face: np.ndarray, seed_weights: np.ndarray, face: np.ndarray, weights: np.ndarray, radius: float
    ) -> Iterator[np.ndarray]:
        """For each seed, the distances `[N]` to the points. Those beyond `radius` may be too large, or infinite.

        Seeds and points are given by face and barycentric weights; a seed lies strictly inside its face.
        """
        order = face.argsort()
        first = np.searchsorted(face[order], np.arange(len(self._start) // 3 + 1))
        # For each half-edge, the five numbers of the last window on it, and the seed that it came from.
        last_window = np.full((len(self._start), 6), -1.0)
        mesh = self._start, self._frames, self._same_edge, self._same_start, self._bends
        for run, (f, (_, u, v)) in enumerate(zip(seed_face, seed_weights, strict=True)):
            length, apex_x, apex_y = self._frames[3 * f]
            seed = (0.0, 3 * int(f), 0.0, 0.0, u * length + v * apex_x, v * apex_y, 0.0)
            at_vertex, at_point = np.full(len(self._bends), np.inf), np.full(len(face), np.inf)
            args = first, order, weights, float(radius), self._slack, float(run), last_window, at_vertex, at_point
            if not _propagate(seed, *mesh, *args):
                raise ValueError("the mesh is too dense or too tangled for geodesic disks; simplify it or skip them")
            yield at_point


def _cycles(key: np.ndarray) -> np.ndarray:
    """Link the rows that share a key into cycles: the next row of each."""
    order = key.argsort()
    first = np.flatnonzero(np.diff(key[order], prepend=-1))
    following = np.roll(order, -1)
    following[np.roll(first, -1) - 1] = order[first]
    ring = np.empty_like(order)
    ring[order] = following
    return ring


@kernel()
def _norm(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)


@kernel()
def _clamp(x: float, low: float, high: float) -> float:
    return high if x > high else x if x > low else low


@kernel(error_model="numpy")
def _crossing(sx: float, sy: float, x: float, y: float) -> float:
    """Where the line through the source and (x, y) meets y = 0."""
    return sx + (x - sx) * sy / (sy - y)


@kernel()
def _reach(x0: float, x1: float, sx: float, sy: float, x: float, y: float) -> float:
    """The length of the shortest path from the source through the window to (x, y)."""
    if sy >= 0:
        return _norm(x - sx, y - sy)
    via = _clamp(_crossing(sx, sy, x, y), x0, x1)
    return _norm(via - sx, sy) + _norm(x - via, y)


@kernel(nogil=True, error_model="numpy")
def _propagate(
    seed: tuple[float, int, float, float, float, float, float],
    start: np.ndarray,
    frames: np.ndarray,
    same_edge: np.ndarray,
    same_start: np.ndarray,
    bends: np.ndarray,
    first: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    radius: float,
    slack: float,
    run: float,
    last_window: np.ndarray,
    at_vertex: np.ndarray,
    at_point: np.ndarray,
) -> bool:
    """Fill `at_point`, nearest windows first, and tell whether that ended within `MAX_WINDOWS`.

    A queue entry is (least distance, half-edge, x0, x1, sx, sy, the source's own distance).
    """
    queue = [seed]
    for _ in range(MAX_WINDOWS):
        if len(queue) == 0:
            return True
        _key, h, x0, x1, sx, sy, base = heapq.heappop(queue)
        f, i = h // 3, h % 3
        sides = (h, 3 * f + (i + 1) % 3, 3 * f + (i + 2) % 3)
        length, apex_x, apex_y = frames[h, 0], frames[h, 1], frames[h, 2]
        xs, ys = (0.0, length, apex_x), (0.0, 0.0, apex_y)

        if sy == 0:  # a vertex as the source: visit the faces around it in turn, until half-edge x0 comes again
            if base > at_vertex[start[h]]:
                continue
            if same_start[h] != x0:
                heapq.heappush(queue, (base, same_start[h], x0, 0.0, 0.0, 0.0, base))
        elif sy < 0:
            # A path through either end of the edge may by now beat the whole window.
            if base + _norm(x1 - sx, sy) > at_vertex[start[h]] + x1 + slack:
                continue
            if base + _norm(x0 - sx, sy) > at_vertex[start[sides[1]]] + length - x0 + slack:
                continue
            # Coincident sheets deliver the same window twice, which would double at every step.
            change = 0.0
            for k, value in enumerate((x0, x1, sx, sy, base)):
                change += abs(last_window[h, k] - value)
                last_window[h, k] = value
            if last_window[h, 5] == run and change < 1000 * slack:
                continue
            last_window[h, 5] = run

        for k in range(first[f], first[f + 1]):
            p = order[k]
            u, v = weights[p, (i + 1) % 3], weights[p, (i + 2) % 3]
            distance = base + _reach(x0, x1, sx, sy, u * length + v * apex_x, v * apex_y)
            if distance < at_point[p]:
                at_point[p] = distance
        for k in range(3):
            vertex, distance = start[sides[k]], base + _reach(x0, x1, sx, sy, xs[k], ys[k])
            if distance < at_vertex[vertex] - slack:
                at_vertex[vertex] = distance
                if bends[vertex] and distance <= radius:
                    heapq.heappush(queue, (distance, sides[k], float(sides[k]), 0.0, 0.0, 0.0, distance))

        for k in range(3):  # leave through side k, whose frame has the origin (ox, oy) and the direction (dx, dy)
            side, ox, oy = sides[k], xs[k], ys[k]
            span = frames[side, 0]
            dx, dy = (xs[(k + 1) % 3] - ox) / span, (ys[(k + 1) % 3] - oy) / span
            tx, ty = (sx - ox) * dx + (sy - oy) * dy, (sy - oy) * dx - (sx - ox) * dy
            if ty <= slack:
                continue
            t0, t1 = 0.0, span
            if sy < 0:
                split = _crossing(sx, sy, apex_x, apex_y)
                if (split >= x1) if k == 1 else (split <= x0):
                    continue
                if x1 < split or k == 1:
                    t0 = _clamp(_crossing(tx, ty, (x1 - ox) * dx - oy * dy, (ox - x1) * dy - oy * dx), 0.0, span)
                if x0 > split or k == 2:
                    t1 = _clamp(_crossing(tx, ty, (x0 - ox) * dx - oy * dy, (ox - x0) * dy - oy * dx), 0.0, span)
                # A path from the opposite corner that beats the farthest ray has crossed and beaten all the others.
                far = t0 if k == 1 else t1
                rival = at_vertex[start[sides[(k + 2) % 3]]] + _norm(far - frames[side, 1], frames[side, 2])
                if t1 - t0 <= slack or base + _norm(far - tx, ty) > rival + slack:
                    continue
            key = base + _norm(_clamp(tx, t0, t1) - tx, ty)
            other = same_edge[side]
            while other != side and key <= radius:
                a, b, x = (t0, t1, tx) if start[other] == start[side] else (span - t1, span - t0, span - tx)
                heapq.heappush(queue, (key, other, a, b, x, -ty, base))
                other = same_edge[other]
    return False
