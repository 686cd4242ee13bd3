"""Weighted least squares of a quadric height field for each point."""

import torch
from torch import Tensor

from relpu_pyg.ops.fusion import fused, suits_loop

#: The terms 1, x, y, x², xy and y².
TERMS = 6
#: Neighbours beyond about the root of this are scaled down, which keeps the equations well conditioned in float32.
SQ_REACH = 8


def fit_quadrics(local: Tensor, weight: Tensor, ridge: Tensor, prior: Tensor) -> Tensor:
    """Quadrics `[6, N]` through offsets `local [3, N, k]` of `weight [N, k]`, drawn to `prior` by `ridge [6, N]`."""
    if (
        local.shape != (3, *weight.shape)
        or weight.dim() != 2
        or not ridge.shape == prior.shape == (TERMS, local.shape[1])
    ):
        raise ValueError("expected local [3, N, k], weight [N, k], and ridge and prior [6, N]")
    if suits_loop(local, weight, ridge, prior):
        return _by_elimination(local, weight, ridge[..., None], prior[..., None])[..., 0]
    return _fit_quadrics(local, weight, ridge, prior)


def _terms(local: Tensor) -> Tensor:
    """`[7, N, k]`: each neighbour's terms and its height, scaled down if it is far."""
    x, y, z = local
    return torch.stack([torch.full_like(x, 1), x, y, x * x, x * y, y * y, z]) * (SQ_REACH / (SQ_REACH + x * x + y * y))


def _fit_quadrics(local: Tensor, weight: Tensor, ridge: Tensor, prior: Tensor) -> Tensor:
    """The reference."""
    terms = _terms(local).transpose(0, 1)
    moments = (terms * weight[:, None]) @ terms.mT
    matrix = moments[:, :TERMS, :TERMS] + torch.diag_embed(ridge.T)
    right_side = moments[:, :TERMS, TERMS] + (ridge * prior).T
    return torch.linalg.solve_ex(matrix, right_side).result.T.contiguous()


@fused
def _by_elimination(local: Tensor, weight: Tensor, ridge: Tensor, prior: Tensor) -> Tensor:
    """The matrix is symmetric and positive definite: its upper half is enough, and its rows need no reordering."""
    terms = _terms(local)
    rows = []  # Row a starts at column a, and ends in its right side.
    for a in range(TERMS):
        first, *others, last = (terms[a] * weight * terms[a:]).sum(-1, keepdim=True)
        rows.append(torch.stack([first + ridge[a], *others, last + ridge[a] * prior[a]]))
    for pivot in range(TERMS):
        row, rows[pivot] = rows[pivot], rows[pivot] * (1 / rows[pivot][0])
        for below in range(1, TERMS - pivot):
            rows[pivot + below] = rows[pivot + below] - row[below] * rows[pivot][below:]
    solution: list[Tensor] = []
    for _, *others, last in reversed(rows):
        solution.insert(0, last - sum(factor * known for factor, known in zip(others, solution, strict=True)))
    return torch.stack(solution)
