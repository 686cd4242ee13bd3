"""Exact nearest points on triangles, through a bounding volume hierarchy."""

import numpy as np

from relpu_pyg._jit import kernel

LEAF_SIZE = 4
Vector = tuple[float, float, float]


class BoxTree:
    """A complete binary tree of boxes over `[F, 3, 3]` triangles. Node i has the children 2i and 2i + 1."""

    def __init__(self, triangles: np.ndarray) -> None:
        depth = ((len(triangles) - 1) // LEAF_SIZE).bit_length()
        leaves = 2**depth
        # A few triangles are listed twice so that all leaves are full, and a level splits in one array operation.
        order = np.resize(np.arange(len(triangles)), leaves * -(-len(triangles) // leaves))
        centers = triangles.mean(1).T
        for level in range(depth):
            order = order.reshape(2**level, -1)
            spots = centers[:, order]
            along = spots[np.ptp(spots, axis=2).argmax(0), np.arange(len(order))]
            order = np.take_along_axis(order, along.argpartition(order.shape[1] // 2), 1)
        self._order = order.ravel()
        self._triangles = triangles[self._order]
        corners = self._triangles.reshape(leaves, -1, 3)
        self._low, self._high = np.zeros((2, 2 * leaves, 3))
        for bound, pick in (self._low, np.minimum), (self._high, np.maximum):
            bound[leaves:] = pick.reduce(corners, axis=1)
            for first in 2 ** np.arange(depth)[::-1]:
                bound[first : 2 * first] = pick(bound[2 * first : 4 * first : 2], bound[2 * first + 1 : 4 * first : 2])

    def closest(self, pos: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point: its distance `[N]`, the nearest triangle `[N]`, and barycentric weights `[N, 3]` on it."""
        distance, slot, weights = np.empty(len(pos)), np.zeros(len(pos), np.int64), np.zeros((len(pos), 3))
        _search(pos.copy(), self._triangles, self._low, self._high, np.empty(64, np.int64), distance, slot, weights)
        return distance, self._order[slot], weights


@kernel()
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel()
def _along(offset: float, sq_length: float) -> float:
    return 0.0 if offset <= 0 else 1.0 if offset >= sq_length else offset / sq_length


@kernel()
def _on_triangle(p: Vector, b: Vector, c: Vector) -> Vector:
    """The squared distance from p to the triangle (0, b, c), and the nearest point's weights on b and c."""
    bb, bc, cc, pb, pc = _dot(b, b), _dot(b, c), _dot(c, c), _dot(p, b), _dot(p, c)
    t = _along(pc - pb - bc + bb, bb - 2 * bc + cc)
    det, u, v = bb * cc - bc * bc, cc * pb - bc * pc, bb * pc - bc * pb
    inside = (u / det, v / det) if det > 0 and u >= 0 and v >= 0 and u + v <= det else (0.0, 0.0)
    # Every candidate lies on the triangle, so rounding on a sliver cannot report too small a distance.
    best = (np.inf, 0.0, 0.0)
    for s, r in inside, (_along(pb, bb), 0.0), (0.0, _along(pc, cc)), (1 - t, t):
        gap = (p[0] - s * b[0] - r * c[0], p[1] - s * b[1] - r * c[1], p[2] - s * b[2] - r * c[2])
        if _dot(gap, gap) < best[0]:
            best = (_dot(gap, gap), s, r)
    return best


@kernel(nogil=True)
def _search(
    pos: np.ndarray,
    triangles: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    stack: np.ndarray,
    distance: np.ndarray,
    slot: np.ndarray,
    weights: np.ndarray,
) -> None:
    leaves = len(low) // 2
    size = len(triangles) // leaves
    for i in range(len(pos)):
        best = np.inf
        stack[0], top = 1, 1
        while top:
            top -= 1
            node = stack[top]
            gap = 0.0
            for axis in range(3):
                gap += max(low[node, axis] - pos[i, axis], pos[i, axis] - high[node, axis], 0.0) ** 2
            if gap >= best:
                continue
            if node < leaves:
                lead = 0.0
                for axis in range(3):
                    lead += (low[2 * node, axis] + high[2 * node, axis] - 2 * pos[i, axis]) ** 2
                    lead -= (low[2 * node + 1, axis] + high[2 * node + 1, axis] - 2 * pos[i, axis]) ** 2
                nearer = 2 * node + (lead > 0)
                stack[top], stack[top + 1] = nearer ^ 1, nearer
                top += 2
                continue
            for t in range((node - leaves) * size, (node - leaves + 1) * size):
                x, y, z = triangles[t, 0, 0], triangles[t, 0, 1], triangles[t, 0, 2]
                gap, u, v = _on_triangle(
                    (pos[i, 0] - x, pos[i, 1] - y, pos[i, 2] - z),
                    (triangles[t, 1, 0] - x, triangles[t, 1, 1] - y, triangles[t, 1, 2] - z),
                    (triangles[t, 2, 0] - x, triangles[t, 2, 1] - y, triangles[t, 2, 2] - z),
                )
                if gap < best:
                    best, slot[i] = gap, t
                    weights[i, 0], weights[i, 1], weights[i, 2] = 1 - u - v, u, v
        distance[i] = best**0.5
