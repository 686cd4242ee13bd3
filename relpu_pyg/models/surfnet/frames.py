"""Local frames, in which a neighbourhood looks the same at any position, rotation and scale.

Geometry here is channel-first (offsets `[3, N, k]`, frames `[3, 3, N]`), so that each component is one long vector.
Functions on it are `ops.fused`. There a value for each point has a last axis of 1, in place of its neighbours.
"""

import torch
from torch import Tensor

from relpu_pyg import ops

#: The weight of the sparser graph's offsets in a frame: enough to settle an axis that the local ones leave open.
WIDE_SHARE = 0.1


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0)


def to_frame(frame: Tensor, vector: Tensor) -> Tensor:
    return _combined(frame.unbind(1), vector)


def from_frame(frame: Tensor, vector: Tensor) -> Tensor:
    return _combined(frame.unbind(0), vector)


def _combined(columns: tuple[Tensor, ...], vector: Tensor) -> Tensor:
    """A matrix product, a column at a time. To store all nine products and then sum them takes twice as long."""
    (first, second, third), (x, y, z) = columns, vector
    return (first * x).addcmul_(second, y).addcmul_(third, z)


def squash(x: Tensor, limit: float = 1) -> Tensor:
    """Linear near zero and bounded by `limit`, so that one feature can resolve small values and survive large ones."""
    return x * limit / (1 + x.abs())


def offset_code(local: Tensor) -> list[Tensor]:
    """Eight bounded features of offsets `[3, ...]` in spacings, as rows to concatenate. Each is of about unit size."""
    sq_length = dot(local, local)
    near = local * (1 + sq_length / 9).rsqrt()  # Unchanged nearby, and never longer than 3 spacings.
    x, y, z = near
    closeness = 2 / (1 + 4 * sq_length)  # Halves at half a spacing, so it marks the point itself and its doubles.
    return [near, torch.stack([x * x / 2, x * y, y * y / 2, z.abs(), closeness])]


@ops.non_differentiable
def principal_frames(local: Tensor, wide: Tensor | None = None) -> Tensor:
    """Frames `[3, 3, N]` whose rows are the principal axes of the offsets `local`, the normal last.

    Offsets `wide` from a sparser graph settle the axes where the local ones lie along a line. Each axis points away
    from the neighbours' centroid, so a frame may be left-handed, and mirrored clouds give mirrored results.
    """
    centroid, covariance = _moments(local, wide)
    axes = ops.principal_axes(covariance[..., 0].permute(2, 0, 1)).permute(1, 2, 0)
    return _facing_away(axes[..., None], centroid)[..., 0].contiguous()


@ops.fused
def _moments(local: Tensor, wide: Tensor | None) -> tuple[Tensor, Tensor]:
    centroid, covariance = _weighted_moments(local)
    if wide is None:
        return centroid, covariance
    wide_centroid, wide_covariance = _weighted_moments(wide)
    return centroid + WIDE_SHARE * wide_centroid, covariance + WIDE_SHARE * wide_covariance


def _weighted_moments(offset: Tensor) -> tuple[Tensor, Tensor]:
    """The centroid `[3, N, 1]` and covariance `[3, 3, N, 1]` of the offsets, in which far ones count less."""
    weight = 1 / (1 + dot(offset, offset))
    weight = weight / weight.sum(-1, keepdim=True)
    centroid = (offset * weight).sum(-1, keepdim=True)
    centred = offset - centroid
    return centroid, ((centred * weight)[:, None] * centred).sum(-1, keepdim=True)


@ops.fused
def _facing_away(frame: Tensor, centroid: Tensor) -> Tensor:
    first, second, normal = to_frame(frame, centroid)
    # On an exact plane the normals must still point either way at random, as they do on any other flat surface.
    normal = torch.where(normal == 0, first * second, normal)
    towards_centroid = torch.stack([first, second, normal])[:, None] > 0
    return torch.where(towards_centroid, -frame, frame)
