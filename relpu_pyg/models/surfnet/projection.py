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
from relpu_pyg.models.surfnet.frames import dot, from_frame, offset_code, squash, to_frame
from relpu_pyg.models.surfnet.surfels import Surfels
from relpu_pyg.nn.dense import Linear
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
    """What each of a query's k nearest surfels makes of it. Shapes end in `[M, k]`.

    Attributes:
        frame: `[3, 3, M, k]`, the surfel's.
        local: `[3, M, k]`, the query in that frame.
        size: The surfel's spacing over the nearest one's.
        distance: The query's signed distance from the quadric.
        normal: `[3, M, k]`, the quadric's.
    """

    frame: Tensor
    local: Tensor
    size: Tensor
    distance: Tensor
    normal: Tensor

    def move(self) -> Tensor:
        """`[3, M, k]`: onto the quadric, in the nearest surfel's spacings."""
        return self.normal * (-self.distance.clamp(-MAX_MOVE, MAX_MOVE) * self.size)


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
        self.again = Linear(hidden, hidden, bias=False)
        self.context = Linear(hidden, hidden)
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
        heads = self.head.weight if self.shares is None else torch.cat([self.head.weight, self.shares.weight])
        out = (heads @ hidden.flatten(0, 1).T).unflatten(1, index.shape)  # [4 or 8, M, k]
        nearest_spacing = ops.Taken(surfels.spacing, index[:, :1])
        pos, normal = _blend(query.T[..., None], nearest_spacing, logit, out, *proposals)
        return pos[..., 0].T, normal[..., 0].T

    def logit(self, surfels: Surfels, query: Tensor, index: Tensor) -> Tensor:
        """`[M]`: the log odds that matter lies within half a spacing of each query, where it is."""
        assert self.confidence is not None
        _, hidden, logit = self._consult(surfels, query, index)
        weighted = _weighted_sum(logit.softmax(1).T[..., None], hidden.transpose(0, 1))
        return self.confidence(torch.cat([weighted, hidden.mean(1)], 1))[:, 0]

    def _consult(self, surfels: Surfels, query: Tensor, index: Tensor) -> tuple[Proposals, Tensor, Tensor]:
        """The anchors' proposals, their features `[M, k, C]`, and the logits `[M, k]` of their first votes."""
        tables = surfels.pos.T, surfels.spacing, surfels.frame.permute(1, 2, 0), surfels.quadric.T
        code, *proposals = _propose(query.T[..., None], *(ops.Taken(table, index) for table in tables))
        hidden = ops.gather(surfels.x, index.flatten()).addmm_(code.flatten(1).T, self.edge.weight.T).relu_()
        vote = (hidden @ self.vote.weight[0]).view_as(index)

        # A second look, in which each neighbour knows how far it is from the consensus.
        logit, weight, code = _first_vote(vote, *proposals)
        context = self.context(_weighted_sum(weight.T[..., None], hidden.unflatten(0, index.shape).transpose(0, 1)))
        hidden = self.again(hidden).addmm_(code.flatten(1).T, self.dissent.weight.T)
        return Proposals(*proposals), hidden.unflatten(0, index.shape).add_(context[:, None]).relu_(), logit

    def in_blocks(self, surfels: Surfels, query: Tensor, k: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """`forward` of any number of points of one cloud, with `k` anchors or all; and each one's nearest surfel."""
        anchors = ops.knn(surfels.pos, k or self.k, query=query).index
        projected, normals = zip(
            *(self(surfels, query[rows], anchors[rows]) for rows in row_blocks(query)), strict=True
        )
        return join_blocks(projected), join_blocks(normals), anchors[:, 0]


@ops.fused
def _propose(query: Tensor, center: Tensor, spacing: Tensor, frame: Tensor, quadric: Tensor) -> tuple[Tensor, ...]:
    """`_first_code`, and then the `Proposals`."""
    per_spacing = 1 / spacing
    size = (spacing * per_spacing[..., :1]).to(frame.dtype)
    x, y, z = local = to_frame(frame, ((query - center) * per_spacing).to(frame.dtype))
    _, cx, cy, cxx, cxy, cyy = quadric
    gradient = torch.stack([-cx - 2 * cxx * x - cxy * y, -cy - cxy * x - 2 * cyy * y, torch.full_like(x, 1)])
    cosine = dot(gradient, gradient).rsqrt()  # Of the angle between the quadric's normal there and the frame's.
    distance = (z - height(quadric, x, y)) * cosine
    proposals = Proposals(frame, local, size, distance, normal=from_frame(frame, gradient * cosine))
    return _first_code(proposals, cosine), *proposals


def _first_code(proposals: Proposals, cosine: Tensor) -> Tensor:
    """`[12, M, k]`: the query's offset, its distance from the quadric, the slope there, and the surfel's rank."""
    sq_length = dot(proposals.local, proposals.local)
    rank = (sq_length[..., :1] + RANK_SOFTENING) / (sq_length + RANK_SOFTENING)
    distance = squash(DISTANCE_GAIN * proposals.distance, 2)
    features = [distance, distance.abs(), 2 * cosine - 2, 2 * rank]
    return torch.cat([*offset_code(proposals.local), torch.stack(features)])


@ops.fused
def _first_vote(vote: Tensor, *fields: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The logits and weights of the `Proposals` with those `fields`, and `_dissent_code`."""
    proposals = Proposals(*fields)
    sq_length = dot(proposals.local, proposals.local)
    logit = 2 * vote - 2 * (WEIGHT_SOFTENING + sq_length).log()  # Without votes, one over the distance to the 4th.
    weight = logit.softmax(-1)
    return logit, weight, _dissent_code(proposals, weight)


def _dissent_code(proposals: Proposals, weight: Tensor) -> Tensor:
    """`[6, M, k]`: the agreed move as each surfel sees it, what it leaves of its distance, its weight, its tilt."""
    move = (proposals.move() * weight).sum(-1, keepdim=True)
    axis = _mean_axis(proposals.normal, weight)
    left = proposals.distance + dot(move, proposals.normal) / proposals.size
    features = [squash(DISSENT_GAIN * left, 2), weight, dot(axis, proposals.normal).square()]
    return torch.cat([squash(MOVE_GAIN * to_frame(proposals.frame, move), 2), torch.stack(features)])


@ops.fused
def _blend(query: Tensor, spacing: Tensor, logit: Tensor, out: Tensor, *fields: Tensor) -> tuple[Tensor, Tensor]:
    """The query after the `Proposals` with those `fields`, as the heads' `out` corrects them; and the normal."""
    proposals, weight = Proposals(*fields), (logit + 2 * out[3]).softmax(-1)
    correction, move = CORRECTION_SCALE * out[:3], proposals.move()
    if out.shape[0] > 4:
        correction = correction - SHARE_SCALE * out[4:7] * proposals.local.clamp(-MAX_MOVE, MAX_MOVE)
        move = move * (1 - SHARE_SCALE * out[7])
    move = move + from_frame(proposals.frame, correction) * proposals.size
    return query + (move * weight).sum(-1, keepdim=True) * spacing, _mean_axis(proposals.normal, weight)


@ops.fused
def _weighted_sum(weight: Tensor, features: Tensor) -> Tensor:
    """Of `features [k, M, C]`, with `weight [k, M, 1]`."""
    return (weight * features).sum(0)


def _mean_axis(normal: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean `[3, M, 1]` of unoriented normals `[3, M, k]`, on the side of the heaviest."""
    heaviest = normal.take_along_dim(weight.argmax(-1, keepdim=True)[None], -1)
    mean = (normal * (weight * dot(normal, heaviest))).sum(-1, keepdim=True)
    return mean * dot(mean, mean).rsqrt()
