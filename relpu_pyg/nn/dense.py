"""torch's `Linear` and `LayerNorm`, with faster paths for inference on many narrow rows."""

from torch import Tensor, nn

from relpu_pyg.ops.fusion import fused, suits_loop
from relpu_pyg.ops.linear import linear


class Linear(nn.Linear):
    """With `relu`, a ReLU follows in the same pass."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True, relu: bool = False) -> None:
        super().__init__(in_features, out_features, bias)
        self.relu = relu

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias, self.relu)


class LayerNorm(nn.LayerNorm):
    """Of rows `[N, C]`."""

    def forward(self, x: Tensor) -> Tensor:
        if suits_loop(x, self.weight, self.bias):
            return _normalized(x, self.weight[None], self.bias[None], self.eps)
        return super().forward(x)


@fused
def _normalized(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + eps).rsqrt() * weight + bias
