"""Learned, robust fitting of a quadric height field around each point."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from relpu_pyg.nn.surface_conv import SurfaceConv
from relpu_pyg.nn.surface_frames import Neighborhood, blocks, dot, join, squash, take, to_frame


class Fit(NamedTuple):
    """Each point's `frame [3, 3, N]`, its `quadric [6, N]` there, and its neighbours' `local [3, N, k]` offsets."""

    frame: Tensor
    quadric: Tensor
    local: Tensor


def height(quadric: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The quadric's height, for coefficients of 1, x, y, x², xy and y²."""
    c, cx, cy, cxx, cxy, cyy = quadric
    return c + x * (cx + cxx * x + cxy * y) + y * (cy + cyy * y)


def offset_code(local: Tensor) -> list[Tensor]:
    """Eight bounded features of offsets, as rows to concatenate."""
    sq_length = dot(local, local)
    near = local * (1 + sq_length / 9).rsqrt()
    x, y, z = near
    return [near, torch.stack([x * x / 2, x * y, y * y / 2, z.abs(), 2 / (1 + 4 * sq_length)])]


class QuadricFit(nn.Module):
    """One round of reweighted least squares, with the weights, the normal and the prior all predicted.

    Messages carry how well each pair of points agrees with the other's last fit. That finds creases, the two sides of
    a thin sheet, and the level of noise.
    """

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.conv = SurfaceConv(channels, hidden, 16)
        self.norm = nn.LayerNorm(channels)
        self.head = nn.Linear(channels, 12)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, x: Tensor, graph: Neighborhood, fit: Fit) -> tuple[Tensor, Fit]:
        frame, quadric, local = fit
        shared = self.conv.sources(x), torch.cat([frame[2], quadric[:1]])
        parts = [
            self._refit(x[rows], graph.at(rows), Fit(frame[..., rows], quadric[:, rows], local[:, rows]), *shared)
            for rows in blocks(x)
        ]
        x, frame, quadric, local = map(join, zip(*parts, strict=True), (0, 2, 1, 1))
        return x, Fit(frame, quadric, local)

    def _refit(self, x: Tensor, graph: Neighborhood, fit: Fit, u: Tensor, planes: Tensor) -> tuple[Tensor, ...]:
        """One block of points. `u` and `planes [4, N]`, a normal and a height, are those of all points."""
        frame, quadric, local = fit
        residual = local[2] - height(quadric[..., None], local[0], local[1])
        other = take(planes, graph.index)
        normal = to_frame(frame[..., None], other[:3])
        side = normal[2]
        back = dot(other[:3], graph.offset) + other[3]
        fine = squash(12 * residual)
        agreement = [2 * squash(2 * residual), fine, 2 * fine.abs(), side, side * side, 2 * squash(2 * back * side)]
        code = torch.cat([*offset_code(local), normal[:2] * (2 * side), torch.stack(agreement)])
        x, score = self.conv(x, u, graph.index, code, graph.weight)

        tilt, prior, stiffness, falloff = self.head(self.norm(x)).T.split([2, 6, 3, 1])
        frame = _tilted(frame, 0.5 * tilt - 2 * squash(quadric[1:3] / 2))
        local = to_frame(frame[..., None], graph.offset)
        logit = 2 * score - (1 + dot(local, local)).log() * (3 + 2 * falloff.T)
        ridge = (8 * squash(stiffness / 3) - 4.5).clamp(min=-10).exp()[[0, 1, 1, 2, 2, 2]]
        return x, frame, _least_squares(local, logit.softmax(1), ridge, 0.2 * prior), local


def _tilted(frame: Tensor, slope: Tensor) -> Tensor:
    """The frame after the least rotation that takes its normal to (slope, 1)."""
    c = (1 + dot(slope, slope)).rsqrt()
    normal = c * (slope[0] * frame[0] + slope[1] * frame[1] + frame[2])
    tangents = frame[:2] - (slope * (c / (1 + c)))[:, None] * (normal + frame[2])
    return torch.cat([tangents, normal[None]])


def _least_squares(local: Tensor, weight: Tensor, ridge: Tensor, prior: Tensor) -> Tensor:
    x, y, z = local
    # Far neighbours are scaled down, which keeps the normal equations well conditioned in float32.
    terms = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y, z], 1) / (1 + (x * x + y * y) / 8)[:, None]
    moments = (terms * weight[:, None]) @ terms.mT
    matrix = moments[:, :6, :6] + torch.diag_embed(ridge.T)
    return torch.linalg.solve_ex(matrix, moments[:, :6, 6] + (ridge * prior).T).result.T.contiguous()
