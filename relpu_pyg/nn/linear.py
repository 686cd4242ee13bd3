"""Linear layers whose input is a concatenation, applied a part at a time."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

#: The spread of a last layer's first weights, at which children start apart but well within the points' spacing.
SMALL_START = 0.005
#: The channels that carry coordinates through a ReLU: the positive and the negative part of each.
CARRIERS = 6


class SplitLinear(nn.Linear):
    """A linear map of `[a, b, ...]` as a sum of maps of its parts, so that each runs on its own, smaller, row count."""

    def __init__(self, parts: list[int], out_channels: int) -> None:
        super().__init__(sum(parts), out_channels)
        self.parts = parts

    def part(self, number: int, x: Tensor) -> Tensor:
        """The term of one part. Part 0 carries the bias."""
        start = sum(self.parts[:number])
        return F.linear(x, self.weight[:, start : start + self.parts[number]], None if number else self.bias)

    def edge_terms(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Two terms for each node, `source` and `center`: the map of `[x_i, x_j - x_i]` is `source_j + center_i`."""
        source = self.part(1, x)
        return source, self.part(0, x) - source


def mlp(*channels: int, plain_last: bool = False) -> nn.Sequential:
    """Linear layers through the given widths, each followed by a ReLU, except the last if `plain_last`."""
    layers = [layer for pair in pairwise(channels) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*(layers[:-1] if plain_last else layers))


def fold_norm(linear: Any, norm: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias of the one linear map that is `norm(linear(x))`, for a `BatchNorm1d` and `x [..., C]`.

    In training, the statistics come from the covariance of `x`, which saves every pass over a wider output.
    """
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        with torch.autocast(x.device.type, enabled=False):
            center, covariance = _Moments.apply(x.flatten(0, -2).to(mean.dtype))
            mean, variance = linear(center), ((linear.weight @ covariance) * linear.weight).sum(1).clamp(min=0)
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
        parts = (part - mean for part in x.split(8192 if x.is_cpu else len(x)))
        return mean, torch.stack([part.T @ part for part in parts]).sum(0) / len(x)

    @staticmethod
    def backward(ctx: Any, d_mean: Tensor, d_covariance: Tensor) -> Tensor:
        x, mean = ctx.saved_tensors
        both = (d_covariance + d_covariance.T) / len(x)
        return torch.addmm(d_mean / len(x) - mean @ both, x, both)


def linear_layers(*networks: nn.Module) -> list[nn.Linear]:
    """The linear layers of the networks, in the order in which they were made."""
    return [layer for network in networks for layer in network.modules() if isinstance(layer, nn.Linear)]


def xavier_init(module: nn.Module) -> None:
    """Give every linear layer Xavier-uniform weights and zero biases, as TensorFlow does."""
    for layer in linear_layers(module):
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)


@torch.no_grad()
def carry_coordinates(column: int, *networks: nn.Module) -> None:
    """Initialise a chain of linear layers and ReLUs to give, nearly, the three input columns that start at `column`."""
    *hidden, last = linear_layers(*networks)
    if min(layer.out_features for layer in hidden) < CARRIERS:
        raise ValueError(f"identity_start needs layers of {CARRIERS} channels or more; choose a larger width")
    read = torch.eye(3)
    for layer in hidden:
        layer.weight[:CARRIERS] = 0
        layer.weight[:CARRIERS, column : column + read.shape[1]] = torch.cat([read, -read])
        read, column = torch.cat([torch.eye(3), -torch.eye(3)], 1), 0
    nn.init.normal_(last.weight, std=SMALL_START)
    last.weight[:, :CARRIERS] = read


def widen(width: float, *channels: int) -> list[int]:
    """Published channel counts times `width`."""
    if not width > 0:
        raise ValueError(f"width must be positive, got {width}")
    return [max(1, round(count * width)) for count in channels]
