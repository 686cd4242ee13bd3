"""A linear layer's product, through oneDNN where that is possible."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from relpu_pyg.ops.steps import is_traced

#: The operator that `torch.compile` calls. On an AMD processor it is twice as fast as torch's default product.
_ONEDNN: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None) if torch.backends.mkldnn.is_available() else None
#: oneDNN spends a millisecond on each new shape, and keeps half a megabyte for it. So it gets only this many rows or
#: more, rounded up to this many binary digits.
FEWEST_ROWS, ROW_DIGITS = 1024, 3


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """`F.linear`, and then a ReLU if that is asked for. The fast path has no gradient, so it serves only inference."""
    if _suits_onednn(x, weight):
        rows = x.shape[:-1].numel()
        spare = -rows % (1 << rows.bit_length() - ROW_DIGITS)
        padded = F.pad(x.flatten(0, -2), (0, 0, 0, spare)) if spare else x.flatten(0, -2)
        return _ONEDNN(padded, weight, bias, "relu" if relu else "none", [], "")[:rows].view(*x.shape[:-1], -1)
    out = F.linear(x, weight, bias)
    return out.relu_() if relu else out


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    if not _ONEDNN or is_traced() or torch.is_grad_enabled():
        return False
    is_plain = type(x) is Tensor and x.is_cpu and x.dtype == weight.dtype == torch.float32
    return is_plain and x.shape[:-1].numel() >= FEWEST_ROWS
