"""ReLPU (Zhang and Wang, 2025, https://arxiv.org/abs/2501.07076) around any backbone."""

from collections.abc import Callable
from typing import Any, get_args

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.geometry.screening import screen
from relpu_pyg.models.allotment import CellSizes, allot_one_tile
from relpu_pyg.models.backbone import Backbone, Output, SweepBackbone
from relpu_pyg.models.dual_encoder import DualEncoder, Mode
from relpu_pyg.models.tiles import Cells, Tile
from relpu_pyg.models.views import Fusion, PatchViews, Views, in_spacings, patch_views, whole_views
from relpu_pyg.ops._host import check_finite, cloud_bounds
from relpu_pyg.transforms import unit_ball


class ReLPU(nn.Module):
    """A backbone in one of the three modes. `create_model` builds these by name."""

    def __init__(
        self,
        backbone: Callable[..., Backbone],
        name: str,
        mode: Mode = "parallel",
        ratio: int = 4,
        fusion: Fusion = "point",
        **options: Any,
    ) -> None:
        super().__init__()
        if mode not in get_args(Mode):
            raise ValueError(f"mode must be baseline, sequential or parallel, got {mode!r}")
        if fusion not in get_args(Fusion):
            raise ValueError(f"fusion must be point or row, got {fusion!r}")
        if not isinstance(ratio, int) or ratio < 1:
            raise ValueError(f"a model's ratio must be a positive integer, got {ratio!r}")
        self.mode, self.ratio, self.fusion = mode, ratio, fusion
        #: The arguments of `create_model` that rebuild this network.
        self.config = {"name": name, "mode": mode, "ratio": ratio, "fusion": fusion, **options}
        self.backbone = backbone(lambda make: DualEncoder(make, mode), ratio, **options)

    def forward(
        self, pos: Tensor | Data, batch: Tensor | None = None, seed: int = 0, patches: Tensor | None = None
    ) -> Output:
        """Upsample each cloud by `ratio`, in its own units.

        Args:
            pos: Coordinates `[N, 3]`; or a `Data` or `Batch`, which brings its `batch` and any `patch_index`.
            batch: Each point's cloud `[N]`, sorted. By default there is one cloud.
            seed: Decides the Average Segments.
            patches: Rows `[P, m]` of `pos`, for a backbone with a `patch_size`. Each is upsampled, and the output's
                `batch` numbers the patches. By default, each cloud is one patch.
        """
        if isinstance(pos, Data):
            pos, batch, patches = pos.pos, pos.batch, _patches_of(pos)
        if self.backbone.fills_directly and patches is None:
            _check(pos, batch)
            return self._fill_each_cloud(pos, _or_one_cloud(batch, pos), seed)
        views = self.views(pos, batch, seed, patches)
        assert isinstance(views, PatchViews)
        output: Output = self.backbone(views)
        stages = tuple((views.restore(stage, stage_batch), stage_batch) for stage, stage_batch in output.stages)
        return Output(views.restore(output.pos, output.batch), output.batch, stages)

    def views(self, pos: Tensor, batch: Tensor | None = None, seed: int = 0, patches: Tensor | None = None) -> Views:
        """The two views of the clouds; the arguments are those of `forward`."""
        if isinstance(self.backbone, SweepBackbone):
            raise ValueError(f"{self.config['name']} reads rays, not clouds: use `upsample`, or its backbone's `cast`")
        _check(pos, batch)
        batch = _or_one_cloud(batch, pos)
        if patches is not None and self.backbone.patch_size is None:
            raise ValueError(f"{self.config['name']} reads whole clouds, not patches")
        segments = self.backbone.segments(batch.bincount())
        if self.backbone.fills_directly:
            return whole_views(pos, batch, segments, self.fusion, seed)
        normalize = unit_ball if self.backbone.patch_size else in_spacings
        dtype = next(self.parameters()).dtype
        return patch_views(pos, batch, segments, patches, self.fusion, seed, dtype, normalize)

    def loss(self, data: Data, seed: int = 0) -> dict[str, Tensor]:
        """The backbone's objective on a batch of inputs (`pos`, `batch`) and dense clouds (`target`, `target_batch`).

        After `transforms.Patches`, `target` holds an equal run of rows for each patch, and needs no batch vector.
        """
        if isinstance(self.backbone, SweepBackbone):
            return self.backbone.sweep_loss(data)
        patches = _patches_of(data)
        views = self.views(data.pos, data.batch, seed, patches)
        if patches is not None:
            each = len(data.target) // len(patches)
            batch = torch.arange(len(patches), device=patches.device).repeat_interleave(each)
        else:
            batch = _or_one_cloud(None if data.batch is None else data.target_batch, data.target)
        target = views.normalize(data.target, batch) if isinstance(views, PatchViews) else data.target
        return self.backbone.loss(views, Data(**data.to_dict() | {"target": target, "target_batch": batch}))

    def describe_tile(self, pos: Tensor, row: Tensor, seed: int) -> Cells:
        """The backbone's `describe_tile` of one tile: distinct points `pos [N, 3]`, at `row [N]` of their cloud."""
        batch = torch.zeros_like(row)
        segments = self.backbone.segments(batch.bincount())
        return self.backbone.describe_tile(whole_views(pos, batch, segments, self.fusion, seed, row))

    def fill_tile(self, tile: Tile) -> Tensor:
        """The backbone's `fill_tile` of one tile."""
        new = self.backbone.fill_tile(tile, self)
        if new.shape != (tile.own_count, 3):
            raise ValueError(f"{self.config['name']} was to give {tile.own_count} points, and gave {list(new.shape)}")
        return new

    def _fill_each_cloud(self, pos: Tensor, batch: Tensor, seed: int) -> Output:
        clouds = [cloud for cloud in pos.split(batch.bincount().tolist()) if len(cloud)]
        dense = torch.cat([self._fill_cloud(cloud, seed) for cloud in clouds])
        return Output(dense, batch.repeat_interleave(self.ratio))

    def _fill_cloud(self, pos: Tensor, seed: int) -> Tensor:
        """What inference does with a cloud of one tile that is all one surface, but for strays."""
        rows, stray_rows = screen(pos)
        surface, strays = ops.gather(pos, rows), pos[stray_rows]
        cells = self.describe_tile(surface, rows, seed)
        total = self.ratio * len(pos) - len(strays)
        count, area_each = allot_one_tile(CellSizes(surface, cells.area, cells.around), total, self.backbone.evening)
        tile = Tile(surface, rows, cells.features, count, area_each, len(rows), self.ratio, seed)
        return torch.cat([self.fill_tile(tile), strays])


def _check(pos: Tensor, batch: Tensor | None) -> None:
    """On an accelerator, the operators take this for granted."""
    cloud_bounds(pos, batch)
    check_finite(pos)


def _or_one_cloud(batch: Tensor | None, pos: Tensor) -> Tensor:
    return pos.new_zeros(len(pos), dtype=torch.long) if batch is None else batch


def _patches_of(data: Data) -> Tensor | None:
    return data.patch_index.T if "patch_index" in data else None
