"""What the numba kernels share: argument checks and arrays."""

import numpy as np
import torch
from torch import Tensor


def as_array(x: Tensor) -> np.ndarray:
    """A contiguous host array in float32, or in float64 if `x` is."""
    return x.detach().to("cpu", torch.promote_types(x.dtype, torch.float32)).contiguous().numpy()


def check_finite(x: Tensor) -> None:
    """This waits for an accelerator. There the operators leave it out, and a model checks its input once."""
    if x.numel() and not torch.stack(x.aminmax()).isfinite().all():
        raise ValueError("the points hold NaN or infinite values")


def check_rows(index: Tensor, rows: int) -> None:
    """A kernel would read outside its array."""
    if index.numel() and not 0 <= index.min() <= index.max() < rows:
        raise IndexError(f"index must hold rows from 0 to {rows - 1}")


def cloud_bounds(x: Tensor, batch: Tensor | None, clouds: int = 1) -> np.ndarray:
    """Check the points `x` and return the first row of each of at least `clouds` clouds, then the row count."""
    if x.dim() != 2 or not x.is_floating_point():
        raise ValueError(f"expected floating-point points of shape [N, D], got {x.dtype} {list(x.shape)}")
    if x.is_cpu:
        check_finite(x)
    if batch is None:
        return np.array([0] + [len(x)] * clouds)
    ids = batch.cpu().numpy()
    if ids.shape != (len(x),) or (ids[1:] < ids[:-1]).any():
        raise ValueError("batch must be sorted and have one entry for each point")
    return np.searchsorted(ids, np.arange(max(clouds, ids[-1] + 1 if len(ids) else 0) + 1))
