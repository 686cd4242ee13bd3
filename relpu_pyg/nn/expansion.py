"""Feature expansion by duplication."""

import math

import torch
from torch import Tensor, nn

from relpu_pyg.nn.linear import SplitLinear, mlp, reset_children

#: The codes lie within this of zero, as in MPU.
CODE_RANGE = 0.2


class GridExpansion(nn.Module):
    """Give each row `ratio` children, told apart by the points `g_c` of a square grid: `x'_ic = MLP([x_i, g_c])`.

    Args:
        in_channels: The width of the input.
        hidden: The width of the first of the MLP's two layers.
        out_channels: The width of the output.
        ratio: The number of children.

    Shapes:
        `[N, in_channels]` to `[N * ratio, out_channels]`. The children of a row are consecutive.
    """

    grid: Tensor

    def __init__(self, in_channels: int, hidden: int, out_channels: int, ratio: int) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.ratio = in_channels, out_channels, ratio
        side = torch.linspace(-CODE_RANGE, CODE_RANGE, math.ceil(math.sqrt(ratio)))
        self.register_buffer("grid", torch.cartesian_prod(side, side)[:ratio], persistent=False)
        self.lin = SplitLinear([in_channels, 2], hidden)
        self.mlp = mlp(hidden, out_channels)

    def reset_parameters(self) -> None:
        reset_children(self)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.lin.part(0, x)[:, None] + self.lin.part(1, self.grid)  # [N, ratio, hidden]
        return self.mlp(hidden.relu_().flatten(0, 1))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, ratio={self.ratio})"
