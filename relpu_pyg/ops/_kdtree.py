"""A balanced k-d tree for 3-D points, and the two searches that walk it.

The tree is implicit. Node 1 holds all rows, and node n gives the lower half of its rows to node 2n and the rest to
2n + 1. The leaves are the upper half of the node numbers. Equal distances go to the lower row, so that a result does
not depend on the shape of the tree.
"""

import numpy as np
from numba import njit

Array = np.ndarray


@njit(cache=True, nogil=True)
def _split(xyz: Array, rows: Array, axis: int, low: int, high: int, middle: int) -> None:
    """Quickselect: put the columns below `middle` at or under it along `axis`."""
    key = xyz[axis]
    high -= 1
    while low < high:
        a, b, c = key[low], key[middle], key[high]
        pivot = max(min(a, b), min(max(a, b), c))
        i, j = low, high
        while i <= j:
            while key[i] < pivot:
                i += 1
            while key[j] > pivot:
                j -= 1
            if i <= j:
                for d in range(3):
                    xyz[d, i], xyz[d, j] = xyz[d, j], xyz[d, i]
                rows[i], rows[j] = rows[j], rows[i]
                i, j = i + 1, j - 1
        if j < middle:
            low = i
        if middle < i:
            high = j


@njit(cache=True, nogil=True)
def build(pos: Array, leaf_size: int) -> tuple[Array, Array, Array, Array]:
    """Return the points as [3, N] in tree order, their rows, and each node's span of columns and its box."""
    n = len(pos)
    xyz, rows = np.empty((3, n), pos.dtype), np.arange(n)
    for i in range(n):
        for d in range(3):
            xyz[d, i] = pos[i, d]
    leaves = 1
    while leaves * leaf_size < n:
        leaves *= 2
    span, box = np.empty((2 * leaves, 2), np.int64), np.empty((2 * leaves, 6), pos.dtype)
    span[1, 0], span[1, 1] = 0, n
    for node in range(1, 2 * leaves):
        low, high = span[node, 0], span[node, 1]
        axis = 0
        for d in range(3):
            least = most = xyz[d, low]
            for i in range(low, high):
                least, most = min(least, xyz[d, i]), max(most, xyz[d, i])
            box[node, d], box[node, d + 3] = least, most
            if most - least > box[node, axis + 3] - box[node, axis]:
                axis = d
        if node < leaves:
            middle = (low + high) // 2
            _split(xyz, rows, axis, low, high, middle)
            span[2 * node, 0], span[2 * node, 1] = low, middle
            span[2 * node + 1, 0], span[2 * node + 1, 1] = middle, high
    return xyz, rows, span, box


@njit(cache=True, inline="always")
def _to_box(box: Array, node: int, x: float, y: float, z: float) -> float:
    dx = x - min(max(x, box[node, 0]), box[node, 3])
    dy = y - min(max(y, box[node, 1]), box[node, 4])
    dz = z - min(max(z, box[node, 2]), box[node, 5])
    return dx * dx + dy * dy + dz * dz


@njit(cache=True, inline="always")
def insert(index: Array, distance: Array, q: int, filled: int, row: int, value: float) -> None:
    """Put a candidate in its place among the `filled` sorted neighbours of query `q`, dropping the last if full."""
    slot = min(filled, index.shape[1] - 1)
    while slot and (distance[q, slot - 1] > value or (distance[q, slot - 1] == value and index[q, slot - 1] > row)):
        index[q, slot], distance[q, slot] = index[q, slot - 1], distance[q, slot - 1]
        slot -= 1
    index[q, slot], distance[q, slot] = row, value


@njit(cache=True, nogil=True)
def nearest(
    start: int, stop: int, tree: tuple[Array, ...], query: Array, own: bool, first: int, index: Array, distance: Array
) -> None:
    """Fill rows of `index` and `distance`. With `own`, the queries are the tree's points, each its own first."""
    xyz, rows, span, box = tree
    k, leaves = index.shape[1], len(span) // 2
    stack, bound = np.empty(64, np.int64), np.empty(64, xyz.dtype)
    for turn in range(start, stop):
        q = rows[turn] if own else turn
        x, y, z = query[q, 0], query[q, 1], query[q, 2]
        filled, top, worst = 0, 1, xyz.dtype.type(np.inf)
        stack[0], bound[0] = 1, 0
        if own:
            index[q, 0], distance[q, 0], filled = first + q, -1, 1
            top = 1 if k > 1 else 0
        while top and worst > 0:  # At zero, all that is left to find is more duplicates.
            top -= 1
            node, gap = stack[top], bound[top]
            while gap <= worst and node < leaves:
                left, right = _to_box(box, 2 * node, x, y, z), _to_box(box, 2 * node + 1, x, y, z)
                node = 2 * node + (right < left)
                stack[top], bound[top], gap = node ^ 1, max(left, right), min(left, right)
                top += 1
            if gap > worst:
                continue
            for i in range(np.uint64(span[node, 0]), np.uint64(span[node, 1])):
                dx, dy, dz = x - xyz[0, i], y - xyz[1, i], z - xyz[2, i]
                value = dx * dx + dy * dy + dz * dz
                if value > worst or (own and rows[i] == q):
                    continue
                if filled < k or value < worst or first + rows[i] < index[q, k - 1]:
                    insert(index, distance, q, filled, first + rows[i], value)
                    filled += 1
                    if filled >= k:
                        worst = distance[q, k - 1]
        distance[q, 0] = max(distance[q, 0], 0)
        for slot in range(filled, k):
            index[q, slot], distance[q, slot] = index[q, slot - 1], distance[q, slot - 1]


@njit(cache=True, nogil=True)
def nearest_in_clouds(
    start: int, stop: int, x: Array, ptr: Array, query: Array, query_ptr: Array, own: bool, index: Array, out: Array
) -> None:
    for cloud in range(start, stop):
        low, high = query_ptr[cloud], query_ptr[cloud + 1]
        if high > low:
            tree = build(x[ptr[cloud] : ptr[cloud + 1]], 16)
            nearest(np.int64(0), high - low, tree, query[low:high], own, ptr[cloud], index[low:high], out[low:high])


@njit(cache=True, nogil=True)
def farthest_in_clouds(start: int, stop: int, pos: Array, ptr: Array, out_ptr: Array, out: Array) -> None:
    """Farthest point sampling. Each node keeps its farthest point, so a new sample visits only the nodes it changes."""
    for cloud in range(start, stop):
        if out_ptr[cloud] == out_ptr[cloud + 1]:
            continue
        points = pos[ptr[cloud] : ptr[cloud + 1]]
        xyz, rows, span, box = build(points, 32)
        leaves = len(span) // 2
        distance, reach = np.full(len(points), np.inf, pos.dtype), np.full(2 * leaves, np.inf, pos.dtype)
        best, visited = np.zeros(2 * leaves, np.int64), np.ones(2 * leaves, np.int64)
        row = 0
        for slot in range(out_ptr[cloud], out_ptr[cloud + 1]):
            out[slot] = ptr[cloud] + row
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            done, count = 0, 1
            while done < count:
                node = visited[done]
                done += 1
                if node < leaves:
                    for child in range(2 * node, 2 * node + 2):
                        if _to_box(box, child, x, y, z) < reach[child] or (best[child] == row and reach[child] >= 0):
                            visited[count] = child
                            count += 1
            for turn in range(count - 1, -1, -1):
                node = visited[turn]
                if node < leaves:
                    a, b = 2 * node, 2 * node + 1
                    child = a if reach[a] > reach[b] or (reach[a] == reach[b] and best[a] < best[b]) else b
                    reach[node], best[node] = reach[child], best[child]
                    continue
                far, far_row = pos.dtype.type(-2), 0
                for i in range(np.uint64(span[node, 0]), np.uint64(span[node, 1])):
                    dx, dy, dz = x - xyz[0, i], y - xyz[1, i], z - xyz[2, i]
                    value = pos.dtype.type(-1) if rows[i] == row else min(distance[i], dx * dx + dy * dy + dz * dz)
                    distance[i] = value
                    if value > far or (value == far and rows[i] < far_row):
                        far, far_row = value, rows[i]
                reach[node], best[node] = far, far_row
            row = best[1]
