"""Farthest point sampling, with one program and its registers for each cloud."""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor


def fps(pos: Tensor, ptr: np.ndarray, out_ptr: np.ndarray) -> Tensor:
    out, size = pos.new_empty(out_ptr[-1], dtype=torch.long), triton.next_power_of_2(int(np.diff(ptr).max()))
    bounds = torch.as_tensor(np.stack([ptr, out_ptr], 1), device=pos.device)
    with torch.cuda.device_of(pos):
        farthest[(len(ptr) - 1,)](pos.contiguous(), bounds, out, size, num_warps=min(max(size // 256, 1), 32))
    return out


@triton.jit
def farthest(pos: tl.tensor, bounds: tl.tensor, out: tl.tensor, SIZE: tl.constexpr) -> None:
    cloud = bounds + 2 * tl.program_id(0)
    first, slot, last, last_slot = tl.load(cloud), tl.load(cloud + 1), tl.load(cloud + 2), tl.load(cloud + 3)
    p = first + tl.arange(0, SIZE)
    x = tl.load(pos + 3 * p, p < last, 0)
    y = tl.load(pos + 3 * p + 1, p < last, 0)
    z = tl.load(pos + 3 * p + 2, p < last, 0)
    distance, row = tl.where(p < last, float("inf"), -2).to(x.dtype), first
    while slot < last_slot:
        tl.store(out + slot, row)
        dx, dy, dz = x - tl.load(pos + 3 * row), y - tl.load(pos + 3 * row + 1), z - tl.load(pos + 3 * row + 2)
        distance = tl.where(p == row, -1, tl.minimum(distance, dx * dx + dy * dy + dz * dz))
        row = first + tl.argmax(distance, 0)
        slot += 1
