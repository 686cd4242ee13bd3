"""`surfnet`: estimate the surface around each input point, then spread new points over it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.utils import scatter

from relpu_pyg import ops
from relpu_pyg.models.allotment import CellSizes, allot_one_tile
from relpu_pyg.models.backbone import Backbone
from relpu_pyg.models.dual_encoder import Wrap
from relpu_pyg.models.passes import Network
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.surfnet.encoder import SurfEncoder
from relpu_pyg.models.surfnet.fit import Fit, QuadricFit
from relpu_pyg.models.surfnet.frames import principal_frames
from relpu_pyg.models.surfnet.neighborhoods import Neighborhood, bridged, neighborhood
from relpu_pyg.models.surfnet.objective import objective
from relpu_pyg.models.surfnet.projection import SurfaceProjection
from relpu_pyg.models.surfnet.spreading import Spreading, schedule, spread_children
from relpu_pyg.models.surfnet.surfels import CELL_CHANNELS, Surfels, enclosing_slabs
from relpu_pyg.models.tiles import Cells, Tile
from relpu_pyg.models.views import Views
from relpu_pyg.nn.dense import LayerNorm, Linear
from relpu_pyg.ops.blocks import join_blocks, row_blocks

#: Brings the coefficients of a usual quadric to about unit size, as features.
QUADRIC_GAIN = 4
#: The area around a cell is a mean over this many neighbours, taken twice: wider than the voids of a random sample.
AROUND_NEIGHBORS = 16
#: The ratio at which real scans are upsampled in training.
TRAINING_RATIO = 4


class Encoded(NamedTuple):
    """The encoders' features `x [N, C]`, the `graph` and the `frame` to fit on, and `Surfels.slabs`."""

    x: Tensor
    graph: Neighborhood
    frame: Tensor
    slabs: Tensor


class Estimate(NamedTuple):
    """Each point's surfel, each round's fit, the rows `around` it, and with `scenes` its `noise` in spacings."""

    surfels: Surfels
    fits: list[Fit]
    around: Tensor
    noise: Tensor | None


def _without_autocast(pos: Tensor) -> torch.autocast:
    """bfloat16 would round the fits by as much as their error, and the fused messages leave it little to gain."""
    return torch.autocast(pos.device.type, enabled=False)


@register_backbone("surfnet")
class SurfNet(Backbone):
    """Reads whole clouds of any size, in any units, at a linear cost, and gives any number of points.

    `describe_tile` turns each input point into a surfel: a quadric, and the area and shape of the cell of surface that
    it stands for. `fill_tile` seeds children in the cells, then alternates a learned projection onto the surface with
    repulsion along it. Only the surfels and the projection are trained, so the ratio is free.

    Args:
        channels: The width of a point's features.
        hidden: The width of a message.
        depth: Layers in each encoder.
        fits: Rounds of quadric fitting.
        k: Neighbours in the encoders and the fits.
        bridges: Further neighbours in the fits, fewer than `k`, which come from the point's Average Segment.
        anchors: Input points that a new point consults.
        early_anchors: Those that it consults before the last round, if fewer. On validation data three are as good.
        rounds: Rounds of repulsion and projection.
        num_segments: Average Segments in a cloud that is large enough for them.
        spreading: Changes to the fields of `Spreading`.
        scenes: Whether it has the parts for what is no clean surface: curves and volumes, thick noise, and confidence.
        noise_limit: Its estimate of noise, in spacings, from about which thinner samples give it a better surface.
    """

    patch_size = None
    fills_directly = True
    # These stay as they are when the defaults of `Spreading` change.
    unrecorded_options: ClassVar[Mapping[str, Any]] = {
        "spreading": {
            "overlap": 1.4,
            "early_reach": 1.18,
            "last_reach": 0.96,
            "steps": 8,
            "settling_reach": 0.8,
            "settling_steps": 2,
            "crowd": 8,
            "rate": 0.45,
            "momentum": 0.5,
            "core": 0.5,
            "evening": 1.5,
        },
        "scenes": False,
        "early_anchors": None,
    }
    added_parts = ("project.shares", "project.confidence", "noise_head")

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
        spreading: Mapping[str, Any] | None = None,
        scenes: bool = True,
        early_anchors: int | None = 3,
        noise_limit: float = 1.0,
    ) -> None:
        super().__init__()
        if not 0 <= bridges < k:
            raise ValueError(f"bridges must be from 0 to k - 1 = {k - 1}, not {bridges}")
        self.k, self.bridges, self.rounds, self.num_segments = k, bridges, rounds, num_segments
        self.early_anchors, self.noise_limit = min(early_anchors or anchors, anchors), noise_limit
        self.spreading = Spreading(**(spreading or {}))
        self.evening = self.spreading.evening
        self.encoder = wrap(lambda: SurfEncoder(channels, hidden, depth, k))
        self.fuse = Linear(self.encoder.out_channels, channels)
        self.fits = nn.ModuleList(QuadricFit(channels, hidden) for _ in range(fits))
        self.norm = LayerNorm(channels)
        self.describe = Linear(channels + 6, 2 * channels, relu=True)  # Reads the features and the quadric.
        self.cell_head = Linear(2 * channels, CELL_CHANNELS)
        self.anchor = Linear(2 * channels, hidden)
        self.project = SurfaceProjection(hidden, anchors, scenes)
        nn.init.zeros_(self.cell_head.weight)
        self.noise_head = nn.Linear(2 * channels, 1, bias=False) if scenes else None
        if self.noise_head:
            nn.init.zeros_(self.noise_head.weight)

    def resolved_options(self) -> dict[str, Any]:
        return {"spreading": asdict(self.spreading)}

    def segments(self, sizes: Tensor) -> Tensor:
        return (sizes // self.k).clamp(1, self.num_segments)

    def describe_tile(self, views: Views) -> Cells:
        with _without_autocast(views.pos):
            surfels, _, index, noise = self.estimate(views)
        area = surfels.cell_area().detach()
        features = surfels._asdict()
        del features["pos"]  # The tile has those.
        noise = None if noise is None else ops.regional_mean(noise.detach(), index) / self.noise_limit
        return Cells(area, ops.regional_mean(area, index), surfels.frame[:, 2], features, noise)

    def fill_tile(self, tile: Tile, network: Network) -> Tensor:
        """The halo gets its children too, exactly as in its own tile, so that those along a seam make room."""
        with _without_autocast(tile.pos):
            return self._spread(Surfels.of(tile.pos, tile.features), tile)

    def project_tile(self, pos: Tensor, features: Mapping[str, Tensor], query: Tensor) -> tuple[Tensor, Tensor]:
        surfels = Surfels.of(pos, features)
        with _without_autocast(pos):
            projected, normal, nearest = self.project.in_blocks(surfels, query)
        along_normal = normal * ((projected - query) * normal).sum(1, keepdim=True)  # Or borders would draw in.
        return surfels.confine(query + along_normal, nearest), normal

    def judge_tile(self, pos: Tensor, features: Mapping[str, Tensor], query: Tensor) -> Tensor:
        surfels = Surfels.of(pos, features)
        anchors = self.project.anchors(surfels, query)
        with _without_autocast(pos):
            logits = [self.project.logit(surfels, query[rows], anchors[rows]) for rows in row_blocks(query)]
        return join_blocks(logits).sigmoid()

    @property
    def judges(self) -> bool:
        return self.project.confidence is not None

    def loss(self, views: Views, data: Data) -> dict[str, Tensor]:
        """Needs `target_normal` too, and clouds scaled so that each target sample stands for unit area."""
        with _without_autocast(views.pos):
            surfels, fits, _, noise = self.estimate(views)
            return objective(surfels, fits, noise, views.batch, data, self.project, self._fill_clouds)

    def _fill_clouds(self, surfels: Surfels, batch: Tensor) -> tuple[Tensor, Tensor]:
        """New points and their batch, as inference makes them. The gradient passes the repulsion by."""
        pos, area = surfels.pos, surfels.cell_area().detach()
        around = ops.regional_mean(area, ops.knn(pos, AROUND_NEIGHBORS, batch).index)
        typical = scatter(around.log(), batch, dim_size=len(batch), reduce="mean").exp()[batch]

        # Side by side, with more than their width between them, the clouds can be filled as one.
        shift = 3 * (pos.amax(0) - pos.amin(0)).max() * torch.eye(3, device=pos.device)[0]
        apart = surfels._replace(pos=pos + batch[:, None] * shift)
        total, row = TRAINING_RATIO * len(pos), torch.arange(len(pos), device=pos.device)
        count, area_each = allot_one_tile(CellSizes(apart.pos, area / typical, around / typical), total, self.evening)
        tile = Tile(apart.pos, row, {}, count, area_each * typical, len(pos), TRAINING_RATIO)
        new_batch = batch.repeat_interleave(count, output_size=total)
        return self._spread(apart, tile) - new_batch[:, None] * shift, new_batch

    def _spread(self, surfels: Surfels, tile: Tile) -> Tensor:
        rounds = schedule(tile.ratio, self.rounds, self.spreading, self.early_anchors)
        return spread_children(surfels, tile, self.project, rounds, self.spreading)[: tile.own_count]

    def estimate(self, views: Views) -> Estimate:
        encode = self._encode_locally if self.encoder.mode == "baseline" else self._encode_with_segments
        found = ops.knn(views.pos, max(self.k, AROUND_NEIGHBORS), views.batch)
        encoded, graph, frame, slabs = encode(
            views, neighborhood(views.pos, views.batch, self.k, self.fuse.weight.dtype, found)
        )
        blocks = row_blocks(encoded)
        x = [self.fuse(encoded[rows]) for rows in blocks]
        del encoded  # It is the largest tensor of a tile.
        fit = Fit(frame, quadric=frame.new_zeros(6, len(views.pos)))
        fits = []
        for layer in self.fits:
            x, fit = layer(x, graph, fit)
            fits.append(fit)
        quadric = fit.quadric.T
        parts = [self._read_out(part, quadric[rows]) for part, rows in zip(x, blocks, strict=True)]
        cell, anchor, *noise = map(join_blocks, zip(*parts, strict=True))
        surfels = Surfels(views.pos, graph.spacing, fit.frame.permute(2, 0, 1), quadric, cell, slabs, anchor)
        return Estimate(surfels, fits, found.index[:, :AROUND_NEIGHBORS], noise[0][:, 0] if noise else None)

    def _read_out(self, x: Tensor, quadric: Tensor) -> list[Tensor]:
        """For a block of points: the cells, the features for the projection, and with `scenes` the noise."""
        x = self.describe(torch.cat([self.norm(x), (QUADRIC_GAIN * quadric).tanh()], 1))
        return [head(x) for head in (self.cell_head, self.anchor, self.noise_head) if head is not None]

    def _encode_locally(self, views: Views, graph: Neighborhood) -> Encoded:
        """The local neighbours may all lie on one scan line, so they give no slabs."""
        frame = principal_frames(graph.offset)
        x = self.encoder(views, {"graph": graph, "frame": frame})
        return Encoded(x, graph, frame, slabs=frame.new_zeros(len(views.pos), 2, 3))

    def _encode_with_segments(self, views: Views, graph: Neighborhood) -> Encoded:
        dtype = self.fuse.weight.dtype
        wide = neighborhood(views.segment_pos, views.segment_batch, self.k, dtype)
        to_segment, to_local = views.match, views.match.argsort()  # Each view's row for a row of the other.

        wide_offset = wide.offset[:, to_segment]
        frame = principal_frames(graph.offset, wide_offset)
        zoom = (wide.spacing[to_segment] / graph.spacing).to(dtype)
        far = wide_offset * zoom[:, None]  # In the local graph's spacings.
        slabs = enclosing_slabs(frame[1:], graph.offset, far)

        local_known = {"graph": graph, "frame": frame}
        segment_known = {"graph": wide, "frame": ops.take(frame, to_local), "unit": graph.spacing[to_local]}
        x = self.encoder(views, local_known, segment_known)
        if self.bridges:
            graph = bridged(graph, to_local[wide.index[to_segment]], far, self.bridges)
        return Encoded(x, graph, frame, slabs)
