"""PU-Net (Yu et al., CVPR 2018, https://github.com/yulequan/PU-Net)."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, cast

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.models.backbone import Backbone, Output
from relpu_pyg.models.dual_encoder import DualEncoder, Wrap
from relpu_pyg.models.encoder import Encoder
from relpu_pyg.models.registry import register_backbone
from relpu_pyg.models.views import Views
from relpu_pyg.nn import Level, SetAbstraction, repulsion, weight_penalty
from relpu_pyg.nn.graph import Graph
from relpu_pyg.nn.initial import carry_coordinates, linear_layers, xavier_init
from relpu_pyg.nn.linear import mlp, widen

Objective = Literal["emd", "chamfer"]
#: The published radii are for patches of 1,024 points. Among 256 even ones, neighbours are about 0.12 apart, and a
#: smaller ball holds only its centre.
MIN_RADIUS = 0.16
#: The release's weights on the squared error of one coordinate, and on the weight penalty.
MATCHING_WEIGHT, PENALTY_WEIGHT = 100, 1e-5


def abstraction_levels(
    width: float, strides: tuple[int, ...], radii: tuple[float, ...], min_radius: float
) -> nn.ModuleList:
    """The four levels that PU-Net shares with PointNet++, 64 to 512 channels wide."""
    levels, channels = nn.ModuleList(), 0
    for depth, (stride, radius) in enumerate(zip(strides, radii, strict=True)):
        level = SetAbstraction(channels, stride, (max(radius, min_radius), 32, widen(width * 2**depth, 32, 32, 64)))
        levels.append(level)
        channels = level.out_channels
    return levels


class HierarchyEncoder(Encoder):
    """Four set abstraction levels, each brought straight back to the input points and joined to their coordinates."""

    def __init__(self, width: float, min_radius: float) -> None:
        super().__init__()
        channels, *deeper = widen(width, 64, 128, 256, 512)
        self.out_channels = 4 * channels + 3
        self.levels = abstraction_levels(width, (1, 2, 2, 2), (0.05, 0.1, 0.2, 0.3), min_radius)
        self.restore = nn.ModuleList([nn.Identity(), *(nn.Linear(size, channels) for size in deeper)])

    def _add_inputs(self, count: int, zero: bool) -> None:
        cast(SetAbstraction, self.levels[0]).add_inputs(count, zero)

    def encode(self, pos: Tensor, batch: Tensor, x: Tensor, edge_index: Graph | None) -> Tensor:
        level = points = Level(x, pos, batch)
        features = [pos]
        for depth, (abstract, restore) in enumerate(zip(self.levels, self.restore, strict=True)):
            level = abstract(level, None if depth else edge_index)
            # Interpolation weights sum to 1, so the linear layer can run first, on the fewer rows.
            features.append(level._replace(x=restore(level.x)).at(points).relu() if depth else level.x)
        return torch.cat(features[::-1], 1)


class Regressor(Backbone):
    """What PU-Net and its baselines share: a head that gives absolute coordinates, and the loss.

    With `objective="emd"` that is 100 x the squared error of each coordinate under a one-to-one matching, plus the
    repulsion, plus 1e-5 x the weight penalty of all but the last layer. `"chamfer"` is the PU1K benchmark's loss.
    """

    repels = False

    def __init__(self, encoder: DualEncoder, expand: nn.Module, ratio: int, width: float, objective: Objective) -> None:
        super().__init__()
        if objective not in ("emd", "chamfer"):
            raise ValueError(f"objective must be emd or chamfer, got {objective!r}")
        self.encoder, self.expand, self.ratio, self.objective = encoder, expand, ratio, objective
        self.head = mlp(*widen(width, 128, 64), 3, plain_last=True)
        xavier_init(self)

    def forward(self, views: Views) -> Output:
        x = self.expand(self.encoder(views)).view(len(views.pos) * self.ratio, -1)
        return Output(self.head(x), views.batch.repeat_interleave(self.ratio))

    def loss(self, views: Views, data: Data) -> dict[str, Tensor]:
        if self.objective == "chamfer":
            return super().loss(views, data)
        pos, batch, _ = self(views)
        if not torch.equal(batch, data.target_batch):
            raise ValueError(f"the EMD needs {self.ratio} target points for each input point; use objective='chamfer'")
        terms = {"emd": ops.emd(pos, data.target, batch).mean()}
        penalized = list(self.parameters())[:-2]  # All but the last layer's weight and bias.
        loss = MATCHING_WEIGHT * terms["emd"] / 3 + PENALTY_WEIGHT * weight_penalty(penalized)
        if self.repels:
            terms["repulsion"] = repulsion(pos, batch)
        return {"loss": loss + terms.get("repulsion", 0), **terms}


class Branches(nn.ModuleList):
    """Independent networks on the same input, side by side."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


@register_backbone("punet")
class PUNet(Regressor):
    """The original PU-Net, with one independent branch for each child.

    Departures: the release permutes its first level's rows and so gives each point another point's feature, which is
    fixed here; a ball holds its 32 nearest points, not its first 32; no ball is smaller than `min_radius`; and
    the children of a point are consecutive rows.

    `identity_start` changes only the initial weights, so that each child starts near its parent. A short run otherwise
    spends all its steps learning to copy coordinates.
    """

    repels = True
    unrecorded_options: ClassVar[Mapping[str, Any]] = {"min_radius": 0.0}

    def __init__(
        self,
        wrap: Wrap,
        ratio: int,
        width: float = 1,
        objective: Objective = "emd",
        identity_start: bool = False,
        min_radius: float = MIN_RADIUS,
    ) -> None:
        encoder = wrap(lambda: HierarchyEncoder(width, min_radius))
        expand = Branches(mlp(encoder.out_channels, *widen(width, 256, 128)) for _ in range(ratio))
        super().__init__(encoder, expand, ratio, width, objective)
        for branch in expand:
            if identity_start:
                carry_coordinates(encoder.local.out_channels - 3, branch, self.head)
            encoder.feeds(linear_layers(branch)[0])
