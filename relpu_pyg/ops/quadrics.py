"""Weighted least squares of a quadric height field for each point."""

import numpy as np
import torch
from torch import Tensor

from relpu_pyg._jit import kernel
from relpu_pyg.ops._host import as_array, suits_kernel
from relpu_pyg.ops._threads import in_threads

Array = np.ndarray
#: The terms 1, x, y, x², xy and y².
TERMS = 6
#: Neighbours beyond about the root of this are scaled down, which keeps the equations well conditioned in float32.
SQ_REACH = 8
#: The kernel solves this many systems side by side, which fills the vector registers and fits the first-level cache.
_SYSTEMS = 128


def fit_quadrics(local: Tensor, weight: Tensor, ridge: Tensor, prior: Tensor) -> Tensor:
    """Quadrics `[6, N]` through offsets `local [3, N, k]` of `weight [N, k]`, drawn to `prior` by `ridge [6, N]`."""
    if (
        local.shape != (3, *weight.shape)
        or weight.dim() != 2
        or not ridge.shape == prior.shape == (TERMS, local.shape[1])
    ):
        raise ValueError("expected local [3, N, k], weight [N, k], and ridge and prior [6, N]")
    if not suits_kernel(local, weight, ridge, prior):
        return _fit_quadrics(local, weight, ridge, prior)
    out = local.new_empty(prior.shape)
    in_threads(_fit, len(weight), 8 * _SYSTEMS, *map(as_array, (local, weight, ridge, prior)), out.numpy())
    return out


def _fit_quadrics(local: Tensor, weight: Tensor, ridge: Tensor, prior: Tensor) -> Tensor:
    """The reference."""
    x, y, z = local
    terms = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y, z], 1)  # [N, 7, k]
    terms = terms / (1 + (x * x + y * y) / SQ_REACH)[:, None]
    moments = (terms * weight[:, None]) @ terms.mT
    matrix = moments[:, :TERMS, :TERMS] + torch.diag_embed(ridge.T)
    right_side = moments[:, :TERMS, TERMS] + (ridge * prior).T
    return torch.linalg.solve_ex(matrix, right_side).result.T.contiguous()


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _fit(start: int, stop: int, local: Array, weight: Array, ridge: Array, prior: Array, out: Array) -> None:
    """Each `system` is the upper half of the normal equations, with their right side as a last column."""
    # The rows of `terms` are the six, the height, and the weight.
    size = len(prior)  # Given a constant, LLVM would unroll the loops, and take four times as long to compile them.
    system, terms = np.empty((size, size + 1, _SYSTEMS)), np.empty((size + 2, _SYSTEMS))
    for first in range(start, stop, _SYSTEMS):
        count = min(_SYSTEMS, stop - first)
        for a in range(size):
            for b in range(a, size):
                for i in range(count):
                    system[a, b, i] = ridge[a, first + i] * (a == b)
            for i in range(count):
                system[a, size, i] = ridge[a, first + i] * prior[a, first + i]

        for e in range(weight.shape[1]):
            for i in range(count):
                row = np.uint64(first + i)
                x, y = local[0, row, e], local[1, row, e]
                terms[0, i], terms[1, i], terms[2, i] = 1, x, y
                terms[3, i], terms[4, i], terms[5, i], terms[6, i] = x * x, x * y, y * y, local[2, row, e]
                terms[7, i] = weight[row, e] * (SQ_REACH / (SQ_REACH + x * x + y * y)) ** 2
            for a in range(size):
                for b in range(a, size + 1):
                    for i in range(count):
                        system[a, b, i] += terms[7, i] * terms[a, i] * terms[b, i]

        for pivot in range(size):  # The matrix is positive definite, so the rows can be eliminated in their order.
            for a in range(pivot + 1, size):
                for b in range(a, size + 1):
                    for i in range(count):
                        system[a, b, i] -= system[pivot, a, i] / system[pivot, pivot, i] * system[pivot, b, i]
        for pivot in range(size - 1, -1, -1):
            for i in range(count):
                out[pivot, first + i] = terms[0, i] = system[pivot, size, i] / system[pivot, pivot, i]
            for a in range(pivot):
                for i in range(count):
                    system[a, size, i] -= system[a, pivot, i] * terms[0, i]
