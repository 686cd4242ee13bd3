"""Distances between two small sets of offsets at each point."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from relpu_pyg._jit import kernel
from relpu_pyg.ops._host import as_array, suits_kernel
from relpu_pyg.ops._simd import SIMD_WIDTH, add_sq_difference, lesser, load, repeat, store
from relpu_pyg.ops._threads import in_threads

Array = np.ndarray


def sq_gaps(offsets: Tensor, known: Tensor) -> Tensor:
    """`[N, c]`: the squared distance from each of `offsets [3, N, c]` to the nearest of its row's `known [3, N, k]`."""
    if not offsets.dim() == known.dim() == 3 or offsets.shape[:2] != known.shape[:2] or known.shape[0] != 3:
        raise ValueError(f"expected [3, N, c] and [3, N, k], got {list(offsets.shape)} and {list(known.shape)}")
    if not suits_kernel(offsets, known):
        return _sq_gaps(offsets, known)
    count = offsets.shape[2]
    padded = pad(offsets, (0, -count % SIMD_WIDTH))
    out = torch.full_like(padded[0], torch.inf, memory_format=torch.contiguous_format)
    in_threads(_least, len(out), 2048, *as_array(padded), as_array(known), out.numpy())
    return out[:, :count]


def _sq_gaps(offsets: Tensor, known: Tensor) -> Tensor:
    """The reference: |a - b|² as |a|² - 2 a·b + |b|², which rounds off to about a millionth of |b|²."""
    sq_known = known.square().sum(0)[..., None]
    partial = torch.baddbmm(sq_known, known.permute(1, 2, 0), offsets.transpose(0, 1), alpha=-2)  # [N, k, c]
    return partial.amin(1) + offsets.square().sum(0)


@kernel(nogil=True)
def _least(start: int, stop: int, x: Array, y: Array, z: Array, known: Array, out: Array) -> None:
    for i in range(start, stop):
        for c in range(0, x.shape[1], SIMD_WIDTH):
            least = load(out, i, c)
            for j in range(known.shape[2]):
                found = add_sq_difference(repeat(out.dtype.type(0)), load(x, i, c), repeat(known[0, i, j]))
                found = add_sq_difference(found, load(y, i, c), repeat(known[1, i, j]))
                least = lesser(least, add_sq_difference(found, load(z, i, c), repeat(known[2, i, j])))
            store(out, i, c, least)
