"""A balanced k-d tree for 3-D points, and the two searches that walk it.

The tree is implicit. Node 1 holds all rows, and node n gives the lower half of its rows to node 2n and the rest to
2n + 1. The leaves are the upper half of the node numbers. Equal distances go to the lower row, so that a result does
not depend on the shape of the tree.

Indices are cast to uint64 in the inner loops, where numba would otherwise test each for a negative value. Conditions
are added to counters there, since a branch that goes either way at random costs more than the work that it skips.
"""

import numpy as np

from relpu_pyg._jit import kernel

Array = np.ndarray
#: The points in a leaf: a vector's worth for a search, and twice that for sampling, which visits more nodes.
LEAF_SIZE, SAMPLING_LEAF_SIZE = 16, 32
#: `rank_nearest` compares this many candidates at once.
RANK_WIDTH = 8
#: The depth of the tree of any cloud that fits in memory is below this.
MAX_DEPTH = 64
#: A search first tries the last query's squared reach times `GROWTH + SPREAD / k`, since the k-th distance varies more
#: for a small k. If that finds too few, it tries twice the radius, and then no limit.
GROWTH, SPREAD = 1.15, 2.5


@kernel(nogil=True)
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


@kernel(nogil=True)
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


@kernel(inline="always")
def _to_box(box: Array, node: int, x: float, y: float, z: float) -> float:
    dx = x - min(max(x, box[node, 0]), box[node, 3])
    dy = y - min(max(y, box[node, 1]), box[node, 4])
    dz = z - min(max(z, box[node, 2]), box[node, 5])
    return dx * dx + dy * dy + dz * dz


@kernel(inline="always")
def rank_nearest(value: Array, row: Array, count: int, rank: Array, best: Array, best_row: Array) -> None:
    """Sort the least of `count` candidates into `best` and `best_row`, whose last slot takes the rest.

    Counting ranks needs no branches, so it beats sorting for a few dozen. `value` needs `RANK_WIDTH` spare slots.
    """
    size, total = np.uint64(count), np.int64(0)
    for j in range(size, size + np.uint64(RANK_WIDTH)):
        value[j] = np.inf
    for i in range(size):
        mine, below = value[i], np.int32(0)
        for j in range(np.uint64((count + RANK_WIDTH - 1) & -RANK_WIDTH)):  # Rounded up to whole vectors.
            below = np.int32(below + np.int32(value[j] < mine))
        rank[i] = below
        total += below
    if 2 * total != count * (count - 1):  # There are ties.
        for i in range(size):
            for j in range(size):
                rank[i] += (value[j] == value[i]) & (row[j] < row[i])
    for i in range(size):
        slot = np.uint64(min(rank[i], len(best) - 1))
        best[slot], best_row[slot] = value[i], row[i]


@kernel(nogil=True)
def nearest(
    start: int, stop: int, tree: tuple[Array, ...], query: Array, own: bool, first: int, index: Array, distance: Array
) -> None:
    """Fill rows of `index` and `distance`. With `own`, the queries are the tree's points, each its own first.

    A search gathers the points within a little more than the last query's reach, and is repeated if they are too few.
    """
    xyz, rows, span, box = tree
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    k, leaves, real = index.shape[1], len(span) // 2, xs.dtype.type
    need = min(k, len(rows))
    guess = real(np.inf)
    # The nodes still to visit, and the squared distance to each one's box.
    stack, bound = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH, xs.dtype)
    # Candidates gather in `value` and `row`, and are cut back to the k best whenever they are more than `crowded`.
    crowded = 2 * k + 2
    room = crowded + LEAF_SIZE + RANK_WIDTH + 2
    value, row, rank = np.empty(room, xs.dtype), np.empty(room, np.int64), np.empty(room, np.int32)
    best, best_row = np.empty(k + 1, xs.dtype), np.empty(k + 1, np.int64)
    for turn in range(start, stop):
        q, itself = (rows[turn], turn) if own else (turn, -1)  # In tree order, one query is near the last.
        x, y, z = query[q, 0], query[q, 1], query[q, 2]
        worst, count = guess, 0
        while count < need:
            value[0], row[0] = -1, q  # With `own`, the point itself, ahead of any duplicate.
            count = int(own)
            stack[0], bound[0] = 1, 0
            top = int(count < k)
            while top:
                top -= 1
                node, gap = stack[top], bound[top]
                while gap <= worst and node < leaves:
                    left, right = _to_box(box, 2 * node, x, y, z), _to_box(box, 2 * node + 1, x, y, z)
                    node, gap = 2 * node + (right < left), min(left, right)
                    stack[top], bound[top] = node ^ 1, max(left, right)  # Its sibling, which waits.
                    top += bound[top] <= worst
                if gap > worst:
                    continue
                for i in range(np.uint64(span[node, 0]), np.uint64(span[node, 1])):
                    dx, dy, dz = x - xs[i], y - ys[i], z - zs[i]
                    found = dx * dx + dy * dy + dz * dz
                    if k > 1:
                        value[np.uint64(count)], row[np.uint64(count)] = found, rows[i]
                        count += (found <= worst) & (np.int64(i) != itself)
                    elif found <= worst and (not count or found < worst or rows[i] < row[0]):
                        value[0], row[0], worst, count = found, rows[i], found, 1
                if count > crowded:
                    rank_nearest(value, row, count, rank, best, best_row)
                    for j in range(k):
                        value[j], row[j] = best[j], best_row[j]
                    count, worst = k, best[k - 1]
                top *= worst > 0 or count < k  # At zero, all that is left to find is more duplicates.
            worst = real(4) * worst if worst == guess and worst > 0 else real(np.inf)
        rank_nearest(value, row, count, rank, best, best_row)
        for j in range(k):
            slot = min(j, need - 1)  # A small cloud repeats its farthest.
            index[q, j] = first + best_row[slot]
            distance[q, j] = max(best[slot], 0)
        guess = real(GROWTH + SPREAD / k) * distance[q, k - 1] if k > 1 else guess


@kernel(nogil=True)
def nearest_in_clouds(
    start: int, stop: int, x: Array, ptr: Array, query: Array, query_ptr: Array, own: bool, index: Array, out: Array
) -> None:
    for cloud in range(start, stop):
        low, high = query_ptr[cloud], query_ptr[cloud + 1]
        if high > low:
            tree = build(x[ptr[cloud] : ptr[cloud + 1]], LEAF_SIZE)
            nearest(np.int64(0), high - low, tree, query[low:high], own, ptr[cloud], index[low:high], out[low:high])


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
                        if _to_box(box, child, x, y, z) < reach[child] or (best[child] == row and reach[child] >= 0):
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
