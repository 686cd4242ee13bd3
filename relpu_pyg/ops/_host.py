"""What the numba kernels share: argument checks, arrays and threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

#: An accelerator compares all pairs up to this cloud size. Larger clouds use the host's tree, which is not quadratic.
ALL_PAIRS_LIMIT = 16_384


def as_array(x: Tensor) -> np.ndarray:
    """A contiguous host array in float32, or in float64 if `x` is."""
    return x.detach().to("cpu", torch.promote_types(x.dtype, torch.float32)).contiguous().numpy()


def cloud_bounds(x: Tensor, batch: Tensor | None, clouds: int = 1) -> np.ndarray:
    """Check the points `x` and return the first row of each of at least `clouds` clouds, then the row count."""
    if x.dim() != 2 or not x.is_floating_point():
        raise ValueError(f"expected floating-point points of shape [N, D], got {x.dtype} {list(x.shape)}")
    if x.numel() and not all(limit.isfinite() for limit in x.aminmax()):
        raise ValueError("the points hold NaN or infinite values")
    if batch is None:
        return np.array([0] + [len(x)] * clouds)
    ids = batch.cpu().numpy()
    if ids.shape != (len(x),) or (ids[1:] < ids[:-1]).any():
        raise ValueError("batch must be sorted and have one entry for each point")
    return np.searchsorted(ids, np.arange(max(clouds, ids[-1] + 1 if len(ids) else 0) + 1))


def in_threads(kernel: Callable[..., None], count: int, grain: int, *args: Any) -> None:
    """Call `kernel(start, stop, *args)` over `range(count)` on torch's number of threads, `grain` items or more each.

    Plain threads, unlike numba's own pools, are safe after a fork and under concurrent callers.
    """
    threads = min(torch.get_num_threads(), count // grain)
    if threads < 2:
        kernel(0, count, *args)
        return
    cuts = [count * part // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads - 1) as pool:
        jobs = [pool.submit(kernel, cuts[part], cuts[part + 1], *args) for part in range(1, threads)]
        kernel(0, cuts[1], *args)
        for job in jobs:
            job.result()
