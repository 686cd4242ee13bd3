"""A balanced k-d tree for 3-D points, and farthest point sampling on it.

The tree is implicit. Node 1 holds all rows, and node n gives the lower half of its rows to node 2n and the rest to
2n + 1. Halves are rounded to whole leaves, so a leaf is full or empty, but for the last. The leaves are the upper half
of the node numbers. Equal distances go to the lower row, so that a result does not depend on the shape of the tree.

Indices are cast to uint64 in the inner loops, where numba would otherwise test each for a negative value.
"""

import numpy as np
from numba.extending import register_jitable

from relpu_pyg._jit import kernel

Array = np.ndarray
#: The points in a leaf: a vector's worth for a search, and twice that for sampling, which visits more nodes.
LEAF_SIZE, SAMPLING_LEAF_SIZE = 16, 32
#: About this many of a node's points choose the axis to split.
AXIS_SAMPLES = 16
#: A large odd factor, whose products have bits that look random.
SCATTER = 0x2545F4914F6CDD1D


@kernel(inline="always")
def _partition(
    xyz: Array, rows: Array, misplaced: Array, axis: int, low: int, high: int, pivot: float, ties: bool
) -> int:
    """Put the columns under the pivot first, with any `ties`, and return their end. Counters stand in for branches."""
    end = low
    for i in range(np.uint64(low), np.uint64(high)):
        end += (xyz[axis, i] < pivot) | (ties & (xyz[axis, i] == pivot))
    count = np.uint64(0)
    for i in range(np.uint64(low), np.uint64(high)):
        is_under = (xyz[axis, i] < pivot) | (ties & (xyz[axis, i] == pivot))
        misplaced[count] = i
        count += np.uint64(is_under != (i < np.uint64(end)))
    for pair in range(count >> np.uint64(1)):
        a, b = np.uint64(misplaced[pair]), np.uint64(misplaced[pair + (count >> np.uint64(1))])
        for d in range(3):
            xyz[d, a], xyz[d, b] = xyz[d, b], xyz[d, a]
        rows[a], rows[b] = rows[b], rows[a]
    return end


@kernel(inline="always")
def _split(xyz: Array, rows: Array, scratch: Array, low: int, high: int, middle: int) -> None:
    """Quickselect: put the columns below `middle` at or under the others, along their longest axis."""
    axis, longest = 0, 0.0
    for d in range(3):
        least = most = xyz[d, low]
        for i in range(low, high, (high - low) // AXIS_SAMPLES):
            least, most = min(least, xyz[d, np.uint64(i)]), max(most, xyz[d, np.uint64(i)])
        if most - least > longest:
            axis, longest = d, most - least
    is_least = False
    while low < middle < high:
        # The ends and the middle would be bad choices again and again, in the order of a scanner's rings.
        scattered, size = (low * SCATTER + high) * SCATTER, high - low
        a, b = xyz[axis, low + (scattered >> 8) % size], xyz[axis, low + (scattered >> 20) % size]
        c = xyz[axis, low + (scattered >> 32) % size]
        pivot = max(min(a, b), min(max(a, b), c))
        end = _partition(xyz, rows, scratch, axis, low, high, pivot, is_least)
        if is_least and not low < end < middle:
            return
        is_least = end == low  # Then the next round takes all that equal the pivot.
        low, high = (end, high) if end <= middle else (low, end)


@register_jitable
def build(pos: Array, leaf_size: int) -> tuple[Array, Array, Array, Array]:
    """Return the points as [3, N] in tree order, their rows, and each node's span of columns and its box."""
    n, leaves = len(pos), 1
    while leaves * leaf_size < n:
        leaves *= 2
    xyz, box = np.empty((3, n), pos.dtype), np.empty((2 * leaves, 6), pos.dtype)
    rows, span = np.empty(n, np.int64), np.empty((2 * leaves, 2), np.int64)
    _fill(pos, leaf_size, xyz, rows, span, box, np.empty(n, np.int64))
    return xyz, rows, span, box


@kernel(nogil=True, error_model="numpy")
def _fill(pos: Array, leaf_size: int, xyz: Array, rows: Array, span: Array, box: Array, scratch: Array) -> None:
    n, leaves = len(pos), len(span) // 2
    for i in range(n):
        xyz[0, i], xyz[1, i], xyz[2, i], rows[i] = pos[i, 0], pos[i, 1], pos[i, 2], i
    span[1, 0], span[1, 1] = 0, n
    for node in range(1, leaves):
        low, high = span[node, 0], span[node, 1]
        middle = min(high, low + (high - low + 2 * leaf_size - 1) // (2 * leaf_size) * leaf_size)
        if middle < high:
            _split(xyz, rows, scratch, low, high, middle)
        span[2 * node, 0], span[2 * node, 1] = low, middle
        span[2 * node + 1, 0], span[2 * node + 1, 1] = middle, high
    for node in range(2 * leaves - 1, 0, -1):
        for d in range(3):
            least, most = np.inf, -np.inf
            if node < leaves:
                least = min(box[2 * node, d], box[2 * node + 1, d])
                most = max(box[2 * node, d + 3], box[2 * node + 1, d + 3])
            else:
                for i in range(np.uint64(span[node, 0]), np.uint64(span[node, 1])):
                    least, most = min(least, xyz[d, i]), max(most, xyz[d, i])
            box[node, d], box[node, d + 3] = least, most


@kernel(inline="always")
def to_box(box: Array, node: int, x: float, y: float, z: float) -> float:
    dx = x - min(max(x, box[node, 0]), box[node, 3])
    dy = y - min(max(y, box[node, 1]), box[node, 4])
    dz = z - min(max(z, box[node, 2]), box[node, 5])
    return dx * dx + dy * dy + dz * dz


@kernel(nogil=True)
def farthest_in_clouds(start: int, stop: int, pos: Array, ptr: Array, out_ptr: Array, out: Array) -> None:
    """Farthest point sampling. Each node keeps its farthest point, so a new sample visits only the nodes it changes."""
    for cloud in range(start, stop):
        if out_ptr[cloud] == out_ptr[cloud + 1]:
            continue
        points = pos[ptr[cloud] : ptr[cloud + 1]]
        xyz, rows, span, box = build(points, SAMPLING_LEAF_SIZE)
        leaves = len(span) // 2
        # Each point's squared distance to the samples, and for each node the largest of those and its row.
        distance, reach = np.full(len(points), np.inf, pos.dtype), np.full(2 * leaves, np.inf, pos.dtype)
        best, visited = np.zeros(2 * leaves, np.int64), np.ones(2 * leaves, np.int64)
        row = 0
        for slot in range(out_ptr[cloud], out_ptr[cloud + 1]):
            out[slot] = ptr[cloud] + row
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            done, count = 0, 1  # Down the tree, list the nodes that the new sample can change.
            while done < count:
                node = visited[done]
                done += 1
                if node < leaves:
                    for child in range(2 * node, 2 * node + 2):
                        if to_box(box, child, x, y, z) < reach[child] or (best[child] == row and reach[child] >= 0):
                            visited[count] = child
                            count += 1
            for turn in range(count - 1, -1, -1):  # And update them, the leaves first.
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
