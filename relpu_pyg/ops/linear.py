"""A linear layer's product, through oneDNN where that is possible."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relpu_pyg.ops.steps import is_traced

#: The operator that `torch.compile` calls. On an AMD processor it is twice as fast as torch's default product.
_ONEDNN = getattr(torch.ops.mkldnn, "_linear_pointwise", None) if torch.backends.mkldnn.is_available() else None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """`F.linear`, and then a ReLU if that is asked for. The fast path has no gradient, so it serves only inference."""
    is_plain = type(x) is Tensor and x.is_cpu and x.dtype == weight.dtype == torch.float32 and x.numel() > 0
    if _ONEDNN and not is_traced() and is_plain and not torch.is_grad_enabled():
        return _ONEDNN(x, weight, bias, "relu" if relu else "none", [], "")
    out = F.linear(x, weight, bias)
    return out.relu_() if relu else out
