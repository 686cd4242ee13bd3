"""What `surfnet` knows of the surface around each input point."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.models.surfnet.frames import dot, take, to_frame
from relpu_pyg.ops.blocks import join_blocks, row_blocks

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

    def column_major(self) -> "Surfels":
        """The same values, stored as the projection reads them. Each of its calls would otherwise copy them all."""
        frame = self.frame.permute(1, 2, 0).contiguous().permute(2, 0, 1)
        return self._replace(pos=self.pos.T.contiguous().T, frame=frame, quadric=self.quadric.T.contiguous().T)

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
        slabs = (self.slabs.to(pos).permute(2, 1, 0) / self.spacing).contiguous()  # [3, 2, N]
        sq_length = dot(slabs, slabs).clamp(min=1e-37)  # A slab of zeros holds everything.

        def confined(part: Tensor, rows: Tensor) -> Tensor:
            own = take(slabs, rows)
            level = dot(own, (part.T - take(self.pos.T, rows))[:, None])  # From -1 to 1 inside a slab.
            return part - (own * ((level - level.clamp(-1, 1)) / take(sq_length, rows))).sum(1).T

        return join_blocks([confined(pos[rows], nearest[rows]) for rows in row_blocks(pos)])


@ops.non_differentiable
def enclosing_slabs(axes: Tensor, offset: Tensor) -> Tensor:
    """`Surfels.slabs` along `axes [2, 3, N]`, around the neighbours at `offset [3, N, k]`."""
    half_thickness = to_frame(axes[..., None], offset).abs().amax(2)
    half_thickness = torch.clamp(half_thickness, min=1e-12)  # That of an exact plane is 0.
    return (axes / half_thickness[:, None]).permute(2, 0, 1)
