"""The least few values in each row of a matrix on the host: `topk`, several times faster.

Conditions are added to counters, since a branch that goes either way at random costs more than the work that it skips.
"""

import numpy as np
import torch
from torch import Tensor

from relpu_pyg._jit import kernel
from relpu_pyg.ops._threads import in_threads

Array = np.ndarray
#: Fewer rows than this take less time than handing them to another thread does.
ROWS_PER_THREAD = 1024
#: `_rank_nearest` compares this many candidates at once.
RANK_WIDTH = 8


def select(distance: Tensor, k: int) -> tuple[Tensor, Tensor]:
    value, index = distance.new_empty(*distance.shape[:2], k), torch.empty(*distance.shape[:2], k, dtype=torch.long)
    arrays = [tensor.flatten(0, 1).numpy() for tensor in (distance, index, value)]
    in_threads(_smallest, len(arrays[0]), ROWS_PER_THREAD, *arrays)
    return value, index


@kernel(nogil=True)
def _smallest(start: int, stop: int, distance: np.ndarray, index: np.ndarray, value: np.ndarray) -> None:
    """The largest of k groups' minima bounds the k-th smallest, so few candidates need sorting."""
    n, k = distance.shape[1], index.shape[1]
    groups = min(2 * k, n)
    least, candidates = np.empty(groups, distance.dtype), np.empty(n + 1, np.int64)
    found, rank_of = np.empty(n + RANK_WIDTH, distance.dtype), np.empty(n, np.int32)
    best, best_row = np.empty(k + 1, distance.dtype), np.empty(k + 1, np.int64)
    for q in range(start, stop):
        row = distance[q]
        for g in range(groups):
            least[g] = row[g]
        for offset in range(groups, n - groups + 1, groups):
            part = row[offset : offset + groups]
            for g in range(groups):
                least[g] = min(least[g], part[g])
        bound = row.dtype.type(np.inf)
        for g in range(groups):
            rank = 0
            for other in range(groups):
                rank += least[other] <= least[g]
            bound = min(bound, least[g]) if rank >= k else bound
        count = 0
        for i in range(n):
            found[count], candidates[count] = row[i], i
            count += row[i] <= bound
        if count > 8 * k:  # Masses of duplicates: only the first k of those at the bound can be chosen.
            count = ties = 0
            for i in range(n):
                found[count], candidates[count], ties = row[i], i, ties + (row[i] == bound)
                count += row[i] < bound or (row[i] == bound and ties <= k)
        _rank_nearest(found, candidates, count, rank_of, best, best_row)
        for j in range(k):
            index[q, j], value[q, j] = best_row[j], best[j]


@kernel(inline="always")
def _rank_nearest(value: Array, row: Array, count: int, rank: Array, best: Array, best_row: Array) -> None:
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
