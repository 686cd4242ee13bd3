"""`surfnet`: estimate the surface around each input point, then spread new points over it."""

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.relpu import Backbone, Output, Wrap
from relpu_pyg.models.views import Views
from relpu_pyg.nn.surface_conv import SurfaceConv
from relpu_pyg.nn.surface_fit import Fit, QuadricFit, offset_code
from relpu_pyg.nn.surface_frames import (
    Neighborhood,
    blocks,
    bridged,
    dot,
    join,
    neighborhood,
    principal_frames,
    take,
    to_frame,
)
from relpu_pyg.nn.surface_loss import Surface, cell_losses, cover_loss, projection_loss
from relpu_pyg.nn.surface_projection import SurfaceProjection, Surfels
from relpu_pyg.nn.surface_sampling import cell_areas, cell_shares, deal_children, seed_children, split_children

#: Repulsion's reach, in units of the new points' spacing, and its steps: in early rounds, in the last one, and after
#: the last projection, which brings some points together at creases.
SPREADING, LAST, SETTLING = (1.18, 8), (0.96, 8), (0.8, 2)
#: New points start over a little more than their cells, which closes the seams between those; and so do the queries
#: of training.
OVERLAP, TRAINING_OVERLAP = 1.4, 1.25
#: The neighbours that push a new point.
CROWD = 8
LOSS_WEIGHTS = {"distance": 1, "drift": 0.4, "cover": 0.6, "fit": 0.3, "area": 0.08, "shape": 0.015}


class SurfEncoder(nn.Module):
    """Features that do not change when a cloud is moved, rotated, mirrored or scaled."""

    def __init__(self, channels: int, hidden: int, depth: int, k: int) -> None:
        super().__init__()
        self.out_channels, self.k = channels, k
        self.start = nn.Linear(1, channels)
        self.convs = nn.ModuleList(SurfaceConv(channels, hidden, 13) for _ in range(depth))

    def forward(
        self,
        pos: Tensor,
        batch: Tensor,
        graph: Neighborhood | None = None,
        frame: Tensor | None = None,
        unit: Tensor | None = None,
    ) -> Tensor:
        """ReLPU passes both encoders the same `frame` and `unit` of length, so that their features line up."""
        graph = neighborhood(pos, batch, self.k, self.start.weight.dtype) if graph is None else graph
        frame = principal_frames(graph.offset) if frame is None else frame
        zoom = (graph.spacing / (graph.spacing if unit is None else unit)).log().clamp(-3, 5).to(frame.dtype)
        codes = [(rows, _edge_code(frame[..., rows, None], frame, graph.at(rows))) for rows in blocks(pos)]
        x = self.start(zoom[:, None])
        for conv in self.convs:
            u = cast(SurfaceConv, conv).sources(x)
            x = join([conv(x[rows], u, graph.index[rows], code)[0] for rows, code in codes])
        return x


def _edge_code(own: Tensor, frames: Tensor, graph: Neighborhood) -> Tensor:
    """Each offset as both of its ends see it, and how well their normals agree."""
    other = take(frames, graph.index)
    back, side = offset_code(to_frame(other, graph.offset))[0], dot(own[2], other[2])
    return torch.cat([*offset_code(to_frame(own, graph.offset)), back, torch.stack([side, side**2])])


@register_backbone("surfnet")
class SurfNet(Backbone):
    """Reads whole clouds of any size, in any units, at a linear cost, and gives any number of points.

    `encode` turns each input point into a surfel: a quadric, and the area and shape of the cell of surface that it
    stands for. `decode` seeds children in the cells, then alternates a learned projection onto the surface with
    repulsion along it. Only the surfels and the projection are trained, so the ratio is free.

    Args:
        channels: The width of a point's features.
        hidden: The width of a message.
        depth: Layers in each encoder.
        fits: Rounds of quadric fitting.
        k: Neighbours in the encoders and the fits.
        bridges: Further neighbours in the fits, fewer than `k`, which come from the point's Average Segment.
        anchors: Input points that a new point consults.
        rounds: Rounds of repulsion and projection.
        num_segments: Average Segments in a cloud that is large enough for them.
    """

    patch_size = None

    def __init__(
        self,
        wrap: Wrap,
        ratio: int,
        channels: int = 64,
        hidden: int = 32,
        depth: int = 2,
        fits: int = 4,
        k: int = 16,
        bridges: int = 8,
        anchors: int = 8,
        rounds: int = 2,
        num_segments: int = 8,
    ) -> None:
        super().__init__()
        if not 0 <= bridges < k:
            raise ValueError(f"bridges must be from 0 to k - 1 = {k - 1}, not {bridges}")
        self.ratio, self.k, self.bridges, self.rounds, self.num_segments = ratio, k, bridges, rounds, num_segments
        self.encoder = wrap(lambda: SurfEncoder(channels, hidden, depth, k))
        self.fuse = nn.Linear(self.encoder.out_channels, channels)
        self.fits = nn.ModuleList(QuadricFit(channels, hidden) for _ in range(fits))
        self.norm = nn.LayerNorm(channels)
        self.describe = nn.Linear(channels + 6, 2 * channels)
        self.cell_head = nn.Linear(2 * channels, 10)
        self.anchor = nn.Linear(2 * channels, hidden)
        self.project = SurfaceProjection(hidden, anchors)
        nn.init.zeros_(self.cell_head.weight)

    def segments(self, sizes: Tensor) -> Tensor:
        return (sizes // self.k).clamp(1, self.num_segments)

    def encode(self, views: Views) -> Surfels:
        return self._encode(views)[0]

    def _encode(self, views: Views) -> tuple[Surfels, list[Fit]]:
        dtype = self.fuse.weight.dtype
        graph = neighborhood(views.pos, views.batch, self.k, dtype)
        if self.encoder.mode == "baseline":
            frame = principal_frames(graph.offset)
            slabs = frame.new_zeros(len(views.pos), 2, 3)
            x = self.encoder(views, (graph, frame))
        else:
            wide = neighborhood(views.segment_pos, views.segment_batch, self.k, dtype)
            frame = principal_frames(graph.offset, wide.offset[:, views.match])
            far = wide.offset[:, views.match] * (wide.spacing[views.match] / graph.spacing).to(dtype)[:, None]
            slabs = _slabs(frame[1:], torch.cat([graph.offset, far], 2))
            back = views.match.argsort()
            x = self.encoder(views, (graph, frame), (wide, take(frame, back), graph.spacing[back]))
            if self.bridges:
                graph = bridged(graph, back[wide.index[views.match]], far, self.bridges)
        x = self.fuse(x)
        fits = [Fit(frame, x.new_zeros(6, len(x)), to_frame(frame[..., None], graph.offset))]
        for layer in self.fits:
            x, fit = layer(x, graph, fits[-1])
            fits.append(fit)
        frame, quadric, _ = fits[-1]
        x = self.describe(torch.cat([self.norm(x), (4 * quadric.T).tanh()], 1)).relu()
        cell, anchor = self.cell_head(x), self.anchor(x)
        return Surfels(views.pos, graph.spacing, frame.permute(2, 0, 1), quadric.T, cell, slabs, anchor), fits[1:]

    def decode(
        self,
        surfels: Surfels,
        counts: Tensor,
        each: Tensor,
        row: Tensor,
        ratio: float,
        batch: Tensor | None = None,
        seed: int = 0,
        avoid_input: bool = False,
    ) -> Tensor:
        """`counts[i]` new points for each surfel i, in order, spread so that each has the area `each[i]` to itself.

        Repulsion carries only a few spacings, so at a high `ratio` coarser points spread first, and split in four.
        `row` keys the random numbers. With `avoid_input`, for one cloud, the points keep clear of the input's too.
        """
        levels = max(0, round(math.log(ratio / 4, 4) - 0.01))
        present = -(-counts // 4**levels)
        pos, parent = seed_children(surfels, present, row, seed, OVERLAP)
        normal, surfels = surfels.frame[parent, 2], surfels.column_major()

        def crowd(pos: Tensor, level: int) -> Tensor:
            return torch.cat([pos, surfels.pos]) if avoid_input and not level else pos

        schedule = [(level, SPREADING) for level in [*range(levels, 0, -1), *[0] * (self.rounds - 1)]] + [(0, LAST)]
        for level, (factor, steps) in schedule:
            spacing = (each * counts.clamp(min=1) / present.clamp(min=1)).sqrt().to(pos)
            reach = torch.cat([spacing[parent], spacing]) if avoid_input and not level else spacing[parent]
            child_batch = None if batch is None else batch[parent]
            index = ops.knn(crowd(pos, level), 1 + CROWD, child_batch).index[: len(pos), 1:]
            pos = pos + ops.repel(crowd(pos, level), normal, factor * reach, index, steps)
            anchors = ops.knn(surfels.pos, self.project.k, batch, pos, child_batch).index
            parts = [self.project(surfels, pos[rows], anchors[rows]) for rows in blocks(pos)]
            pos, normal = map(join, zip(*parts, strict=True))
            if level:
                coarse, present = present, -(-counts // 4 ** (level - 1))
                offset, source = split_children(surfels, coarse, present, row, seed + level)
                pos, normal, parent = pos[source] + offset * reach[source, None], normal[source], parent[source]
        factor, steps = SETTLING
        return surfels.confine(pos + ops.repel(crowd(pos, 0), normal, factor * reach, index, steps), anchors[:, 0])

    def forward(self, views: Views) -> Output:
        surfels = self.encode(views)
        counts, each, row = _plan(surfels, views.batch, self.ratio)
        return Output(
            self.decode(surfels, counts, each, row, self.ratio, views.batch), views.batch.repeat_interleave(self.ratio)
        )

    def loss(self, views: Views, data: Data) -> dict[str, Tensor]:
        """Needs `target_normal` too, and clouds scaled so that each target sample stands for unit area."""
        unit = math.sqrt(12)
        surfels, fits = self._encode(views)
        surfels = surfels._replace(pos=surfels.pos / unit, spacing=surfels.spacing / unit)
        surface = Surface(data.target / unit, data.target_normal, data.target_batch, unit**-2)
        even = surface.thinned()
        terms = cell_losses(surfels, [fit[:2] for fit in fits], views.batch, even)

        # Queries come from the network's own seeds: ones taken from the target would give the surface away.
        sizes = [size for size in views.batch.bincount().tolist() if size]
        clouds = zip(surfels.pos.split(sizes), surfels.cell_area().split(sizes), sizes, strict=True)
        counts = torch.cat([deal_children(*cloud) for cloud in clouds])
        row = torch.cat([torch.arange(size, device=counts.device) for size in sizes])
        seeds = seed_children(surfels, counts, row, 0, TRAINING_OVERLAP)[0]
        query = seeds.detach()
        index = ops.knn(surfels.pos, self.project.k, views.batch, query, views.batch).index
        first, normal = self.project(surfels, query, index)
        step = torch.randn_like(first) * torch.rand_like(first[:, :1]) * 0.35
        again = (first + step - 0.9 * (step * normal).sum(1, keepdim=True) * normal).detach()
        index = ops.knn(surfels.pos, self.project.k, views.batch, again, views.batch).index
        second, _ = self.project(surfels, again, index)
        distance, drift = projection_loss(
            torch.stack([query, again]), torch.stack([first, second]), views.batch, surface
        )
        # Only this term moves the seeds. The others would draw them back to the input, where the surface is surest.
        cover = cover_loss(first + (seeds - query), views.batch, even)
        terms |= {"distance": 0.4 * distance[0] + 0.6 * distance[1], "drift": drift, "cover": cover}
        return {"loss": torch.stack([weight * terms[name] for name, weight in LOSS_WEIGHTS.items()]).sum(), **terms}


@ops.held
def _slabs(axes: Tensor, offset: Tensor) -> Tensor:
    """`Surfels.slabs` along `axes [2, 3, N]`. `offset` has both graphs' neighbours: the local ones may be one line."""
    thickness = to_frame(axes[..., None], offset).abs().amax(2)
    return (axes / thickness.clamp(min=1e-12)[:, None]).permute(2, 0, 1)


@ops.held
def _plan(surfels: Surfels, batch: Tensor, ratio: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each point's number of children, the area for each of them, and the point's row within its cloud."""
    sizes, plans = [size for size in batch.bincount().tolist() if size], []
    for pos, area, around in zip(*(x.split(sizes) for x in (surfels.pos, *cell_areas(surfels, batch))), strict=True):
        share = cell_shares(area, around, around.log().mean().exp().item())
        due = share * (ratio / share.mean())
        plans.append((deal_children(pos, due, ratio * len(pos)), area / due, torch.arange(len(pos), device=pos.device)))
    counts, each, row = map(torch.cat, zip(*plans, strict=True))
    return counts, each, row
