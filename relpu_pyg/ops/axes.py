"""Principal axes of neighbourhoods."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from relpu_pyg.ops.backends import uses_triton
from relpu_pyg.ops.blocks import join_blocks
from relpu_pyg.ops.fusion import fused, suits_loop
from relpu_pyg.ops.neighbors import gather
from relpu_pyg.ops.steps import is_traced, non_differentiable

#: cuSOLVER's workspace grows with the number of matrices, and it refuses very many.
SOLVER_MATRICES = 8192
#: Each sweep of Jacobi's rotations squares the error. Five reach float64's precision.
SWEEPS = 5
#: This many matrices are turned side by side, in the lanes of a vector.
MATRICES = 8


@non_differentiable
def principal_axes(covariance: Tensor) -> Tensor:
    """The eigenvectors of symmetric `covariance [N, 3, 3]` as rows, by falling eigenvalue, with arbitrary signs."""
    if covariance.shape[1:] != (3, 3):
        raise ValueError(f"expected matrices [N, 3, 3], got {list(covariance.shape)}")
    solvable = covariance.to(torch.promote_types(covariance.dtype, torch.float32))
    if not is_traced() and uses_triton(solvable) and len(solvable):
        from relpu_pyg.ops._triton import axes

        return axes.principal_axes(solvable).to(covariance.dtype)
    if suits_loop(solvable):
        lanes = pad(solvable.permute(1, 2, 0), (0, -len(solvable) % MATRICES)).unflatten(2, (-1, MATRICES))
        return _jacobi(lanes).flatten(2)[..., : len(solvable)].permute(2, 0, 1).to(covariance.dtype)
    parts = [solvable] if is_traced() else solvable.split(SOLVER_MATRICES)
    return join_blocks([torch.linalg.eigh(part).eigenvectors for part in parts]).mT.flip(1).to(covariance.dtype)


def plane_normals(pos: Tensor, index: Tensor) -> Tensor:
    """The unit normal, of either sign, of the least-squares plane through each row of neighbours `index [M, k]`."""
    near = gather(pos, index)
    near = near - near.mean(1, keepdim=True)
    with torch.autocast(pos.device.type, enabled=False):
        return principal_axes(near.mT @ near)[:, 2]


@fused
def _jacobi(matrix: Tensor) -> Tensor:
    """`shared[r]` is the covariance between the two axes other than r."""
    variance, shared = [matrix[p, p] for p in range(3)], [matrix[r - 1, r - 2] for r in range(3)]
    axes = [torch.stack([torch.full_like(matrix[0, 0], float(p == d)) for d in range(3)]) for p in range(3)]
    for p, q, r in [(0, 1, 2), (1, 2, 0), (2, 0, 1)] * SWEEPS:
        tangent = _tangent(variance[q] - variance[p], shared[r], torch.finfo(matrix.dtype).eps)
        cos = (1 + tangent.square()).rsqrt()
        sin, change = tangent * cos, tangent * shared[r]
        variance[p], variance[q] = variance[p] - change, variance[q] + change
        shared[q], shared[p], shared[r] = (
            cos * shared[q] - sin * shared[p],
            sin * shared[q] + cos * shared[p],
            0 * change,
        )
        axes[p], axes[q] = cos * axes[p] - sin * axes[q], sin * axes[p] + cos * axes[q]
    for p, q in (0, 1), (1, 2), (0, 1):
        is_less = variance[p] < variance[q]
        for values in variance, axes:
            values[p], values[q] = (
                torch.where(is_less, values[q], values[p]),
                torch.where(is_less, values[p], values[q]),
            )
    return torch.stack(axes)


def _tangent(difference: Tensor, shared: Tensor, precision: float) -> Tensor:
    """Of the least turn that leaves no covariance between two axes, given the `difference` of their variances."""
    cotangent = difference / (2 * shared)  # Of twice the angle.
    size = 1 / (cotangent.abs() + (1 + cotangent.square()).sqrt())
    return torch.where(shared.abs() > precision / 16 * difference.abs(), torch.where(cotangent < 0, -size, size), 0.0)
