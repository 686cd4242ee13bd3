"""Losses against a dense, uniform sample of the true surface. Lengths are in units of the input's mean spacing."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch_geometric.utils import scatter

from relpu_pyg import ops
from relpu_pyg.models.allotment import round_along_curve
from relpu_pyg.models.surfnet.fit import Fit, height
from relpu_pyg.models.surfnet.frames import dot, to_frame
from relpu_pyg.models.surfnet.projection import SurfaceProjection
from relpu_pyg.models.surfnet.sampling import seed_children
from relpu_pyg.models.surfnet.surfels import Surfels

#: Queries start over a little more than their cells, as new points do.
QUERY_OVERLAP = 1.25
#: The second queries are the first results after a step like repulsion's: up to this long, mostly along the surface.
MAX_STEP, NORMAL_DAMPING = 0.35, 0.9
#: The second projection's share of `distance`. It is the larger, as inference ends on such a one.
SECOND_SHARE = 0.6
#: Samples lie about this far apart, so the surface is known to go on no further from one.
SAMPLE_REACH = 0.25
#: Below this, `drift` is rounded off, so that it has a gradient at zero.
DRIFT_SOFTENING = 0.03
#: Among one point for each input point, gaps up to these are no error: from the surface to a point, and back.
HOLE_SLACK, STRAY_SLACK = 0.9, 0.6
#: An error of the fit counts in full up to about one over this, and then by its logarithm: it may be another sheet.
FIT_SHARPNESS = 5
#: The weight of the normal's error beside the height's.
NORMAL_WEIGHT = 0.1
#: A cell's area is a count of pieces of this size: that of a sample in `Surface.thinned`.
COUNTED_AREA = 1 / 3
#: Limits the gradient where a cell is predicted to hold more than 400 samples.
MAX_LOG_COUNT = 6
#: The degrees of freedom of the Student's t for a cell's samples: nearly Gaussian, but with room for stray ones.
FREEDOM = 37


class Surface(NamedTuple):
    """Samples `pos [T, 3]` in random order, with their `normal`, their `batch`, and the `area` that each stands for."""

    pos: Tensor
    normal: Tensor
    batch: Tensor
    area: Tensor

    def at(self, rows: Tensor) -> "Surface":
        return Surface(*(values[rows] for values in self))

    def thinned(self) -> "Surface":
        """An even quarter. Faces that lie on one another then count once, as they do for points spread over them."""
        return self._replace(area=4 * self.area).at(ops.fps(self.pos, self.batch.bincount() // 4, self.batch))


def surface_losses(
    surfels: Surfels, fits: list[Fit], batch: Tensor, project: SurfaceProjection, surface: Surface
) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """The terms, and the new points that were scored with their batch."""

    def projected(query: Tensor) -> tuple[Tensor, Tensor]:
        return project(surfels, query, project.anchors(surfels, query, batch, batch))

    even = surface.thinned()
    terms = cell_losses(surfels, fits, batch, even)

    # Queries come from the network's own seeds: ones taken from the target would give the surface away.
    seeds = _one_seed_for_each_point(surfels, batch)
    first_query = seeds.detach()
    first, normal = projected(first_query)
    step = torch.randn_like(first) * torch.rand_like(first[:, :1]) * MAX_STEP
    step = step - NORMAL_DAMPING * _along(step, normal)
    second_query = (first + step).detach()
    second, _ = projected(second_query)

    queries, results = torch.stack([first_query, second_query]), torch.stack([first, second])
    distance, terms["drift"] = projection_loss(queries, results, batch, surface)
    terms["distance"] = distance[0].lerp(distance[1], SECOND_SHARE)
    # Only this term moves the seeds. The others would draw them back to the input, where the surface is surest.
    terms["cover"] = cover_loss(first + (seeds - first_query), batch, even)
    return terms, second, batch


def _one_seed_for_each_point(surfels: Surfels, batch: Tensor) -> Tensor:
    """As many seeds as each cloud has points, shared among the cells by area."""
    area = surfels.cell_area()
    due = area / scatter(area, batch, reduce="mean")[batch]
    counts = round_along_curve(surfels.pos, due, len(batch), batch)
    row = torch.arange(len(batch), device=batch.device) - torch.searchsorted(batch, batch)
    return seed_children(surfels, counts, row, seed=0, zoom=QUERY_OVERLAP)[0]


def projection_loss(query: Tensor, moved: Tensor, batch: Tensor, surface: Surface) -> tuple[Tensor, Tensor]:
    """How far `moved [S, M, 3]` is from the surface, and how far along it from the point nearest to `query`.

    The first is the distance to the nearest sample's tangent plane. The second pulls points back from beyond a border.
    It is not squared, or they would slide towards the input points, where the surface is surest, and leave gaps.
    """
    both = torch.cat([moved, query]).transpose(0, 1)  # [M, 2 S, 3], so that one search takes all, sorted by cloud.
    both_batch = batch.repeat_interleave(both.shape[1])
    nearest = ops.knn(surface.pos, 1, surface.batch, both.flatten(0, 1), both_batch).index
    landed, aim = nearest.view(len(batch), -1).T.chunk(2)

    distance = ((moved - surface.pos[landed]) * surface.normal[landed]).sum(2).abs()

    def in_plane(pos: Tensor) -> Tensor:
        offset = pos - surface.pos[aim]
        return offset - _along(offset, surface.normal[aim])

    foot = in_plane(query)
    foot = foot * (SAMPLE_REACH / foot.norm(dim=2, keepdim=True).clamp(min=SAMPLE_REACH))
    sq_drift = (in_plane(moved) - foot).square().sum(2)
    return distance.mean(1), (sq_drift + DRIFT_SOFTENING**2).sqrt().mean()


def _along(vector: Tensor, normal: Tensor) -> Tensor:
    return (vector * normal).sum(-1, keepdim=True) * normal


def cover_loss(pos: Tensor, batch: Tensor, surface: Surface) -> Tensor:
    """A Chamfer distance of gross errors alone, for an even `surface` and one point of `pos` for each input point."""

    def beyond(slack: float, a: Tensor, a_batch: Tensor, b: Tensor, b_batch: Tensor) -> Tensor:
        nearest = ops.gather(b, ops.knn(b, 1, b_batch, a, a_batch).index[:, 0])
        excess = ((a - nearest).norm(dim=1) - slack).relu()
        return F.huber_loss(excess, torch.zeros_like(excess))

    holes = beyond(HOLE_SLACK, surface.pos, surface.batch, pos, batch)
    strays = beyond(STRAY_SLACK, pos, batch, surface.pos, surface.batch)
    return holes + strays


def cell_losses(surfels: Surfels, fits: list[Fit], batch: Tensor, surface: Surface) -> dict[str, Tensor]:
    """How well each point describes its cell, the samples that are nearer to it than to any other input point.

    `area` and `shape` are negative log-likelihoods of their number and their spread. `fit` is their distance from the
    quadric of each of the `fits`, with a term for the normal.
    """
    owner = ops.knn(surfels.pos, 1, batch, surface.pos, surface.batch).index[:, 0]
    log_count = surfels.cell[:, 0] + (surfels.spacing.square() / COUNTED_AREA).log()
    count = scatter(surface.area, owner, dim_size=len(batch)) / COUNTED_AREA
    area = F.poisson_nll_loss(log_count.clamp(max=MAX_LOG_COUNT), count, full=True)

    spacing = surfels.spacing[owner]
    offset = (surface.pos - ops.gather(surfels.pos, owner)).T.contiguous() / spacing  # [3, T]
    true_normal = surface.normal.T.contiguous()
    is_surface = dot(true_normal, true_normal)  # 1 or 0.
    errors = []
    for fit in fits:
        frame = ops.take(fit.frame, owner)
        local = to_frame(frame, offset)
        x, y, z = local
        height_error = (z - height(ops.take(fit.quadric, owner), x, y)).abs() * spacing
        height_error = (1 + FIT_SHARPNESS * height_error).log() / FIT_SHARPNESS
        normal_error = 1 - dot(frame[2], true_normal).abs()
        errors.append(((height_error + NORMAL_WEIGHT * normal_error) * is_surface).mean())

    mean, deviation, shear = ops.take(surfels.cell_shape(), owner)
    x, y, z = local.detach() - mean  # In the last fit's frame, which is the surfel's.
    whitened = torch.stack([x, y - shear[0] * x, z - shear[1] * x - shear[2] * y]) / deviation
    shape = deviation.log().sum(0) + (FREEDOM + 3) / 2 * (1 + dot(whitened, whitened) / FREEDOM).log()
    return {"area": area, "shape": shape.mean(), "fit": torch.stack(errors).mean()}
