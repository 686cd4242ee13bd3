"""What passes between inference and a backbone: a tile's description, and the order to fill it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True)
class Cells:
    """What a backbone makes of the surface that is nearest to each of N distinct points.

    Attributes:
        area: `[N]`, in the cloud's units. Only the ratios between cells matter to the default `fill_tile`.
        around: `[N]`, the mean area of the cells around each.
        normal: `[N, 3]`, of either sign. Without it, inference fits planes.
        features: Tensors of N rows each, which come back as `Tile.features`.
        noise: `[N]`, that of the surface about each point, as a share of what the backbone copes with. From about 1,
            a backbone that `projects` is shown thinner samples first.
    """

    area: Tensor
    around: Tensor
    normal: Tensor | None = None
    features: Mapping[str, Tensor] = field(default_factory=dict)
    noise: Tensor | None = None


@dataclass(frozen=True)
class Tile:
    """A part of a cloud to fill with new points. Its `own` points come first, and then its halo, which is only read.

    Attributes:
        pos: `[N, 3]`, distinct, in the cloud's units.
        row: `[N]`, each point's row in the whole cloud. Random numbers keyed on it are the same in every tile.
        features: Those of the points' `Cells`.
        count: `[N]`, the new points that each cell is to get.
        area_each: `[N]`, the area for each of those.
        own: The number of the tile's own points.
        ratio: That of the whole cloud.
        seed: The same seed must give the same points.
        keep_input: Whether the output will hold the input too, so that new points should keep clear of it.
    """

    pos: Tensor
    row: Tensor
    features: Mapping[str, Tensor]
    count: Tensor
    area_each: Tensor
    own: int
    ratio: float
    seed: int = 0
    keep_input: bool = False

    @property
    def own_count(self) -> int:
        """The number of new points that the tile is to give."""
        return int(self.count[: self.own].sum())
