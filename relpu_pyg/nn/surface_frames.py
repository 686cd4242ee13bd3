"""Local frames, in which a neighbourhood looks the same at any position, rotation and scale.

Geometry here is channel-first (offsets `[3, N, k]`, frames `[3, 3, N]`), so that each component is one long vector.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg import ops


class Neighborhood(NamedTuple):
    """A graph: `index [N, k]`, the local `spacing [N]`, float32 `offset [3, N, k]` in units of it, and edge weights."""

    index: Tensor  # type: ignore[assignment]
    offset: Tensor
    spacing: Tensor
    weight: Tensor | None = None

    def at(self, rows: slice) -> "Neighborhood":
        weight = None if self.weight is None else self.weight[rows]
        return Neighborhood(self.index[rows], self.offset[:, rows], self.spacing[rows], weight)


def blocks(x: Tensor) -> list[slice]:
    """Runs of the rows of `x` to work on at once. On a CPU, their edges should stay in the cache."""
    size = 4096 if x.is_cpu else 262_144
    return [slice(start, start + size) for start in range(0, len(x), size)]


def join(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def take(table: Tensor, index: Tensor) -> Tensor:
    """`table[..., index]`, fast."""
    flat = table.reshape(-1, table.shape[-1])
    return flat.gather(1, index.reshape(1, -1).expand(len(flat), -1)).view(*table.shape[:-1], *index.shape)


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0)


def to_frame(frame: Tensor, vector: Tensor) -> Tensor:
    return (frame * vector).sum(1)


def from_frame(frame: Tensor, vector: Tensor) -> Tensor:
    return (frame * vector[:, None]).sum(0)


def squash(x: Tensor) -> Tensor:
    """Linear near zero and bounded by 1, so that one feature can resolve small values and survive large ones."""
    return torch.nn.functional.softsign(x)


def neighborhood(pos: Tensor, batch: Tensor, k: int, dtype: torch.dtype) -> Neighborhood:
    """Offsets are taken in the precision of `pos`, and only then cast to the network's `dtype`."""
    index, sq_distance = ops.knn(pos, k, batch)
    spacing = _spacing(index, sq_distance)
    offset = (take(pos.T, index) - pos.T[..., None]) / spacing[:, None]
    return Neighborhood(index, offset.to(dtype).contiguous(), spacing)


@ops.held
def _spacing(index: Tensor, sq_distance: Tensor) -> Tensor:
    """About the square root of the area for each point. The mean is geometric, which limits an outlier's reach."""
    own = (sq_distance.sqrt().mean(1) * 2.7 / index.shape[1] ** 0.5).clamp(min=1e-18)
    return ops.gather(own.log(), index).mean(1).exp().maximum(own / 3)


def bridged(graph: Neighborhood, index: Tensor, offset: Tensor, count: int) -> Neighborhood:
    """The graph with `count` more neighbours for each point, chosen from the candidates `index` at `offset`.

    The best are close to the point but far from the neighbours that it has: on a scan line, those of the next line.
    One that lies behind those neighbours tells little that is new, and has little weight.
    """
    slots, novelty = _bridges(graph.offset, offset, count)
    offset = torch.cat([graph.offset, offset.gather(2, slots.expand(3, -1, -1))], 2)
    weight = torch.cat([torch.ones_like(graph.offset[0]), novelty], 1) * (1 + count / graph.index.shape[1])
    return Neighborhood(torch.cat([graph.index, index.gather(1, slots)], 1), offset, graph.spacing, weight)


@ops.held
def _bridges(known: Tensor, offset: Tensor, count: int) -> tuple[Tensor, Tensor]:
    sq_length = dot(offset, offset)
    cross = torch.baddbmm(dot(known, known)[..., None], known.permute(1, 2, 0), offset.transpose(0, 1), alpha=-2)
    novelty = (cross.amin(1) + sq_length).clamp(min=1e-3) / (sq_length + 1)
    slots = (novelty / (sq_length + 1))[:, 1:].topk(count, sorted=False).indices + 1
    return slots, novelty.gather(1, slots)


@ops.held
def principal_frames(local: Tensor, wide: Tensor | None = None) -> Tensor:
    """Frames whose rows are the principal axes of the offsets `local`, the normal last.

    Offsets `wide` from a sparser graph settle the axes where the local ones lie along a line. Each axis points away
    from the neighbours' centroid, so a frame may be left-handed, and mirrored clouds give mirrored results.
    """
    covariance, centroid = local.new_zeros(()), local.new_zeros(())
    for offset, share in [(local, 1.0)] + ([] if wide is None else [(wide, 0.1)]):
        weight = (1 + dot(offset, offset)).reciprocal()
        weight = weight / weight.sum(1, keepdim=True)
        mean = (offset * weight).sum(2, keepdim=True)
        centred = (offset - mean).transpose(0, 1)
        covariance = covariance + share * (centred * weight[:, None]) @ centred.mT
        centroid = centroid + share * mean[..., 0]
    frame = ops.principal_axes(covariance).permute(1, 2, 0)
    lean = to_frame(frame, centroid)
    # On an exact plane the normals must still point either way at random, as they do on any other flat surface.
    lean[2] = torch.where(lean[2] == 0, lean[0] * lean[1], lean[2])
    return (frame * torch.where(lean > 0, -1, 1)[:, None]).contiguous()
