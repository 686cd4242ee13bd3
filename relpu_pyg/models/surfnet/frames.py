"""Local frames, in which a neighbourhood looks the same at any position, rotation and scale.

Geometry here is channel-first (offsets `[3, N, k]`, frames `[3, 3, N]`), so that each component is one long vector.
"""

import torch
from torch import Tensor

from relpu_pyg import ops

#: The weight of the sparser graph's offsets in a frame: enough to settle an axis that the local ones leave open.
WIDE_SHARE = 0.1


def take(table: Tensor, index: Tensor) -> Tensor:
    """`table[..., index]`, fast."""
    flat = table.reshape(-1, table.shape[-1])
    columns = index.reshape(1, -1).expand(flat.shape[0], -1)
    return flat.gather(1, columns).view(*table.shape[:-1], *index.shape)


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
    return torch.nn.functional.softsign(x) * limit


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
    centroid, covariance = _moments(local)
    if wide is not None:
        wide_centroid, wide_covariance = _moments(wide)
        centroid = centroid + WIDE_SHARE * wide_centroid
        covariance = covariance + WIDE_SHARE * wide_covariance
    frame = ops.principal_axes(covariance).permute(1, 2, 0)
    first, second, normal = to_frame(frame, centroid)
    # On an exact plane the normals must still point either way at random, as they do on any other flat surface.
    normal = torch.where(normal == 0, first * second, normal)
    towards_centroid = torch.stack([first, second, normal]) > 0
    return (frame * torch.where(towards_centroid, -1, 1)[:, None]).contiguous()


def _moments(offset: Tensor) -> tuple[Tensor, Tensor]:
    """The centroid `[3, N]` and covariance `[N, 3, 3]` of the offsets, in which far ones count less."""
    weight = (1 + dot(offset, offset)).reciprocal()
    weight = weight / weight.sum(1, keepdim=True)
    centroid = (offset * weight).sum(2)
    centred = (offset - centroid[..., None]).transpose(0, 1)  # [N, 3, k]
    return centroid, (centred * weight[:, None]) @ centred.mT
