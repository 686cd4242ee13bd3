"""What `surfnet` knows of the surface around each input point."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.models.surfnet.frames import dot, to_frame

#: A cell's logarithmic area, and three numbers each for its mean, its scales and its shears.
CELL_CHANNELS = 10
#: Means and shears are small, so the head's outputs are scaled down to them.
SHAPE_SCALE = 0.3
#: The standard deviation of a cell, in spacings, has this floor. It starts at their sum, about that of a unit square.
MIN_DEVIATION, START_DEVIATION = 0.05, 0.2
#: At this, a deviation is 11 spacings: wider than any gap that training shows.
MAX_LOG_DEVIATION = 4


class Surfels(NamedTuple):
    """Rows are points; lengths are in units of `spacing`.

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

    @staticmethod
    def of(pos: Tensor, features: Mapping[str, Tensor]) -> "Surfels":
        return Surfels(pos, **{**features, "spacing": features["spacing"].to(pos)})

    def at(self, rows: Tensor) -> "Surfels":
        return Surfels(*(values[rows] for values in self))

    def cell_area(self) -> Tensor:
        """The area of each cell, in the units of `pos`."""
        return self.cell[:, 0].double().exp() * self.spacing.double().square()

    def cell_shape(self) -> Tensor:
        """`[3, 3, N]`: each cell's mean, and the diagonal and the (yx, zx, zy) shears of its covariance's factor."""
        mean, log_deviation, shear = self.cell.T[1:].split(3)
        deviation = MIN_DEVIATION + START_DEVIATION * log_deviation.clamp(max=MAX_LOG_DEVIATION).exp()
        return torch.stack([SHAPE_SCALE * mean, deviation, SHAPE_SCALE * shear])

    def confine(self, pos: Tensor, nearest: Tensor) -> Tensor:
        """The points, each moved into the slabs of its `nearest` surfel. A plane thus stays flat, and a wire thin."""
        tables = self.pos.T, self.spacing, self.slabs.permute(2, 1, 0)
        return _confined(pos.T[..., None], *(ops.Taken(table, nearest[:, None]) for table in tables))[..., 0].T


@ops.fused
def _confined(pos: Tensor, center: Tensor, spacing: Tensor, slabs: Tensor) -> Tensor:
    slabs = slabs.to(pos.dtype) / spacing  # [3, 2, M, 1]
    sq_length = dot(slabs, slabs).clamp(min=1e-37)  # A slab of zeros holds everything.
    level = dot(slabs, (pos - center)[:, None])  # From -1 to 1 inside a slab.
    return pos - (slabs * ((level - level.clamp(-1, 1)) / sq_length)).sum(1)


@ops.non_differentiable
def enclosing_slabs(axes: Tensor, *offsets: Tensor) -> Tensor:
    """`Surfels.slabs` along `axes [2, 3, N]`, around the neighbours at all the `offsets [3, N, k]`."""
    return _slabs(axes[..., None], *offsets)[..., 0].permute(2, 0, 1)


@ops.fused
def _slabs(axes: Tensor, *offsets: Tensor) -> Tensor:
    reaches = torch.stack([to_frame(axes, offset).abs().amax(-1, keepdim=True) for offset in offsets])
    half_thickness = reaches.amax(0).clamp(min=1e-12)  # That of an exact plane is 0.
    return axes / half_thickness[:, None]
