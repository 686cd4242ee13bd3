"""Learned, robust fitting of a quadric height field around each point.

Lengths are in spacings. The numbers here set the range and the starting value of what the network predicts, so trained
weights depend on every one of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.models.surfnet.conv import SurfaceConv
from relpu_pyg.models.surfnet.frames import dot, offset_code, squash, to_frame
from relpu_pyg.models.surfnet.neighborhoods import Neighborhood
from relpu_pyg.nn.dense import LayerNorm, Linear
from relpu_pyg.ops.blocks import join_blocks, row_blocks

#: The features of `_agreement_code`.
CODE_CHANNELS = 16
#: A residual is shown at two gains, which saturate at half a spacing and at a twelfth: another sheet, and slight noise.
COARSE_GAIN, FINE_GAIN = 2, 12
#: The head predicts a tilt of the frame, a prior quadric, its stiffness for each degree, and the weights' falloff.
HEAD_OUTPUTS = (2, 6, 3, 1)
#: Tilts and prior coefficients are small, so the head's outputs are scaled down to them.
TILT_SCALE, PRIOR_SCALE = 0.5, 0.2
#: The frame follows the last fit's slope up to this, so that one wild fit cannot turn it over.
MAX_SLOPE = 2
#: A neighbour's weight starts as (1 + distance²) to minus this power.
START_FALLOFF = 3
#: The logarithm of the prior's weight starts at 1% of the data's, and can move from negligible to overruling them.
START_LOG_RIDGE, LOG_RIDGE_RANGE = -4.5, 8
#: Below this, the normal equations of collinear neighbours would be singular in float32.
MIN_LOG_RIDGE = -10
#: The degree of the terms 1, x, y, x², xy and y².
TERM_DEGREES = [0, 1, 1, 2, 2, 2]


class Fit(NamedTuple):
    """Each point's `frame [3, 3, N]`, and its `quadric [6, N]` there."""

    frame: Tensor
    quadric: Tensor

    def at(self, rows: slice | Tensor) -> "Fit":
        return Fit(self.frame[..., rows], self.quadric[:, rows])

    @staticmethod
    def join(parts: list["Fit"]) -> "Fit":
        frames, quadrics = zip(*parts, strict=True)
        return Fit(join_blocks(frames, 2), join_blocks(quadrics, 1))


def height(quadric: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The quadric's height, for coefficients of 1, x, y, x², xy and y²."""
    c, cx, cy, cxx, cxy, cyy = quadric
    return c + x * (cx + cxx * x + cxy * y) + y * (cy + cyy * y)


class QuadricFit(nn.Module):
    """One round of reweighted least squares, with the weights, the normal and the prior all predicted.

    Messages carry how well each pair of points agrees with the other's last fit. That finds creases, the two sides of
    a thin sheet, and the level of noise.
    """

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.conv = SurfaceConv(channels, hidden, CODE_CHANNELS)
        self.norm = LayerNorm(channels)
        self.head = Linear(channels, sum(HEAD_OUTPUTS))
        nn.init.zeros_(self.head.weight)  # It starts as ordinary moving least squares.
        nn.init.zeros_(self.head.bias)

    def forward(self, blocks: Sequence[Tensor], graph: Neighborhood, fit: Fit) -> tuple[Sequence[Tensor], Fit]:
        """The next features `[N, C]`, which stay cut into their `row_blocks`, and the next fit."""
        sources = self.conv.sources(*blocks)
        planes = torch.cat([fit.frame[2], fit.quadric[:1]])  # [4, N]: a normal, and a height along it.
        parts = [
            self._refit(x, graph.at(rows), fit.at(rows), sources, planes)
            for x, rows in zip(blocks, row_blocks(sources), strict=True)
        ]
        return [features for features, _ in parts], Fit.join([refit for _, refit in parts])

    def _refit(self, x: Tensor, graph: Neighborhood, fit: Fit, sources: Tensor, planes: Tensor) -> tuple[Tensor, Fit]:
        """One block of points. `sources` and `planes` are those of all points."""
        last = fit.frame[..., None], fit.quadric[..., None]
        code = _agreement_code(graph.offset, *last, ops.Taken(planes, graph.index))
        x, score = self.conv(x, sources, graph.index, code, graph.weight)
        predicted = self.head(self.norm(x)).T[..., None].split(HEAD_OUTPUTS)
        frame, local, weight, ridge, prior = _least_squares_problem(graph.offset, *last, score, *predicted)
        return x, Fit(frame[..., 0], ops.fit_quadrics(local, weight, ridge[..., 0], prior[..., 0]))


@ops.fused
def _least_squares_problem(
    offset: Tensor,
    frame: Tensor,
    quadric: Tensor,
    score: Tensor,
    tilt: Tensor,
    prior: Tensor,
    stiffness: Tensor,
    falloff: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The next frame, and the arguments of `ops.fit_quadrics` in it."""
    last_slope = squash(quadric[1:3] / MAX_SLOPE, MAX_SLOPE)
    frame = _tilted(frame, TILT_SCALE * tilt - last_slope)
    local = to_frame(frame, offset)

    # The factors of 2 and 1 / 3 set how fast these outputs learn beside the others.
    power = START_FALLOFF + 2 * falloff[0]
    weight = (2 * score - power * (1 + dot(local, local)).log()).softmax(-1)
    log_ridge = START_LOG_RIDGE + squash(stiffness / 3, LOG_RIDGE_RANGE)
    ridge = log_ridge.clamp(min=MIN_LOG_RIDGE).exp()
    return frame, local, weight, torch.stack([ridge[degree] for degree in TERM_DEGREES]), PRIOR_SCALE * prior


@ops.fused
def _agreement_code(offset: Tensor, frame: Tensor, quadric: Tensor, other_plane: Tensor) -> Tensor:
    """`[16, N, k]`: where each neighbour is, which way it faces, and how far each end lies from the other's fit.

    The factors of 2 bring the features to about unit size.
    """
    x, y, z = local = to_frame(frame, offset)
    residual = z - height(quadric, x, y)
    fine = squash(FINE_GAIN * residual)

    other_normal, other_height = other_plane[:3], other_plane[3]
    normal = to_frame(frame, other_normal)
    side = normal[2]  # Normals have no sign. Times this, the neighbour's quantities are as if it faced our way.
    own_residual = (dot(other_normal, offset) + other_height) * side

    agreement = [
        squash(COARSE_GAIN * residual, 2),
        fine,
        2 * fine.abs(),
        side,
        side * side,
        squash(COARSE_GAIN * own_residual, 2),
    ]
    return torch.cat([*offset_code(local), normal[:2] * (2 * side), torch.stack(agreement)])


def _tilted(frame: Tensor, slope: Tensor) -> Tensor:
    """The frame after the least rotation that takes its normal to (slope, 1)."""
    cosine = (1 + dot(slope, slope)).rsqrt()
    normal = cosine * (slope[0] * frame[0] + slope[1] * frame[1] + frame[2])
    tangents = frame[:2] - (slope * (cosine / (1 + cosine)))[:, None] * (normal + frame[2])
    return torch.cat([tangents, normal[None]])
