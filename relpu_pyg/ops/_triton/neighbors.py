"""Exact kNN over all pairs, with each query's best candidates in registers."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

#: Above the key of any candidate.
_NONE = tl.constexpr(0x7FFF_FFFF << 32)


def knn(x: Tensor, k: int, ptr: np.ndarray, query: Tensor, query_ptr: np.ndarray, own: bool) -> tuple[Tensor, Tensor]:
    """Squared distances are ranked in float32, after a scaling by a power of two that keeps them in its range."""
    scale = (x.amax(0) - x.amin(0)).max().log2().round().nan_to_num(neginf=0).neg().exp2()
    points = x * scale
    keys = x.new_empty(len(query), triton.next_power_of_2(k), dtype=torch.long)
    blocks = triton.cdiv(int(np.diff(query_ptr).max()), 32)
    tensors = points.contiguous(), (points if own else query * scale).contiguous()
    bounds = torch.as_tensor(np.stack([ptr, query_ptr], 1), device=x.device)
    with torch.cuda.device_of(x):
        nearest[(blocks * (len(ptr) - 1),)](*tensors, bounds, keys, blocks, x.shape[1], keys.shape[1], own, 32, 64)
    keys = keys.sort(1).values[:, :k]
    keys = keys.masked_fill(keys >= _NONE.value, -(2**63)).cummax(1).values  # A small cloud repeats its farthest.
    return keys & 0xFFFF_FFFF, (keys >> 32).clamp(min=0).int().view(torch.float32).to(x.dtype) / scale / scale


@triton.jit
def nearest(
    x: tl.tensor,
    query: tl.tensor,
    bounds: tl.tensor,
    keys: tl.tensor,
    blocks: tl.tensor,
    D: tl.constexpr,
    K: tl.constexpr,
    OWN: tl.constexpr,
    QUERIES: tl.constexpr,
    POINTS: tl.constexpr,
) -> None:
    """A key is a distance's bits above a row, so one comparison ranks by distance and gives ties to the lower row."""
    cloud = bounds + 2 * (tl.program_id(0) // blocks)
    low, last, query_last = tl.load(cloud), tl.load(cloud + 2), tl.load(cloud + 3)
    start = tl.load(cloud + 1) + tl.program_id(0) % blocks * QUERIES
    q, slot = start + tl.arange(0, QUERIES), tl.arange(0, K)[None, :]
    best = tl.full((QUERIES, K), _NONE, tl.int64) + slot
    while (low < last) & (start < query_last):
        p = low + tl.arange(0, POINTS)
        distance = tl.zeros((QUERIES, POINTS), x.dtype.element_ty)
        for d in range(D):
            offset = tl.load(query + q * D + d, q < query_last, 0)[:, None] - tl.load(x + p * D + d, p < last, 0)
            distance += offset * offset
        bits = distance.to(tl.float32).to(tl.int32, bitcast=True)
        if OWN:
            bits = tl.where(q[:, None] == p, -1, bits)
        key = tl.where(p < last, bits.to(tl.int64) << 32 | p, _NONE + K)
        least, worst = tl.min(key, 1)[:, None], tl.max(best, 1)[:, None]
        while tl.max((least < worst).to(tl.int32)) > 0:
            best = tl.where((best == worst) & (least < worst), least, best)
            key = tl.where(key == least, _NONE + K, key)
            least, worst = tl.min(key, 1)[:, None], tl.max(best, 1)[:, None]
        low += POINTS
    tl.store(keys + q[:, None] * K + slot, best, (q < query_last)[:, None])
