"""The standard pipeline of the published backbones: overlapping patches, merged by farthest point sampling."""

from collections.abc import Iterator

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.models import ReLPU
from relpu_pyg.transforms import cover_patches

#: A larger cloud is halved into shapes of between half this and this many points, each with its own segments.
SHAPE_POINTS = 3072


@torch.no_grad()
def upsample_patches(model: ReLPU, pos: Tensor, count: int, seed: int = 0, own: int | None = None) -> Tensor:
    """Exactly `count` new points for the cloud `pos [N, 3]`, in its units and dtype, in as many passes as that takes.

    The model should be in evaluation mode. `seed` deals the Average Segments. Rows from `own` on are a tile's halo:
    they are read, and get no points.
    """
    if model.ratio < 2 or model.backbone.patch_size is None:
        raise ValueError("the patch pipeline needs a backbone with a patch size and a ratio of 2 or more")
    center = pos.double().mean(0)
    scale = (pos - center).abs().max()
    points = start = ((pos - center) / scale).to(pos.dtype)
    made = own = len(pos) if own is None else own
    while True:
        patches = cover_patches(points, model.backbone.patch_size)
        pool = torch.cat([model(shape, None, seed, rows).pos for shape, rows in _shapes(points, patches)])
        if (made := made * model.ratio) >= count:
            break
        points = pool[ops.fps(pool, model.ratio * len(points))]
    if own < len(pos):
        inner, outer = (ops.knn(part, 1, query=pool).sq_distance[:, 0] for part in (start[:own], start[own:]))
        pool = pool[(inner - outer).argsort()[: max(count, int((inner <= outer).sum()))]]
    return (pool[ops.fps(pool, count)].double() * scale + center).to(pos.dtype)


def _shapes(pos: Tensor, patches: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Compact groups of patches: each group's points, and its patches as rows of those. Patches are never cut."""
    if len(patches) <= 48:
        rows, local = patches.unique(return_inverse=True)
        if len(rows) <= SHAPE_POINTS or len(patches) == 1:
            yield pos[rows], local
            return
    seeds = pos[patches[:, 0]]
    for half in seeds[:, (seeds.amax(0) - seeds.amin(0)).argmax()].argsort(stable=True).chunk(2):
        yield from _shapes(pos, patches[half])
