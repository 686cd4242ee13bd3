"""Exact kNN that never leaves the device. A program keeps the best candidates of a block of queries in registers.

Small searches and those of features scan each query's whole cloud. Large 3-D ones sort the points along a Z-order
curve, whose runs form a tree of boxes, and scan only the leaves that are nearer than some query's worst candidate.

A candidate's key is its squared distance's leading 32 bits above its row, so one comparison ranks it.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from relpu_pyg.ops._boxes import cloud_spans, nested_boxes
from relpu_pyg.ops.order import morton_order

#: Up to this many pairs, scanning them all takes less time than launching the sorts does.
ALL_PAIRS = 1 << 28
#: The queries of a program, the points of a leaf, and the boxes in a larger box.
_BLOCK = tl.constexpr(32)
#: Above the bits of any distance, and above the key of any candidate.
_FAR, _NONE = tl.constexpr(0x7FFF_FFFF), tl.constexpr(0x7FFF_FFFF << 32)
WARPS = 2


def knn(
    x: Tensor, k: int, batch: Tensor | None, query: Tensor, query_batch: Tensor | None, own: bool
) -> tuple[Tensor, Tensor]:
    """The arguments are those of `ops.knn`. Both batch vectors are given, or neither."""
    x, query = x.contiguous(), query.contiguous()
    spans = None
    if batch is not None and query_batch is not None:
        spans = cloud_spans(batch, query_batch)
    order = query_order = leaves = branches = trunks = None
    if x.shape[1] == 3 and len(x) * len(query) > ALL_PAIRS:
        order = morton_order(x, batch)
        query_order = order if own else morton_order(query, query_batch)
        leaves, branches, trunks = nested_boxes(x[order], _BLOCK.value, 3)
    index, sq_distance = x.new_empty(len(query), k, dtype=torch.long), x.new_empty(len(query), k)
    tensors = x, query, spans, order, query_order, leaves, branches, trunks, index, sq_distance
    with torch.cuda.device_of(x):
        nearest[(triton.cdiv(len(query), _BLOCK.value),)](
            *tensors, len(x), len(query), k, x.shape[1], triton.next_power_of_2(k), own, num_warps=WARPS
        )
    return index, sq_distance


@triton.jit(do_not_specialize=["points", "queries", "k"])
def nearest(
    x: tl.tensor,
    query: tl.tensor,
    spans: tl.tensor,
    order: tl.tensor,
    query_order: tl.tensor,
    leaves: tl.tensor,
    branches: tl.tensor,
    trunks: tl.tensor,
    index: tl.tensor,
    sq_distance: tl.tensor,
    points: tl.tensor,
    queries: tl.tensor,
    k: tl.tensor,
    D: tl.constexpr,
    K: tl.constexpr,
    OWN: tl.constexpr,
) -> None:
    """Query `row` searches the places from `start` to `stop` of the points' order. Sorting keeps clouds in place."""
    row = tl.minimum(tl.program_id(0).to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK), queries - 1)[:, None]
    if query_order is not None:
        row = tl.load(query_order + row)
    start, stop = row * 0, row * 0 + points
    if spans is not None:
        start, stop = tl.load(spans + 2 * row), tl.load(spans + 2 * row + 1)
    at = query + row * D

    # The slots beyond k, and a point's own, hold keys below all others.
    slot = tl.arange(0, K)[None, :]
    best = tl.where(slot < K - k, -_NONE, _NONE) + slot + row * 0
    if OWN:
        best = tl.where(slot == K - k, row - (1 << 32), best)

    if order is None:
        low = tl.min(start)
        while low < tl.max(stop):
            best = _scan(best, x, order, low, at, row, start, stop, D, OWN)
            low += _BLOCK
    else:
        first = tl.min(start) // (_BLOCK * _BLOCK * _BLOCK)
        while first * (_BLOCK * _BLOCK * _BLOCK) < tl.max(stop):
            trunk, to_trunks = _next(best, _gaps(trunks, first, _BLOCK * _BLOCK * _BLOCK, at, start, stop))
            while trunk < _BLOCK:
                first_branch = (first + trunk) * _BLOCK
                branch, to_branches = _next(best, _gaps(branches, first_branch, _BLOCK * _BLOCK, at, start, stop))
                while branch < _BLOCK:
                    first_leaf = (first_branch + branch) * _BLOCK
                    leaf, to_leaves = _next(best, _gaps(leaves, first_leaf, _BLOCK, at, start, stop))
                    while leaf < _BLOCK:
                        best = _scan(best, x, order, (first_leaf + leaf) * _BLOCK, at, row, start, stop, D, OWN)
                        leaf, to_leaves = _next(best, to_leaves)
                    branch, to_branches = _next(best, to_branches)
                trunk, to_trunks = _next(best, to_trunks)
            first += _BLOCK

    if K > 1:
        best = tl.sort(best, 1)
    farthest = tl.max(tl.where(best < _NONE, best, -_NONE), 1)[:, None]  # A small cloud repeats it.
    found = tl.minimum(tl.minimum(best, farthest) & 0xFFFF_FFFF, points - 1)
    exact = tl.zeros((_BLOCK, K), x.dtype.element_ty)
    for d in range(D):
        offset = tl.load(at + d) - tl.load(x + found * D + d)
        exact += offset * offset
    out = row * k + slot - (K - k)
    tl.store(index + out, found, slot >= K - k)
    tl.store(sq_distance + out, exact, slot >= K - k)


@triton.jit
def _bits(sq_distance: tl.tensor) -> tl.tensor:
    """Integers in the order of the distances. Those of float64 keep all its range, and 20 bits of its precision."""
    if sq_distance.dtype == tl.float64:
        bits = (sq_distance.to(tl.int64, bitcast=True) >> 32).to(tl.int32)
    else:
        bits = sq_distance.to(tl.int32, bitcast=True)
    return bits & _FAR


@triton.jit
def _scan(
    best: tl.tensor,
    x: tl.tensor,
    order: tl.tensor,
    low: tl.tensor,
    at: tl.tensor,
    row: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    D: tl.constexpr,
    OWN: tl.constexpr,
) -> tl.tensor:
    """`best`, with the points at a block of places from `low` among the candidates."""
    place = low + tl.arange(0, _BLOCK)[None, :]
    other = tl.minimum(place, tl.max(stop) - 1)
    if order is not None:
        other = tl.load(order + other)
    distance = tl.zeros((_BLOCK, _BLOCK), x.dtype.element_ty)
    for d in range(D):
        offset = tl.load(at + d) - tl.load(x + other * D + d)
        distance += offset * offset
    counts = (place >= start) & (place < stop)
    if OWN:
        counts &= other != row
    never = _NONE + 0xFFFF_FFFF
    key = tl.where(counts, _bits(distance).to(tl.int64) << 32 | other, never)
    least, worst = tl.min(key, 1)[:, None], tl.max(best, 1)[:, None]
    while tl.max((least < worst).to(tl.int32)) > 0:
        best = tl.where((best == worst) & (least < worst), least, best)
        key = tl.where(key == least, never, key)
        least, worst = tl.min(key, 1)[:, None], tl.max(best, 1)[:, None]
    return best


@triton.jit
def _gaps(
    boxes: tl.tensor, first: tl.tensor, SIZE: tl.constexpr, at: tl.tensor, start: tl.tensor, stop: tl.tensor
) -> tl.tensor:
    """The bits of the distance from each query to a block of boxes of `SIZE` points. Other clouds' boxes are far."""
    box = first + tl.arange(0, _BLOCK)[None, :]
    exists = box * SIZE < tl.max(stop)
    distance = tl.zeros((_BLOCK, _BLOCK), boxes.dtype.element_ty)
    for d in tl.static_range(3):
        below = tl.load(boxes + 6 * box + d, exists, 0) - tl.load(at + d)
        above = tl.load(boxes + 6 * box + 3 + d, exists, 0) + tl.load(at + d)
        gap = tl.maximum(tl.maximum(below, above), 0)
        distance += gap * gap
    return tl.where((box * SIZE < stop) & (box * SIZE + SIZE > start), _bits(distance), _FAR)


@triton.jit
def _next(best: tl.tensor, gaps: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The nearest box that could improve on `best`, or `_BLOCK` if none can; and the gaps to the others."""
    box = tl.arange(0, _BLOCK)[None, :]
    worst = (tl.max(best, 1) >> 32).to(tl.int32)[:, None]
    key = tl.min(tl.where(gaps < worst, gaps.to(tl.int64) << 32 | box, _NONE + _BLOCK))
    chosen = key & 0xFFFF_FFFF
    return chosen, tl.where(box == chosen, _FAR, gaps)
