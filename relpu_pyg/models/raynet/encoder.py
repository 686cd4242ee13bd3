"""Features for each ray of a sweep."""

import torch
from torch import Tensor, nn

from relpu_pyg.models.raynet.graph import RayConv, ray_graph, ring_beside
from relpu_pyg.models.rays import Rays

#: A ray without a return borrows the reach of one up to this many columns away. Most holes are single dropouts.
BORROW = 3
#: The rays that a ray is compared with, as (rings, columns) away.
COMPARED = ((0, -4), (0, -2), (0, -1), (0, 1), (0, 2), (0, 4), (-1, -2), (-1, 0), (-1, 2), (1, -2), (1, 0), (1, 2))
#: Differences of log reach are seen at these scales: a sensor's noise, an object's relief, and a depth edge.
SCALES = (0.008, 0.06, 0.5)
#: Each layer reaches this many times further along the ring than the one before, so that they leave no column out.
DILATION = 3
#: A usual angle between rays, in radians, about which the logarithms of the others are taken.
USUAL_ANGLE = 0.01
OWN_FEATURES = 15


def ray_nodes(rays: Rays) -> Tensor:
    """`[R, W, 3]`: each ray's log reach, its slope, and 1 if it returned, 0.5 if its reach is borrowed, or else 0."""
    reach = rays.reach
    for _ in range(BORROW):
        reach = torch.where(reach > 0, reach, torch.maximum(reach.roll(1, 1), reach.roll(-1, 1)))
    state = (rays.reach.sign() + reach.sign()) / 2
    return torch.stack([torch.where(reach > 0, reach, 1).log(), rays.slope, state], 2)


def squash(x: Tensor, scale: float) -> Tensor:
    """Linear well within `scale`, and ±1 far beyond it."""
    return x / x.abs().add_(scale)


class RayEncoder(nn.Module):
    """Compares each ray with its neighbours, and then passes messages to ever further ones."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.out_channels = channels
        self.embed = nn.Linear(len(COMPARED) * (len(SCALES) + 1) + OWN_FEATURES, channels)
        self.convs = nn.ModuleList(RayConv(channels, channels, directions=5) for _ in range(depth))

    def forward(self, pos: Tensor, batch: Tensor, step: Tensor) -> Tensor:
        """Features `[R * W, channels]` of flattened `ray_nodes`, with the `batch` and `step` of `Rays`."""
        nodes = pos.T.contiguous().unflatten(1, (len(batch), -1))
        features = torch.cat([*_comparisons(nodes, batch), _own_features(nodes, batch, step)])
        x = self.embed(features.flatten(1).T).relu_()
        for number, conv in enumerate(self.convs):
            along = DILATION**number
            graph = ray_graph(batch, nodes.shape[2], [(0, 0), (0, -along), (0, along), (-1, 0), (1, 0)])
            x = x + conv(x, graph).relu_()
        return x


def _comparisons(nodes: Tensor, batch: Tensor) -> list[Tensor]:
    """Planes `[len(COMPARED), R, W]`: whether each neighbour returned, and how much further it is, at each scale."""
    beside = {up: nodes[::2, ring_beside(batch, up)] for up in (-1, 0, 1)}
    depth, state = torch.stack([beside[up].roll(-along, 2) for up, along in COMPARED], 1)
    further = (depth - nodes[0]) * (state * nodes[2]).sign_()
    return [state, *(squash(further, scale) for scale in SCALES)]


def _own_features(nodes: Tensor, batch: Tensor, step: Tensor) -> Tensor:
    """`[OWN_FEATURES, R, W]`: where a ray points and ends, and how the surface runs to the rings on either side."""
    depth, slope, state = nodes
    reach = depth.exp()
    height = reach * slope * state.sign()
    features = [depth / 2, 2 * slope, state, squash(height, 0.2), (step / USUAL_ANGLE).log()[:, None].expand_as(depth)]
    rates, known = [], state
    for up in (-1, 1):
        other_depth, other_slope, other_state = nodes[:, ring_beside(batch, up)]
        gap = (other_slope - slope).abs()
        both = (state * other_state * gap).sign()
        outwards = other_depth.exp() - reach
        upwards = other_depth.exp() * other_slope - height
        length = (outwards.abs() + upwards.abs()).clamp(min=1e-9)
        features += [gap.sign(), (gap / USUAL_ANGLE + 0.1).log() / 2, both * outwards / length, both * upwards / length]
        rates.append(((depth - other_depth).exp() - 1) / gap.clamp(min=1e-6) * both)
        known = known * both
    # On any plane, inverse reach is linear in the slope, and the two rates cancel.
    bend = (rates[0] + rates[1]) * known.sign()
    return torch.stack([*features, squash(bend, 0.5), squash(bend, 5)])
