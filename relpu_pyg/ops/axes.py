"""Principal axes of neighbourhoods."""

import torch
from torch import Tensor

from relpu_pyg.ops.backends import uses_triton
from relpu_pyg.ops.blocks import join_blocks
from relpu_pyg.ops.neighbors import gather
from relpu_pyg.ops.steps import is_traced, non_differentiable

#: cuSOLVER's workspace grows with the number of matrices, and it refuses very many.
SOLVER_MATRICES = 8192


@non_differentiable
def principal_axes(covariance: Tensor) -> Tensor:
    """The eigenvectors of symmetric `covariance [N, 3, 3]` as rows, by falling eigenvalue, with arbitrary signs."""
    solvable = covariance.to(torch.promote_types(covariance.dtype, torch.float32))
    if not is_traced() and uses_triton(solvable) and len(solvable):
        from relpu_pyg.ops._triton import axes

        return axes.principal_axes(solvable).to(covariance.dtype)
    parts = [solvable] if solvable.is_cpu or is_traced() else solvable.split(SOLVER_MATRICES)
    return join_blocks([torch.linalg.eigh(part).eigenvectors for part in parts]).mT.flip(1).to(covariance.dtype)


def plane_normals(pos: Tensor, index: Tensor) -> Tensor:
    """The unit normal, of either sign, of the least-squares plane through each row of neighbours `index [M, k]`."""
    near = gather(pos, index)
    near = near - near.mean(1, keepdim=True)
    with torch.autocast(pos.device.type, enabled=False):
        return principal_axes(near.mT @ near)[:, 2]
