"""ReLPU (Zhang and Wang, 2025, https://arxiv.org/abs/2501.07076) around any backbone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.models.views import Fusion, PatchViews, Views, patch_views, whole_views
from relpu_pyg.nn import staged_chamfer

Mode = Literal["baseline", "sequential", "parallel"]


class Output(NamedTuple):
    """The dense clouds, and the earlier stages' `(pos, batch)` of a network that has stages."""

    pos: Tensor
    batch: Tensor
    stages: tuple[tuple[Tensor, Tensor], ...] = ()


class DualEncoder(nn.Module):
    """A backbone's encoder as the mode wants it.

    `baseline` reads the local graph alone. `parallel` (ReLPU) adds a second encoder, with its own weights, over the
    Average Segments, and concatenates the two. `sequential` (ReLPU-) runs one encoder over both.
    """

    def __init__(self, make: Callable[[], Any], mode: Mode) -> None:
        super().__init__()
        self.mode = mode
        self.local: Any = make()
        self.segment = make() if mode == "parallel" else None
        self.out_channels: int = self.local.out_channels * (1 if mode == "baseline" else 2)
        #: The layers that read the output, each with the column of its input at which the local features end.
        self.readers: list[tuple[nn.Linear, int]] = []

    @torch.no_grad()
    def feeds(self, layer: nn.Module, first_column: int = 0) -> None:
        """Declare a linear layer whose input holds this encoder's output from `first_column` on.

        Its columns that read the segments are set to zero, so ReLPU starts as the plain network does. With random
        columns it spends its first steps on unlearning them. Call this after any other initialisation.
        """
        if not isinstance(layer, nn.Linear):
            raise TypeError(f"an encoder feeds a torch.nn.Linear, not a {type(layer).__name__}")
        end_of_local = first_column + self.local.out_channels
        layer.weight[:, end_of_local : first_column + self.out_channels] = 0
        self.readers.append((layer, end_of_local))

    def forward(self, views: Views, local_args: Sequence[Any] = (), segment_args: Sequence[Any] = ()) -> Tensor:
        """Features `[N, out_channels]` of the local rows. Each encoder is called as `(pos, batch, *args)`."""
        if self.mode == "baseline":
            return self.local(views.pos, views.batch, *local_args)
        if self.mode == "sequential" and not local_args and not segment_args:
            x, context = self._encode_together(views)
        else:
            segment_encoder = self.local if self.segment is None else self.segment
            x = self.local(views.pos, views.batch, *local_args)
            context = segment_encoder(views.segment_pos, views.segment_batch, *segment_args)
        return torch.cat([x, ops.gather(context, views.match)], 1)

    def _encode_together(self, views: Views) -> tuple[Tensor, Tensor]:
        """Both views as one batch. In two, a batch norm would train on each one's statistics and run on their mean."""
        pos = torch.cat([views.pos, views.segment_pos])
        batch = torch.cat([views.batch, views.segment_batch + views.batch[-1] + 1])
        return self.local(pos, batch).split([len(views.pos), len(views.segment_pos)])


#: Turns a function that builds one encoder into the `DualEncoder` of the model's mode.
Wrap = Callable[[Callable[[], nn.Module]], DualEncoder]


class Backbone(nn.Module):
    """A network that ReLPU can wrap.

    A subclass is built as `cls(wrap, ratio, **options)`. It makes each encoder through `wrap`, sizes the layers that
    follow from that encoder's `out_channels`, names those layers to the encoder's `feeds`, and maps `Views` to an
    `Output` of `ratio` points for each local row.
    """

    #: The number of points in a patch, or None for a network that reads whole clouds.
    patch_size: int | None = 256
    #: The values that options had before they existed, for weights files that do not record them.
    unrecorded_options: ClassVar[Mapping[str, Any]] = {}

    def segments(self, sizes: Tensor) -> Tensor:
        """The number of Average Segments for clouds of the given sizes."""
        return (-(-sizes // (self.patch_size or 256))).clamp(min=1)

    def loss(self, views: Views, data: Data) -> dict[str, Tensor]:
        """The training objective under the key `loss`, beside any terms worth logging: Chamfer, summed over stages."""
        output = self(views)
        terms = staged_chamfer([*output.stages, (output.pos, output.batch)], data.target, data.target_batch)
        return {"loss": torch.stack(terms).sum(), "chamfer": terms[-1]}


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
        if mode not in ("baseline", "sequential", "parallel"):
            raise ValueError(f"mode must be baseline, sequential or parallel, got {mode!r}")
        if fusion not in ("point", "row"):
            raise ValueError(f"fusion must be point or row, got {fusion!r}")
        if not isinstance(ratio, int) or ratio < 1:
            raise ValueError(f"a model's ratio must be a positive integer, got {ratio!r}")
        self.mode, self.ratio, self.fusion = mode, ratio, fusion
        #: The arguments of `create_model` that rebuild this network.
        self.config = {"name": name, "mode": mode, "ratio": ratio, "fusion": fusion, **options}
        self.backbone = backbone(lambda make: DualEncoder(make, mode), ratio, **options)

    def views(self, pos: Tensor, batch: Tensor | None = None, seed: int = 0, patches: Tensor | None = None) -> Views:
        """The two views of the clouds; the arguments are those of `forward`."""
        batch = pos.new_zeros(len(pos), dtype=torch.long) if batch is None else batch
        segments = self.backbone.segments(batch.bincount())
        if self.backbone.patch_size:
            return patch_views(pos, batch, segments, patches, self.fusion, seed, next(self.parameters()).dtype)
        if patches is not None:
            raise ValueError(f"{self.config['name']} reads whole clouds, not patches")
        return whole_views(pos, batch, segments, self.fusion, seed)

    def forward(self, pos: Tensor, batch: Tensor | None = None, seed: int = 0, patches: Tensor | None = None) -> Output:
        """Upsample the clouds `pos [N, 3]`, `batch [N]` by `ratio`, in their own units. `seed` deals the segments.

        A backbone with a `patch_size` takes each cloud as one patch, unless `patches [P, m]` lists rows of `pos`. Then
        each of those is upsampled, and the output's `batch` numbers the patches.
        """
        views = self.views(pos, batch, seed, patches)
        output: Output = self.backbone(views)
        if not isinstance(views, PatchViews):
            return output
        stages = tuple((views.restore(*stage), stage[1]) for stage in output.stages)
        return Output(views.restore(output.pos, output.batch), output.batch, stages)

    def loss(self, data: Data, seed: int = 0) -> dict[str, Tensor]:
        """The backbone's objective on a batch of inputs (`pos`, `batch`) and dense clouds (`target`, `target_batch`).

        After `transforms.Patches`, `target` holds an equal run of rows for each patch, and needs no batch vector.
        """
        patches = data.patch_index.T if "patch_index" in data else None
        views = self.views(data.pos, data.batch, seed, patches)
        if isinstance(views, PatchViews):
            if patches is None:
                batch = data.target_batch
            else:
                each = len(data.target) // len(patches)
                batch = torch.arange(len(patches), device=patches.device).repeat_interleave(each)
            data = Data(target=views.normalize(data.target, batch), target_batch=batch)
        return self.backbone.loss(views, data)
