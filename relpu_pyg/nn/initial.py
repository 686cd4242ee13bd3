"""Initial weights."""

import torch
from torch import nn

#: The spread of a last layer's first weights, at which children start apart but well within the points' spacing.
SMALL_START = 0.005
#: The channels that carry coordinates through a ReLU: the positive and the negative part of each.
CARRIERS = 6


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
