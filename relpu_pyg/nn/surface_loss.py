"""Losses against a dense, uniform sample of the true surface. Lengths are in units of the input's mean spacing."""

from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.nn.surface_fit import height
from relpu_pyg.nn.surface_frames import dot, take, to_frame
from relpu_pyg.nn.surface_projection import Surfels


class Surface(NamedTuple):
    """Samples `pos [T, 3]` in random order, with their `normal` and `batch`. Each stands for `area`."""

    pos: Tensor
    normal: Tensor
    batch: Tensor
    area: float

    def thinned(self) -> "Surface":
        """An even quarter. Faces that lie on one another then count once, as they do for points spread over them."""
        rows = ops.fps(self.pos, self.batch.bincount() // 4, self.batch)
        return Surface(self.pos[rows], self.normal[rows], self.batch[rows], 4 * self.area)


def projection_loss(query: Tensor, moved: Tensor, batch: Tensor, surface: Surface) -> tuple[Tensor, Tensor]:
    """How far `moved [S, M, 3]` is from the surface, and how far along it from the point nearest to `query`.

    The first is the distance to the nearest sample's tangent plane. The second pulls points back from beyond a border.
    It is not squared, or they would slide towards the input points, where the surface is surest, and leave gaps.
    """
    both = torch.cat([moved, query]).transpose(0, 1)
    owner = batch.repeat_interleave(both.shape[1])
    nearest = ops.knn(surface.pos, 1, surface.batch, both.flatten(0, 1), owner).index.view(len(batch), -1).T
    (landed, aim), (normal, aim_normal) = surface.pos[nearest].chunk(2), surface.normal[nearest].chunk(2)
    distance = ((moved - landed) * normal).sum(2).abs()
    foot, now = (x - (x * aim_normal).sum(2, keepdim=True) * aim_normal for x in (query - aim, moved - aim))
    foot = foot * (0.25 / foot.norm(dim=2, keepdim=True).clamp(min=0.25))
    return distance.mean(1), ((now - foot).square().sum(2) + 0.03**2).sqrt().mean()


def cover_loss(pos: Tensor, batch: Tensor, surface: Surface) -> Tensor:
    """A Chamfer distance of gross errors alone, for an even `surface` and one point of `pos` for each input point."""

    def beyond(slack: float, a: Tensor, a_batch: Tensor, b: Tensor, b_batch: Tensor) -> Tensor:
        nearest = ops.gather(b, ops.knn(b, 1, b_batch, a, a_batch).index[:, 0])
        excess = ((a - nearest).norm(dim=1) - slack).relu()
        return torch.nn.functional.huber_loss(excess, torch.zeros_like(excess))

    return beyond(0.9, surface.pos, surface.batch, pos, batch) + beyond(0.6, pos, batch, surface.pos, surface.batch)


def cell_losses(
    surfels: Surfels, fits: list[tuple[Tensor, Tensor]], batch: Tensor, surface: Surface
) -> dict[str, Tensor]:
    """How well each point describes its cell, the samples that are nearer to it than to any other input point.

    `area` and `shape` are negative log-likelihoods of their number and their spread. `fit` is their distance from the
    quadric of each `(frame, quadric)` in `fits`, with a term for the normal.
    """
    pos, normal = surface.pos, surface.normal.T.contiguous()
    owner = ops.knn(surfels.pos, 1, batch, pos, surface.batch).index[:, 0]
    log_count = surfels.cell[:, 0] + (surfels.spacing.square() / surface.area).log()
    area = torch.nn.functional.poisson_nll_loss(log_count.clamp(max=6), owner.bincount(minlength=len(batch)), full=True)

    spacing = surfels.spacing[owner]
    offset = (pos - ops.gather(surfels.pos, owner)).T.contiguous() / spacing
    fit = offset.new_zeros(())
    for frame, quadric in fits:
        frame = take(frame, owner)
        x, y, z = local = to_frame(frame, offset)
        error = (z - height(take(quadric, owner), x, y)).abs() * spacing
        fit = fit + ((1 + 5 * error).log() / 5 + 0.1 * (1 - dot(frame[2], normal).abs())).mean() / len(fits)

    mean, scale, shear = take(torch.stack(surfels.cell_shape()), owner)
    x, y, z = local.detach() - mean
    white = torch.stack([x, y - shear[0] * x, z - shear[1] * x - shear[2] * y]) / scale
    shape = (scale.log().sum(0) + 20 * (1 + dot(white, white) / 37).log()).mean()  # Student's t, for stray samples
    return {"area": area, "shape": shape, "fit": fit}
