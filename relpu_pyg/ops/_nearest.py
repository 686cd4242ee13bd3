"""Nearest neighbours in a k-d tree, for a vector of queries at a time.

Queries that lie together walk the tree as one, each in its own lane. A candidate's key is its squared distance, with
its row in place of the last bits. So a lane's list stays sorted by minima and maxima alone, without a branch.
Distances that agree to float32's precision count as equal, and go to the lower row.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from relpu_pyg._jit import kernel
from relpu_pyg.ops._kdtree import LEAF_SIZE, build, to_box
from relpu_pyg.ops._simd import SIMD_WIDTH, add_sq_difference, any_less, greater, lesser, load, repeat, store, with_bits
from relpu_pyg.ops._threads import in_threads

Array = np.ndarray
#: The bits that float64 has beyond float32's. A cloud of more points than they can number would not fit in memory.
ROW_BITS = (1 << 29) - 1
#: Distances are kept in this range, so that no key is denormal or NaN.
LEAST, MOST = 1e-300, 1e300
#: The depth of the tree of any such cloud is below this.
MAX_DEPTH = 64
#: Fewer queries than this take less time than handing them to another thread does.
QUERIES_PER_THREAD = 1024
#: This many queries go down the tree side by side, so that none waits for its last step.
DESCENDING = 64


class SearchTree:
    """A k-d tree of finite NumPy `points [N, 3]`, which can be searched many times."""

    def __init__(self, points: Array) -> None:
        self.points = np.ascontiguousarray(points, np.float64)
        if self.points.shape[1:] != (3,) or not len(self.points):
            raise ValueError(f"expected one point or more as [N, 3], got {list(self.points.shape)}")
        self.tree = build(self.points, LEAF_SIZE)

    def nearest(self, k: int, query: Array | None = None) -> tuple[Array, Array]:
        """Rows `[M, k]` and squared distances, as `knn` gives them."""
        own, query = query is None, self.points if query is None else np.ascontiguousarray(query, np.float64)
        if k < 1 or query.shape[1:] != (3,):
            raise ValueError(f"expected a k of at least 1 and queries [M, 3], got {k} and {list(query.shape)}")
        index, distance = np.empty((len(query), k), np.int64), np.empty((len(query), k))
        order = _by_leaf(self.tree, query, own)
        blocks, grain = -(-len(query) // SIMD_WIDTH), QUERIES_PER_THREAD // SIMD_WIDTH
        in_threads(search, blocks, grain, self.tree, self.points, query, order, own, 0, index, distance)
        return index, distance


@register_jitable
def _by_leaf(tree: tuple[Array, ...], query: Array, own: bool) -> Array:
    """The queries' rows, in the order of the leaves that they fall in."""
    _, rows, span, box = tree
    if own:
        return rows
    leaves = len(span) // 2
    order, leaf_of = np.empty(len(query), np.int64), np.ones(len(query), np.uint64)
    axis, wall, first = np.zeros(leaves, np.uint64), np.empty(leaves), np.zeros(2 * leaves + 1, np.uint64)
    _sort(box, query, axis, wall, leaf_of, first, order)
    return order


@kernel(nogil=True)
def _sort(box: Array, query: Array, axis: Array, wall: Array, leaf_of: Array, first: Array, order: Array) -> None:
    """A counting sort. A node's children meet at a `wall` on an `axis`, and a leaf's queries start at `first`."""
    leaves = len(axis)
    for node in range(1, leaves):
        for d in range(3):  # The children are apart along the axis that they were split on.
            if box[2 * node + 1, d] > box[2 * node, d] and box[2 * node + 1, d] >= box[2 * node, d + 3]:
                axis[node] = d
        wall[node] = box[2 * node + 1, axis[node]]
    for start in range(0, len(query), DESCENDING):
        while leaf_of[start] < leaves:
            for q in range(np.uint64(start), np.uint64(min(start + DESCENDING, len(query)))):
                at = leaf_of[q]
                leaf_of[q] = at + at + np.uint64(query[q, axis[at]] >= wall[at])
    for q in range(len(query)):
        first[leaf_of[q] + np.uint64(1)] += 1
    for node in range(leaves, 2 * leaves):
        first[node + 1] += first[node]
    for q in range(len(query)):
        order[first[leaf_of[q]]] = q
        first[leaf_of[q]] += 1


@register_jitable
def search(
    start: int,
    stop: int,
    tree: tuple[Array, ...],
    points: Array,
    query: Array,
    order: Array,
    own: bool,
    first: int,
    index: Array,
    distance: Array,
) -> None:
    """Fill `index` and `distance` for some vectors of the queries in `order`. With `own`, each is its own first."""
    best, members = np.empty((index.shape[1], SIMD_WIDTH)), order[start * SIMD_WIDTH : stop * SIMD_WIDTH]
    scratch = np.empty((3, SIMD_WIDTH)), np.empty((LEAF_SIZE + 1, SIMD_WIDTH)), np.empty(MAX_DEPTH, np.uint64)
    _search(tree, points, query, members, own, first, index, distance, best, best.view(np.int64), scratch)


@kernel(nogil=True)
def _search(
    tree: tuple[Array, ...],
    points: Array,
    query: Array,
    members: Array,
    own: bool,
    first: int,
    index: Array,
    distance: Array,
    best: Array,
    keys: Array,
    scratch: tuple[Array, ...],
) -> None:
    """`keys` is `best` as integers."""
    lanes, taken, stack = scratch
    k = len(best)
    last = min(k, len(points)) - 1
    for start in range(0, len(members), SIMD_WIDTH):
        count = min(SIMD_WIDTH, len(members) - start)
        for lane in range(SIMD_WIDTH):
            for d in range(3):
                lanes[d, lane] = query[np.uint64(members[start + min(lane, count - 1)]), d]
        _walk(tree, lanes, best, last, stack, taken)
        for lane in range(count):
            q = row = np.uint64(members[start + lane])
            x, y, z, slot = query[q, 0], query[q, 1], query[q, 2], np.uint64(0)
            for column in range(k):
                if own <= column <= last:  # A cloud that is too small repeats its farthest.
                    slot += np.uint64(own & (np.uint64(keys[slot, lane] & ROW_BITS) == q))
                    row, slot = np.uint64(keys[slot, lane] & ROW_BITS), slot + np.uint64(1)
                dx, dy, dz = x - points[row, 0], y - points[row, 1], z - points[row, 2]
                index[q, column], distance[q, column] = first + np.int64(row), dx * dx + dy * dy + dz * dz


@kernel(inline="always")
def _walk(tree: tuple[Array, ...], lanes: Array, best: Array, last: int, stack: Array, taken: Array) -> None:
    """Fill each lane of `best`, down to its row `last`, with the keys of the points nearest to that of `lanes`."""
    xyz, rows, span, box = tree
    worst = repeat(np.inf)
    for slot in range(last + 1):
        store(best, slot, 0, worst)
    stack[0], top = 1, 1
    while top:
        top -= 1
        node = stack[top]
        # A box counts as further than a point does, so that a lane that is full of duplicates looks for no more.
        gap = repeat(2 * LEAST)
        for d in range(3):
            along = load(lanes, d, 0)
            inside = lesser(greater(along, repeat(box[node, d])), repeat(box[node, d + 3]))
            gap = add_sq_difference(gap, along, inside)
        if not any_less(_key(gap, 0), worst):
            continue
        if span[node, 1] - span[node, 0] > LEAF_SIZE:
            left, right = node + node, node + node + np.uint64(1)
            right_is_nearer = np.uint64(_from_middle(lanes, box, right) < _from_middle(lanes, box, left))
            stack[top], stack[top + 1] = right - right_is_nearer, left + right_is_nearer
            top += 2
            continue
        count = 0
        for i in range(np.uint64(span[node, 0]), np.uint64(span[node, 1])):
            found = repeat(LEAST)
            for d in range(3):
                found = add_sq_difference(found, load(lanes, d, 0), repeat(xyz[d, i]))
            key = _key(found, rows[i])
            store(taken, count, 0, key)
            count += any_less(key, worst)
        store(taken, count, 0, repeat(np.inf))
        for pair in range(0, count, 2):
            a, b = load(taken, pair, 0), load(taken, pair + 1, 0)
            for slot in range(last + 1):
                held = load(best, slot, 0)
                held, a = lesser(held, a), greater(held, a)
                worst, b = lesser(held, b), greater(held, b)
                store(best, slot, 0, worst)


@kernel(inline="always")
def _key(sq_distance: Any, row: int) -> Any:
    return with_bits(lesser(sq_distance, repeat(MOST)), ROW_BITS, row)


@kernel(forceinline=True)
def _from_middle(lanes: Array, box: Array, node: int) -> float:
    return to_box(box, node, lanes[0, SIMD_WIDTH // 2], lanes[1, SIMD_WIDTH // 2], lanes[2, SIMD_WIDTH // 2])


@kernel(nogil=True)
def search_clouds(
    start: int, stop: int, x: Array, ptr: Array, query: Array, query_ptr: Array, own: bool, index: Array, out: Array
) -> None:
    for cloud in range(start, stop):
        low, high = query_ptr[cloud], query_ptr[cloud + 1]
        if high > low:
            points, queries, blocks = x[ptr[cloud] : ptr[cloud + 1]], query[low:high], -(-(high - low) // SIMD_WIDTH)
            tree = build(points, np.int64(LEAF_SIZE))
            order = _by_leaf(tree, queries, own)
            search(np.int64(0), blocks, tree, points, queries, order, own, ptr[cloud], index[low:high], out[low:high])
