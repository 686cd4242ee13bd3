"""A batch norm folded into the linear layer before it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def fold_norm(linear: Any, norm: Any, blocks: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The weight and bias of the one linear map that is `norm(linear(x))`, for a `BatchNorm1d`.

    `blocks` are the parts `[..., C]` of `x`, and only training reads them. The statistics then come from the covariance
    of `x`, which saves every pass over a wider output.
    """
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        rows = [block.flatten(0, -2).to(mean.dtype) for block in blocks]
        with torch.autocast(mean.device.type, enabled=False):
            center, covariance = _Moments.apply(*rows)
            mean = linear(center)
            variance = ((linear.weight @ covariance) * linear.weight).sum(1).clamp(min=0)  # The diagonal of W C W^T.
        count = sum(map(len, rows))
        norm.running_mean.lerp_(mean.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * (count / max(count - 1, 1)), norm.momentum)
        norm.num_batches_tracked += 1
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return linear.weight * scale[:, None], (linear.bias - mean) * scale + norm.bias


class _Moments(torch.autograd.Function):
    """The mean and covariance of blocks of rows. Backward is one product a block; autograd's is two and four sums."""

    @staticmethod
    def forward(ctx: Any, *blocks: Tensor) -> tuple[Tensor, Tensor]:
        count = sum(map(len, blocks))
        mean = torch.stack([x.sum(0) for x in blocks]).sum(0) / count
        ctx.save_for_backward(mean, *blocks)
        centred = (x - mean for x in blocks)
        return mean, torch.stack([x.T @ x for x in centred]).sum(0) / count

    @staticmethod
    def backward(ctx: Any, d_mean: Tensor, d_covariance: Tensor) -> tuple[Tensor, ...]:
        mean, *blocks = ctx.saved_tensors
        count = sum(map(len, blocks))
        both = (d_covariance + d_covariance.T) / count
        shift = d_mean / count - mean @ both
        return tuple(torch.addmm(shift, x, both) for x in blocks)
