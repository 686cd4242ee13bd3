"""Principal axes of neighbourhoods."""

import torch
from torch import Tensor

from relpu_pyg.ops.neighbors import gather
from relpu_pyg.ops.steps import non_differentiable


@non_differentiable
def principal_axes(covariance: Tensor) -> Tensor:
    """The eigenvectors of symmetric `covariance [N, 3, 3]` as rows, by falling eigenvalue, with arbitrary signs."""
    solvable = covariance.to(torch.promote_types(covariance.dtype, torch.float32))
    return torch.linalg.eigh(solvable).eigenvectors.mT.flip(1).to(covariance.dtype)


def plane_normals(pos: Tensor, index: Tensor) -> Tensor:
    """The unit normal, of either sign, of the least-squares plane through each row of neighbours `index [M, k]`."""
    near = gather(pos, index)
    near = near - near.mean(1, keepdim=True)
    with torch.autocast(pos.device.type, enabled=False):
        return principal_axes(near.mT @ near)[:, 2]
