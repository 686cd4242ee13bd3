"""Any number of points from a network of a fixed ratio: passes over the cloud, merged by farthest point sampling."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.models.tiles import Tile
from relpu_pyg.transforms import cover_patches

#: A larger cloud is halved into shapes of between half this and this many points, each with its own segments. The
#: published networks train on shapes of 2,048.
SHAPE_POINTS = 3072
#: The most patches that run at once, which bounds the memory.
SHAPE_PATCHES = 48


class Network(Protocol):
    """A `ReLPU`, as far as its backbone needs it."""

    ratio: int
    __call__: Callable[..., Any]


@torch.no_grad()
def fill_by_passes(network: Network, patch_size: int | None, tile: Tile) -> Tensor:
    """The tile's new points, from as many passes as they take. With a `patch_size`, this is the standard pipeline."""
    if network.ratio < 2:
        raise ValueError("a network of ratio 1 cannot upsample")
    center = tile.pos.double().mean(0)
    scale = (tile.pos - center).abs().max()
    start = ((tile.pos - center) / scale).to(tile.pos.dtype)
    wanted = tile.own_count

    pool = _one_pass(network, patch_size, start, tile.seed)
    ratio = network.ratio
    while tile.own * ratio < wanted:
        points = pool[ops.fps(pool, ratio * len(start))]
        pool = _one_pass(network, patch_size, points, tile.seed)
        ratio *= network.ratio

    if tile.own < len(start):
        pool = _without_halo(pool, start[: tile.own], start[tile.own :], wanted)
    chosen = pool[ops.fps(pool, wanted)]
    return (chosen.double() * scale + center).to(tile.pos.dtype)


def _one_pass(network: Network, patch_size: int | None, pos: Tensor, seed: int) -> Tensor:
    if patch_size is None:
        return network(pos, None, seed).pos
    shapes = _shapes(pos, cover_patches(pos, patch_size))
    return torch.cat([network(shape, None, seed, patches).pos for shape, patches in shapes])


def _without_halo(pool: Tensor, own: Tensor, halo: Tensor, least: int) -> Tensor:
    """The points of `pool` that are nearer to `own` than to `halo`, and the next best if those are under `least`."""
    to_own = ops.knn(own, 1, query=pool).sq_distance[:, 0]
    to_halo = ops.knn(halo, 1, query=pool).sq_distance[:, 0]
    inside = int((to_own <= to_halo).sum())
    return pool[(to_own - to_halo).argsort()[: max(least, inside)]]


def _shapes(pos: Tensor, patches: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Compact groups of patches: each group's points, and its patches as rows of those. Patches are never cut."""
    if len(patches) <= SHAPE_PATCHES:
        rows, local = patches.unique(return_inverse=True)
        if len(rows) <= SHAPE_POINTS or len(patches) == 1:
            yield pos[rows], local
            return
    seeds = pos[patches[:, 0]]
    longest_axis = (seeds.amax(0) - seeds.amin(0)).argmax()
    for half in seeds[:, longest_axis].argsort(stable=True).chunk(2):
        yield from _shapes(pos, patches[half])
