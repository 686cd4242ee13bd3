"""Learned projection of any point onto the surface that the input points describe."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.nn.surface_fit import height, offset_code
from relpu_pyg.nn.surface_frames import dot, from_frame, squash, take, to_frame


class Surfels(NamedTuple):
    """What is known of the surface around each input point. Rows are points; lengths are in units of `spacing`.

    Attributes:
        pos: `[N, 3]`, in the input's precision, as is `spacing [N]`.
        frame: `[N, 3, 3]`, two tangents and the normal.
        quadric: `[N, 6]`, the surface's height in that frame.
        cell: `[N, 10]`, the part of the surface nearest to the point: see `cell_area` and `cell_shape`.
        slabs: `[N, 2, 3]`, two crossed slabs that hold the point's neighbours: each normal over its half thickness.
        x: `[N, C]`, features for the projection.
    """

    pos: Tensor
    spacing: Tensor
    frame: Tensor
    quadric: Tensor
    cell: Tensor
    slabs: Tensor
    x: Tensor

    def column_major(self) -> "Surfels":
        """The same values, stored as the projection reads them. Each of its calls would otherwise copy them all."""
        frame = self.frame.permute(1, 2, 0).contiguous().permute(2, 0, 1)
        return self._replace(pos=self.pos.T.contiguous().T, frame=frame, quadric=self.quadric.T.contiguous().T)

    def cell_area(self) -> Tensor:
        """The area of each cell, in the units of `pos`."""
        return self.cell[:, 0].double().exp() * self.spacing.double().square()

    def cell_shape(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's mean, and the diagonal and the (yx, zx, zy) shears of its covariance's factor, each `[3, N]`."""
        mean, scale, shear = self.cell.T[1:].split(3)
        return 0.3 * mean, 0.05 + 0.2 * scale.clamp(max=4).exp(), 0.3 * shear

    def confine(self, pos: Tensor, nearest: Tensor) -> Tensor:
        """The points, each moved into the slabs of its `nearest` surfel. A plane thus stays flat, and a wire thin."""
        slabs = ops.gather(self.slabs.to(pos) / self.spacing[:, None, None], nearest)
        level = (slabs * (pos - ops.gather(self.pos, nearest))[:, None]).sum(2, keepdim=True)
        excess = slabs * (level - level.clamp(-1, 1)) / slabs.square().sum(2, keepdim=True).clamp(min=1e-37)
        return pos - excess.sum(1)


class SurfaceProjection(nn.Module):
    """Each of a query's nearest input points proposes a move onto its own quadric; attention blends them."""

    def __init__(self, hidden: int, k: int) -> None:
        super().__init__()
        self.k = k
        self.edge = nn.Linear(12, hidden, bias=False)
        self.vote = nn.Linear(hidden, 1, bias=False)
        self.again = nn.Linear(hidden, hidden, bias=False)
        self.context = nn.Linear(hidden, hidden)
        self.dissent = nn.Linear(6, hidden, bias=False)
        self.head = nn.Linear(hidden, 4, bias=False)
        nn.init.normal_(self.edge.weight, std=0.4)
        nn.init.zeros_(self.head.weight)

    def forward(self, surfels: Surfels, query: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """The projected points and their normals, `[M, 3]` each, given each query's nearest surfels `index [M, k]`."""
        dtype, index = surfels.x.dtype, index.T.contiguous()  # [k, M]: sums over k then add whole rows.
        spacing = take(surfels.spacing, index)
        unit = spacing[0]
        offset = ((query.T.contiguous()[:, None] - take(surfels.pos.T, index)) / spacing).to(dtype)
        size = (spacing / unit).to(dtype)
        frame, quadric = take(surfels.frame.permute(1, 2, 0), index), take(surfels.quadric.T, index)

        local = to_frame(frame, offset)
        x, y, z = local
        _, cx, cy, cxx, cxy, cyy = quadric
        slope = torch.stack([-cx - 2 * cxx * x - cxy * y, -cy - cxy * x - 2 * cyy * y, torch.ones_like(x)])
        cosine = dot(slope, slope).rsqrt()
        distance = (z - height(quadric, x, y)) * cosine
        normal = from_frame(frame, slope * cosine)
        proposal = normal * (-distance.clamp(-2, 2) * size)

        sq_length = dot(local, local)
        rank = (sq_length[0] + 0.05) / (sq_length + 0.05)
        fine = squash(6 * distance)
        code = torch.cat([*offset_code(local), torch.stack([2 * fine, 2 * fine.abs(), 2 * cosine - 2, 2 * rank])])
        h = ops.gather(surfels.x, index.flatten()).addmm_(code.flatten(1).T, self.edge.weight.T).relu_()
        logit = 2 * (h @ self.vote.weight[0]).view_as(x) - 2 * (0.1 + sq_length).log()
        weight = logit.softmax(0)

        # A second look, in which each neighbour knows how far it is from the consensus.
        move, axis = (proposal * weight).sum(1, keepdim=True), _mean_axis(normal, weight)[:, None]
        dissent = squash(10 * (distance + dot(move, normal) / size))
        views = [2 * squash(3 * to_frame(frame, move)), torch.stack([2 * dissent, weight, dot(axis, normal).square()])]
        context = self.context((weight[..., None] * h.view(*index.shape, -1)).sum(0))
        h = self.again(h).addmm_(torch.cat(views).flatten(1).T, self.dissent.weight.T)
        h = h.view(*index.shape, -1).add_(context).relu_()
        out = (self.head.weight @ h.flatten(0, 1).T).view(4, *index.shape)
        weight = (logit + 2 * out[3]).softmax(0)
        move = ((proposal + from_frame(frame, 0.1 * out[:3]) * size) * weight).sum(1)
        return query + (move * unit).T, _mean_axis(normal, weight).T


def _mean_axis(normal: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean of unoriented normals `[3, k, M]`, on the side of the heaviest."""
    lead = normal.gather(1, weight.max(0).indices.expand(3, 1, -1))
    mean = (normal * (weight * dot(normal, lead))).sum(1)
    return mean * dot(mean, mean).rsqrt()
