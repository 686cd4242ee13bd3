"""The Earth Mover's distance between clouds of equal size, by the auction algorithm (Bertsekas, 1988)."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import scatter

from relpu_pyg._jit import kernel
from relpu_pyg.ops._host import as_array, check_finite, cloud_bounds
from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.neighbors import gather
from relpu_pyg.ops.steps import host_step

_RANGE = 2**26  # Costs are integers up to this, which vectorises the search and keeps prices within 32 bits.


@host_step
def assign(a: Tensor, b: Tensor, batch: Tensor | None = None, tolerance: float = 0.02) -> Tensor:
    """The row of `b [N, 3]` paired with each row of `a [N, 3]`, one to one within each cloud of `batch`.

    The sum of squared distances exceeds the least possible by a fraction `tolerance` at most, and usually by far less.
    """
    if a.shape != b.shape or a.shape[1:] != (3,):
        raise ValueError(f"a one-to-one matching needs 3-D clouds of equal size, got {list(a.shape)}, {list(b.shape)}")
    device, a, b = a.device, a.cpu(), b.cpu()
    ptr = cloud_bounds(a, batch)
    check_finite(b)
    out = np.empty(len(a), np.int64)
    in_threads(_assign_clouds, len(ptr) - 1, 1, as_array(a.double()), as_array(b.double()), ptr, tolerance, out)
    return torch.from_numpy(out).to(device)


def emd(a: Tensor, b: Tensor, batch: Tensor | None = None, tolerance: float = 0.02) -> Tensor:
    """For each cloud, the mean **squared** distance between the pairs of `assign`."""
    error = (a - gather(b, assign(a, b, batch, tolerance))).square().sum(1)
    return error.mean(0, keepdim=True) if batch is None else scatter(error, batch, reduce="mean")


@kernel(nogil=True)
def _assign_clouds(
    start: int, stop: int, a: np.ndarray, b: np.ndarray, ptr: np.ndarray, tolerance: float, out: np.ndarray
) -> None:
    for cloud in range(start, stop):
        low, n = ptr[cloud], ptr[cloud + 1] - ptr[cloud]
        extent = 1e-300
        for i in range(low, low + n):
            for d in range(3):
                extent = max(extent, abs(a[i, d] - a[low, d]), abs(b[i, d] - a[low, d]))
        scale = (_RANGE / 12) ** 0.5 / extent  # Points are at most 2 extents apart on each of 3 axes.
        xyz = np.empty((6, n), np.float32)
        for i in range(n):
            for d in range(3):
                xyz[d, i] = (a[low + i, d] - a[low, d]) * scale
                xyz[d + 3, i] = (b[low + i, d] - a[low, d]) * scale
        owner = _auction(xyz, tolerance)
        for j in range(n):
            out[low + owner[j]] = low + j


@kernel(nogil=True, fastmath=True)
def _auction(xyz: np.ndarray, tolerance: float) -> np.ndarray:
    """The bidder (rows 0 to 2 of `xyz`) that wins each object (rows 3 to 5). A round ends within n steps of best."""
    n = xyz.shape[1]
    bx, by, bz = xyz[3], xyz[4], xyz[5]
    price, value = np.zeros(n, np.int32), np.zeros(n, np.int32)
    owner, waiting, paid = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
    step = _RANGE // 512  # The least raise of a price. A coarse one settles fast, and each round refines it.
    top = np.int32(2**31 - 1)
    while n > 1:
        for j in range(n):
            owner[j], waiting[j] = -1, j
        left, total = n, 0
        while left:
            i = waiting[left - 1]
            x, y, z = xyz[0, i], xyz[1, i], xyz[2, i]
            best, second, won = top, top, np.int32(0)
            for j in range(n):
                dx, dy, dz = x - bx[j], y - by[j], z - bz[j]
                value[j] = np.int32(dx * dx + dy * dy + dz * dz) + price[j]
                best = min(best, value[j])
            for j in range(n):
                won = max(won, np.int32(j) if value[j] == best else np.int32(0))
            value[won] = top
            for j in range(n):
                second = min(second, value[j])
            paid[won] = best - price[won]
            price[won] += second - best + step
            waiting[left - 1], owner[won] = owner[won], i
            left -= waiting[left - 1] < 0
        lowest = top
        for j in range(n):
            total, lowest = total + paid[j], min(lowest, price[j])
        enough = max(1, int(tolerance / (1 + tolerance) * total / n))
        if step <= enough:
            break
        for j in range(n):
            price[j] -= lowest
        step = max(step // 5, int(0.8 * enough), 1)  # A little under enough, since the total will still fall.
    return owner
