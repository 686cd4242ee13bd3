"""Linear layers whose input is a concatenation, applied a part at a time."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn.inits import reset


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


@torch.no_grad()
def add_inputs(layer: nn.Linear, count: int, zero: bool, part: int = 0) -> None:
    """Widen a layer in place by `count` inputs, after its last or after a `SplitLinear`'s `part`.

    The new columns are `zero`, which keeps the layer's output, or random.
    """
    end = layer.in_features
    if isinstance(layer, SplitLinear):
        end = sum(layer.parts[: part + 1])
        layer.parts[part] += count
    layer.in_features += count
    bound = 0 if zero else layer.in_features**-0.5  # torch's default.
    columns = layer.weight.new_empty(layer.out_features, count).uniform_(-bound, bound)
    layer.weight = nn.Parameter(torch.cat([layer.weight[:, :end], columns, layer.weight[:, end:]], 1))


def mlp(*channels: int, plain_last: bool = False) -> nn.Sequential:
    """Linear layers through the given widths, each followed by a ReLU, except the last if `plain_last`."""
    layers = [layer for pair in pairwise(channels) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*(layers[:-1] if plain_last else layers))


def reset_children(module: nn.Module) -> None:
    """Reset the parameters of each of the module's parts."""
    for child in module.children():
        reset(child)


def widen(width: float, *channels: int) -> list[int]:
    """Published channel counts times `width`."""
    if not width > 0:
        raise ValueError(f"width must be positive, got {width}")
    return [max(1, round(count * width)) for count in channels]
