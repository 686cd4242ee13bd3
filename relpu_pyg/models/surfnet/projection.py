"""Learned projection of any point onto the surface that the input points describe.

Lengths are in spacings. Trained weights depend on every number here. Factors of 2 bring a feature to about unit size,
or set how fast an output learns.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.models.surfnet.conv import CODE_WEIGHT_STD
from relpu_pyg.models.surfnet.fit import height
from relpu_pyg.models.surfnet.frames import dot, from_frame, offset_code, squash, take, to_frame
from relpu_pyg.models.surfnet.surfels import Surfels
from relpu_pyg.ops.blocks import join_blocks, row_blocks

#: The features of `_first_code` and `_dissent_code`.
CODE_CHANNELS, DISSENT_CHANNELS = 12, 6
#: A quadric is not trusted to move a point further than this.
MAX_MOVE = 2
#: One over the lengths at which three features saturate: the distance from a quadric, the move, and the dissent.
DISTANCE_GAIN, MOVE_GAIN, DISSENT_GAIN = 6, 3, 10
#: Added to squared distances, so that a query on top of an input point does not listen to that one alone.
RANK_SOFTENING, WEIGHT_SOFTENING = 0.05, 0.1
#: Corrections to a proposal are small, so the head's outputs are scaled down to them.
CORRECTION_SCALE = 0.1
#: The same for the shares by which a proposal is withdrawn, and by which it draws the query to the input point.
SHARE_SCALE = 0.25


class Proposals(NamedTuple):
    """What each of a query's k nearest surfels makes of it. Shapes end in `[k, M]`, so sums over k add whole rows.

    Attributes:
        frame: `[3, 3, k, M]`, the surfel's.
        local: `[3, k, M]`, the query in that frame.
        size: The surfel's spacing over the nearest one's.
        distance: The query's signed distance from the quadric.
        cosine: Of the angle between the quadric's normal there and the frame's.
        normal: `[3, k, M]`, the quadric's.
        move: `[3, k, M]`, onto the quadric, in the nearest surfel's spacings.
    """

    frame: Tensor
    local: Tensor
    size: Tensor
    distance: Tensor
    cosine: Tensor
    normal: Tensor
    move: Tensor


class SurfaceProjection(nn.Module):
    """Each of a query's `k` nearest input points proposes a move onto its own quadric; attention blends them.

    With `scenes`, a proposal can also be withdrawn, which leaves a volume as it is, or draw the query towards the input
    point along any axis, which makes a curve or a lone point. There is then a `confidence` too.
    """

    def __init__(self, hidden: int, k: int, scenes: bool) -> None:
        super().__init__()
        self.k = k
        self.edge = nn.Linear(CODE_CHANNELS, hidden, bias=False)
        self.vote = nn.Linear(hidden, 1, bias=False)
        self.again = nn.Linear(hidden, hidden, bias=False)
        self.context = nn.Linear(hidden, hidden)
        self.dissent = nn.Linear(DISSENT_CHANNELS, hidden, bias=False)
        self.head = nn.Linear(hidden, 4, bias=False)  # A correction, and a change of the vote.
        nn.init.normal_(self.edge.weight, std=CODE_WEIGHT_STD)
        nn.init.zeros_(self.head.weight)
        self.shares = self.confidence = None
        if scenes:
            self.shares = nn.Linear(hidden, 4, bias=False)  # The pull along each axis, and the withdrawal.
            self.confidence = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))
            nn.init.zeros_(self.shares.weight)

    def anchors(
        self, surfels: Surfels, query: Tensor, batch: Tensor | None = None, query_batch: Tensor | None = None
    ) -> Tensor:
        """`[M, k]`: the surfels that each query consults, the nearest first."""
        return ops.knn(surfels.pos, self.k, batch, query, query_batch).index

    def forward(self, surfels: Surfels, query: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """The projected points and their normals, `[M, 3]` each, given the queries' `anchors` as `index`."""
        proposals, hidden, logit = self._consult(surfels, query, index)
        heads = (
            self.head.weight if self.shares is None else torch.cat([self.head.weight, SHARE_SCALE * self.shares.weight])
        )
        out = (heads @ hidden.flatten(0, 1).T).unflatten(1, logit.shape)  # [4 or 8, k, M]

        weight = (logit + 2 * out[3]).softmax(0)
        correction, move = CORRECTION_SCALE * out[:3], proposals.move
        if self.shares is not None:
            correction = correction.addcmul(out[4:7], proposals.local.clamp(-MAX_MOVE, MAX_MOVE), value=-1)
            move = move.addcmul(move, out[7], value=-1)
        move = (move.addcmul(from_frame(proposals.frame, correction), proposals.size) * weight).sum(1)
        nearest_spacing = take(surfels.spacing, index[:, 0])
        return query + (move * nearest_spacing).T, _mean_axis(proposals.normal, weight).T

    def logit(self, surfels: Surfels, query: Tensor, index: Tensor) -> Tensor:
        """`[M]`: the log odds that matter lies within half a spacing of each query, where it is."""
        assert self.confidence is not None
        _, hidden, logit = self._consult(surfels, query, index)
        weighted = (logit.softmax(0)[..., None] * hidden).sum(0)
        return self.confidence(torch.cat([weighted, hidden.mean(0)], 1))[:, 0]

    def _consult(self, surfels: Surfels, query: Tensor, index: Tensor) -> tuple[Proposals, Tensor, Tensor]:
        """The anchors' proposals, their features `[k, M, C]`, and the logits `[k, M]` of their first votes."""
        index = index.T.contiguous()
        proposals = _propose(surfels, query, index)
        sq_length = dot(proposals.local, proposals.local)

        code = _first_code(proposals, sq_length).flatten(1).T
        hidden = ops.gather(surfels.x, index.flatten()).addmm_(code, self.edge.weight.T).relu_()  # [k * M, C]
        vote = (hidden @ self.vote.weight[0]).view_as(sq_length)
        logit = 2 * vote - 2 * (WEIGHT_SOFTENING + sq_length).log()  # Without votes, one over the distance to the 4th.
        weight = logit.softmax(0)

        # A second look, in which each neighbour knows how far it is from the consensus.
        context = self.context((weight[..., None] * hidden.unflatten(0, index.shape)).sum(0))  # [M, C]
        code = _dissent_code(proposals, weight).flatten(1).T
        hidden = self.again(hidden).addmm_(code, self.dissent.weight.T)
        return proposals, hidden.unflatten(0, index.shape).add_(context).relu_(), logit

    def in_blocks(self, surfels: Surfels, query: Tensor, k: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """`forward` of any number of points of one cloud, with `k` anchors or all; and each one's nearest surfel."""
        anchors = ops.knn(surfels.pos, k or self.k, query=query).index
        projected, normals = zip(
            *(self(surfels, query[rows], anchors[rows]) for rows in row_blocks(query)), strict=True
        )
        return join_blocks(projected), join_blocks(normals), anchors[:, 0]


def _propose(surfels: Surfels, query: Tensor, index: Tensor) -> Proposals:
    dtype = surfels.x.dtype
    spacing = take(surfels.spacing, index)
    offset = (query.T.contiguous()[:, None] - take(surfels.pos.T, index)) / spacing
    size = (spacing / spacing[0]).to(dtype)
    frame = take(surfels.frame.permute(1, 2, 0), index)
    quadric = take(surfels.quadric.T, index)

    local = to_frame(frame, offset.to(dtype))
    x, y, z = local
    _, cx, cy, cxx, cxy, cyy = quadric
    gradient = torch.stack([-cx - 2 * cxx * x - cxy * y, -cy - cxy * x - 2 * cyy * y, torch.ones_like(x)])
    cosine = dot(gradient, gradient).rsqrt()
    distance = (z - height(quadric, x, y)) * cosine
    normal = from_frame(frame, gradient * cosine)
    move = normal * (-distance.clamp(-MAX_MOVE, MAX_MOVE) * size)
    return Proposals(frame, local, size, distance, cosine, normal, move)


def _first_code(proposals: Proposals, sq_length: Tensor) -> Tensor:
    """`[12, k, M]`: the query's offset, its distance from the quadric, the slope there, and the surfel's rank."""
    rank = (sq_length[0] + RANK_SOFTENING) / (sq_length + RANK_SOFTENING)
    distance = squash(DISTANCE_GAIN * proposals.distance, 2)
    features = [distance, distance.abs(), 2 * proposals.cosine - 2, 2 * rank]
    return torch.cat([*offset_code(proposals.local), torch.stack(features)])


def _dissent_code(proposals: Proposals, weight: Tensor) -> Tensor:
    """`[6, k, M]`: the agreed move as each surfel sees it, what it leaves of its distance, its weight, its tilt."""
    move = (proposals.move * weight).sum(1, keepdim=True)
    axis = _mean_axis(proposals.normal, weight)[:, None]
    left = proposals.distance + dot(move, proposals.normal) / proposals.size
    features = [squash(DISSENT_GAIN * left, 2), weight, dot(axis, proposals.normal).square()]
    return torch.cat([squash(MOVE_GAIN * to_frame(proposals.frame, move), 2), torch.stack(features)])


def _mean_axis(normal: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean of unoriented normals `[3, k, M]`, on the side of the heaviest."""
    heaviest = normal.gather(1, weight.max(0).indices.expand(3, 1, -1))
    mean = (normal * (weight * dot(normal, heaviest))).sum(1)
    return mean * dot(mean, mean).rsqrt()
