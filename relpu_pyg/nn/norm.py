"""A batch norm folded into the linear layer before it."""

from typing import Any

import torch
from torch import Tensor

from relpu_pyg.ops.blocks import row_blocks


def fold_norm(linear: Any, norm: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias of the one linear map that is `norm(linear(x))`, for a `BatchNorm1d` and `x [..., C]`.

    In training, the statistics come from the covariance of `x`, which saves every pass over a wider output.
    """
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        with torch.autocast(x.device.type, enabled=False):
            center, covariance = _Moments.apply(x.flatten(0, -2).to(mean.dtype))
            mean = linear(center)
            variance = ((linear.weight @ covariance) * linear.weight).sum(1).clamp(min=0)  # The diagonal of W C W^T.
        count = x.shape[:-1].numel()
        norm.running_mean.lerp_(mean.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * (count / max(count - 1, 1)), norm.momentum)
        norm.num_batches_tracked += 1
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return linear.weight * scale[:, None], (linear.bias - mean) * scale + norm.bias


class _Moments(torch.autograd.Function):
    """The mean and covariance of rows. Its backward pass is one product, where autograd's is two and four sums."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        mean = x.mean(0)
        ctx.save_for_backward(x, mean)
        parts = (x[rows] - mean for rows in row_blocks(x))
        return mean, torch.stack([part.T @ part for part in parts]).sum(0) / len(x)

    @staticmethod
    def backward(ctx: Any, d_mean: Tensor, d_covariance: Tensor) -> Tensor:
        x, mean = ctx.saved_tensors
        both = (d_covariance + d_covariance.T) / len(x)
        return torch.addmm(d_mean / len(x) - mean @ both, x, both)
