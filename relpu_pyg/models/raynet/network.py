"""`raynet`: a reach, or no return, for each new ray between the rings of a LiDAR sweep."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from relpu_pyg.models.backbone import SweepBackbone
from relpu_pyg.models.dual_encoder import Wrap
from relpu_pyg.models.raynet.candidates import CANDIDATES, FEATURES, Sides, candidates, sides_of_gaps
from relpu_pyg.models.raynet.encoder import RayEncoder, ray_nodes
from relpu_pyg.models.raynet.loss import Guesses, ray_losses
from relpu_pyg.models.rays import Hits, NewRings, Rays
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.views import Views
from relpu_pyg.nn.dense import Linear
from relpu_pyg.ops.linear import linear

#: A unit of output corrects a candidate's log reach by the first, plus the second times the jump across the gap.
CORRECTION, CORRECTION_OF_JUMP = 0.005, 0.05
#: The correction of a candidate at a depth edge is at most that of this jump, so it stays on its own side.
MAX_JUMP = 0.5
#: The new rays that are decoded at once. It bounds the memory, and keeps their features in the cache.
BLOCK_RAYS = 12_500


@register_backbone("raynet")
class RayNet(SweepBackbone):
    """Reads a sweep as a graph of rays, and chooses for each new ray among the surfaces that were measured around it.

    It takes one candidate and never a mean, which would put points between a person and the wall behind.

    Args:
        channels: The width of a ray's features.
        hidden: The width of the decoder.
        depth: Message-passing layers in each encoder.
        num_segments: The second encoder reads one Average Segment of this many: one column in as many.
    """

    def __init__(
        self, wrap: Wrap, ratio: int, channels: int = 32, hidden: int = 64, depth: int = 3, num_segments: int = 8
    ) -> None:
        super().__init__()
        self.num_segments = num_segments
        self.encoder = wrap(lambda: RayEncoder(channels, depth))
        self.sides = nn.Linear(self.encoder.out_channels, 2 * hidden)  # As the ring below a gap, and as that above.
        self.gap = Linear(hidden, hidden)
        self.ray = nn.Linear(FEATURES, hidden, bias=False)
        self.mix = Linear(hidden, hidden, relu=True)
        self.head = nn.Linear(hidden, 2 * CANDIDATES + 1)
        self.mixture = nn.Linear(hidden, 2 * CANDIDATES)  # Only training reads it.
        self.encoder.feeds(self.sides)

    def cast(self, rays: Rays, new: NewRings) -> Hits:
        parts = [self._choose(*block) for block in self._decode_blocks(rays, new)]
        return Hits(*map(torch.cat, zip(*parts, strict=True)))

    def sweep_loss(self, data: Data) -> dict[str, Tensor]:
        rays, new = Rays(data.reach, data.slope, data.step, data.batch), NewRings(data.below_index, data.place)
        parts = [self._guess(*block) for block in self._decode_blocks(rays, new)]
        return ray_losses(Guesses(*(torch.cat(planes, -2) for planes in zip(*parts, strict=True))), data)

    def _decode_blocks(self, rays: Rays, new: NewRings) -> Iterator[tuple[Tensor, Tensor, Sides]]:
        """For a few new rings at a time: their rays' features `[Q * W, hidden]`, candidates and `Sides`."""
        nodes = ray_nodes(rays)
        features, all_sides = self._encode(nodes, rays), sides_of_gaps(nodes, rays.batch)
        size = max(1, BLOCK_RAYS // nodes.shape[1])
        for block in map(NewRings, new.below.split(size), new.place.split(size)):
            below, gap = block.below.unique_consecutive(return_inverse=True)
            sides = all_sides.take(block.below)
            depths, of_rays = candidates(sides, block)
            x = self._gaps(features, below).index_select(0, gap).flatten(0, 1)
            x = x.add_(self.ray(of_rays.flatten(1).T)).relu_()
            yield self.mix(x), depths, sides

    def _gaps(self, features: Tensor, below: Tensor) -> Tensor:
        """Features `[G, W, hidden]` of the gaps above the rings `below [G]`."""
        both = torch.cat([features.index_select(0, below), features.index_select(0, below + 1)], 2)
        weight, bias = torch.cat(self.sides.weight.chunk(2), 1), self.sides.bias.view(2, -1).sum(0)
        return self.gap(linear(both, weight, bias, relu=True))

    def _encode(self, nodes: Tensor, rays: Rays) -> Tensor:
        """Both encoders' features `[R, W, C]`."""
        rings, columns = rays.reach.shape
        segment = nodes[:, :: self.num_segments]
        ring, column = (torch.arange(count, device=nodes.device) for count in (rings, columns))
        nearest = (column + self.num_segments // 2) // self.num_segments % segment.shape[1]
        match = (ring[:, None] * segment.shape[1] + nearest).flatten()
        views = Views(nodes.flatten(0, 1), rays.batch, segment.flatten(0, 1), rays.batch, match)
        x = self.encoder(views, {"step": rays.step}, {"step": rays.step * self.num_segments})
        return x.view(rings, columns, -1)

    def _choose(self, x: Tensor, depths: Tensor, sides: Sides) -> Hits:
        choice, correction, (returns,) = _planes(self.head, x, depths).split(CANDIDATES)
        best = choice.max(0, keepdim=True).indices
        depth = _corrected(depths.gather(0, best), correction.gather(0, best), sides)[0]
        return Hits(depth.exp() * sides.known * (depth > sides.passed), returns)

    def _guess(self, x: Tensor, depths: Tensor, sides: Sides) -> Guesses:
        choice, correction, (returns,) = _planes(self.head, x, depths).split(CANDIDATES)
        weight, spread = _planes(self.mixture, x, depths).split(CANDIDATES)
        # The mixture shares the logits of the choice, which keeps a seldom chosen candidate from dying out.
        return Guesses(_corrected(depths, correction, sides), choice, choice + weight, spread, returns, sides.known)


def _planes(layer: nn.Linear, x: Tensor, like: Tensor) -> Tensor:
    """The layer's output as `[channels, Q, W]`, in which work across the candidates is fastest."""
    return torch.addmm(layer.bias[:, None], layer.weight, x.T).to(like.dtype).unflatten(1, like.shape[1:])


def _corrected(depth: Tensor, correction: Tensor, sides: Sides) -> Tensor:
    jump = (sides.high - sides.low).abs().clamp(max=MAX_JUMP)
    return torch.maximum(depth + correction * (CORRECTION + CORRECTION_OF_JUMP * jump), sides.clear)
