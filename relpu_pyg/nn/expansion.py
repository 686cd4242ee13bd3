"""Feature expansion by duplication."""

import math

import torch
from torch import Tensor, nn

from relpu_pyg.nn.linear import SplitLinear, mlp


class GridExpansion(nn.Module):
    """Copy each row `ratio` times, tell the copies apart by a point of a grid in [-0.2, 0.2]², and apply two layers."""

    grid: Tensor

    def __init__(self, in_channels: int, hidden: int, out_channels: int, ratio: int) -> None:
        super().__init__()
        side = torch.linspace(-0.2, 0.2, math.ceil(math.sqrt(ratio)))
        self.register_buffer("grid", torch.cartesian_prod(side, side)[:ratio], persistent=False)
        self.lin = SplitLinear([in_channels, 2], hidden)
        self.mlp = mlp(hidden, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        """`[N, in_channels]` to `[N * ratio, out_channels]`; the children of a row are consecutive."""
        return self.mlp((self.lin.part(0, x)[:, None] + self.lin.part(1, self.grid)).relu_().flatten(0, 1))
