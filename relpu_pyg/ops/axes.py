"""Principal axes of neighbourhoods."""

import numpy as np
import torch
from torch import Tensor

from relpu_pyg._jit import kernel
from relpu_pyg.ops._host import as_array, suits_kernel
from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.backends import uses_triton
from relpu_pyg.ops.blocks import join_blocks
from relpu_pyg.ops.neighbors import gather
from relpu_pyg.ops.steps import is_traced, non_differentiable

#: cuSOLVER's workspace grows with the number of matrices, and it refuses very many.
SOLVER_MATRICES = 8192
#: Each sweep of Jacobi's rotations squares the error. Five reach float64's precision.
SWEEPS = 5
#: The kernel turns this many matrices side by side, so that none waits for its last square root.
_MATRICES = 64


@non_differentiable
def principal_axes(covariance: Tensor) -> Tensor:
    """The eigenvectors of symmetric `covariance [N, 3, 3]` as rows, by falling eigenvalue, with arbitrary signs."""
    if covariance.shape[1:] != (3, 3):
        raise ValueError(f"expected matrices [N, 3, 3], got {list(covariance.shape)}")
    solvable = covariance.to(torch.promote_types(covariance.dtype, torch.float32))
    if not is_traced() and uses_triton(solvable) and len(solvable):
        from relpu_pyg.ops._triton import axes

        return axes.principal_axes(solvable).to(covariance.dtype)
    if suits_kernel(solvable):
        out = solvable.new_empty(solvable.shape)
        in_threads(_jacobi, len(out), 16 * _MATRICES, as_array(solvable), out.numpy())
        return out.to(covariance.dtype)
    parts = [solvable] if is_traced() else solvable.split(SOLVER_MATRICES)
    return join_blocks([torch.linalg.eigh(part).eigenvectors for part in parts]).mT.flip(1).to(covariance.dtype)


def plane_normals(pos: Tensor, index: Tensor) -> Tensor:
    """The unit normal, of either sign, of the least-squares plane through each row of neighbours `index [M, k]`."""
    near = gather(pos, index)
    near = near - near.mean(1, keepdim=True)
    with torch.autocast(pos.device.type, enabled=False):
        return principal_axes(near.mT @ near)[:, 2]


@kernel(nogil=True, error_model="numpy")
def _jacobi(start: int, stop: int, covariance: np.ndarray, out: np.ndarray) -> None:
    """Along three axes, row 3 of `state` has the variances, and row 4 each one's covariance between the other two."""
    state = np.empty((5, 3, _MATRICES))
    for first in range(start, stop, _MATRICES):
        count = min(_MATRICES, stop - first)
        for i in range(count):
            for p in range(3):
                state[3, p, i], state[4, p, i] = covariance[first + i, p, p], covariance[first + i, p - 1, p - 2]
                for d in range(3):
                    state[p, d, i] = p == d
        for turn in range(3 * SWEEPS):
            p, q, r = turn % 3, (turn + 1) % 3, (turn + 2) % 3
            for i in range(count):
                shared = state[4, r, i]
                if abs(shared) <= 1e-17 * abs(state[3, q, i] - state[3, p, i]):
                    continue
                cotangent = (state[3, q, i] - state[3, p, i]) / (2 * shared)  # Of twice the angle.
                tangent = np.copysign(1, cotangent) / (abs(cotangent) + np.sqrt(1 + cotangent * cotangent))
                cos = 1 / np.sqrt(1 + tangent * tangent)
                sin = tangent * cos
                state[3, p, i] -= tangent * shared
                state[3, q, i] += tangent * shared
                a, b = state[4, q, i], state[4, p, i]
                state[4, q, i], state[4, p, i], state[4, r, i] = cos * a - sin * b, sin * a + cos * b, 0
                for d in range(3):
                    a, b = state[p, d, i], state[q, d, i]
                    state[p, d, i], state[q, d, i] = cos * a - sin * b, sin * a + cos * b
        for i in range(count):
            for p in range(3):
                rank = 0
                for q in range(3):
                    rank += state[3, q, i] > state[3, p, i] or (q < p and state[3, q, i] == state[3, p, i])
                for d in range(3):
                    out[first + i, rank, d] = state[p, d, i]
