"""The interface between a network and everything that trains or runs it."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.models.passes import Network, fill_by_passes
from relpu_pyg.models.rays import Hits, NewRings, Rays
from relpu_pyg.models.tiles import Cells, Tile
from relpu_pyg.models.views import Views
from relpu_pyg.nn import plane_distance, staged_chamfer

#: The size of a patch and of an Average Segment in the published work.
PATCH_POINTS = 256
#: The neighbours from whose distances the default description takes a cell's area: the first ring and a little more.
AREA_NEIGHBORS = 8


class Output(NamedTuple):
    """The dense clouds, and the earlier stages' `(pos, batch)` of a network that has stages."""

    pos: Tensor
    batch: Tensor
    stages: tuple[tuple[Tensor, Tensor], ...] = ()


class Backbone(nn.Module):
    """A network that ReLPU can wrap.

    A subclass is built as `cls(wrap, ratio, **options)`. It makes each encoder through `wrap`, sizes the layers that
    follow from that encoder's `out_channels`, and names those layers to the encoder's `feeds`.

    Most then only define `forward`, from `Views` to an `Output` of `ratio` points for each local row. Inference calls
    `describe_tile` and `fill_tile` on each tile of a cloud, and by default those run `forward`. A backbone that can
    place any number of points itself overrides the two instead, and sets `fills_directly`.
    """

    #: The number of points in a patch, or None for a network that reads whole clouds.
    patch_size: int | None = PATCH_POINTS
    #: Whether it has its own `fill_tile` in place of `forward`. It then reads whole clouds, in their own units.
    fills_directly: ClassVar[bool] = False
    #: Input density within this factor of the cloud's typical one is evened out. The rest is the scan's own, and stays.
    evening: float = 1.5
    #: The weight of `plane_distance` in the default loss, which a training run sets. The papers have none.
    plane_weight: float = 0.0
    #: The values that options had before they existed, for weights files that do not record them.
    unrecorded_options: ClassVar[Mapping[str, Any]] = {}
    #: Submodules that earlier weights lack. Untrained, they must leave the output as it is.
    added_parts: ClassVar[tuple[str, ...]] = ()

    def segments(self, sizes: Tensor) -> Tensor:
        """The number of Average Segments for clouds of the given sizes."""
        points = self.patch_size or PATCH_POINTS
        return ((sizes + points - 1) // points).clamp(min=1)

    def loss(self, views: Views, data: Data) -> dict[str, Tensor]:
        """The training objective under the key `loss`, beside any terms worth logging: Chamfer, summed over stages."""
        output = self(views)
        stages = staged_chamfer([*output.stages, (output.pos, output.batch)], data.target, data.target_batch)
        terms = {"loss": torch.stack(stages).sum(), "chamfer": stages[-1]}
        if self.plane_weight:
            terms["plane"] = plane_distance(output.pos, output.batch, data.target, data.target_batch)
            terms["loss"] = terms["loss"] + self.plane_weight * terms["plane"]
        return terms

    def describe_tile(self, views: Views) -> Cells:
        """The cell of each point of one tile. New points are shared out by the areas."""
        area = ops.knn(views.pos, AREA_NEIGHBORS).sq_distance.mean(1)
        return Cells(area, around=area)

    def fill_tile(self, tile: Tile, network: Network) -> Tensor:
        """Exactly `tile.own_count` new points. `network` is the model that this backbone is part of."""
        return fill_by_passes(network, self.patch_size, tile)

    def project_tile(self, pos: Tensor, features: Mapping[str, Tensor], query: Tensor) -> tuple[Tensor, Tensor]:
        """The points `query [M, 3]` moved onto the surface of a tile's `pos` and `Cells.features`, and the normals.

        It is optional. Cleaning and a stated density need it.
        """
        raise NotImplementedError

    @property
    def projects(self) -> bool:
        return type(self).project_tile is not Backbone.project_tile

    def judge_tile(self, pos: Tensor, features: Mapping[str, Tensor], query: Tensor) -> Tensor:
        """For each query, the chance that matter lies within half a spacing of it. It is optional too."""
        raise NotImplementedError

    @property
    def judges(self) -> bool:
        return type(self).judge_tile is not Backbone.judge_tile

    def resolved_options(self) -> dict[str, Any]:
        """Options for a weights file to record, beyond those that were given and the defaults that are plain values."""
        return {}


class SweepBackbone(Backbone):
    """A network that reads a LiDAR sweep as rays, and nothing else. It defines these two methods in place of others."""

    patch_size = None

    def cast(self, rays: Rays, new: NewRings) -> Hits:
        """What the rays of the new rings meet."""
        raise NotImplementedError

    def sweep_loss(self, data: Data) -> dict[str, Tensor]:
        """As `loss`, on a batch of `datasets.ThinnedSweeps`."""
        raise NotImplementedError
