"""Cutting rows into blocks whose intermediate tensors stay in the cache, which also keeps memory flat."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from relpu_pyg.ops.steps import is_traced

#: At 64 float32 channels, a block of this many rows is 1 MB: one core's second-level cache.
CPU_ROWS = 4096
#: An accelerator has no such cache to fit, and needs large calls. This only bounds its memory.
ACCELERATOR_ROWS = 1 << 17


def row_blocks(x: Tensor) -> list[slice]:
    """Runs of the rows of `x` to work on at once."""
    if is_traced():
        return [slice(None)]
    size = _block_rows(x)
    return [slice(start, start + size) for start in range(0, len(x), size)]


def split_by_edges(edges: Tensor, *others: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """Runs of nodes from `edges [M, k, ...]` and `others [M, ...]`, each run with a block's worth of edges.

    Unlike slices, these cost the backward pass nothing.
    """
    if is_traced():
        return [(edges, *others)]
    nodes = max(1, _block_rows(edges) // edges.shape[1])
    return zip(*(x.split(nodes) for x in (edges, *others)), strict=True)


def join_blocks(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    """`torch.cat`, without its copy if there is one part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def _block_rows(x: Tensor) -> int:
    return CPU_ROWS if x.is_cpu else ACCELERATOR_ROWS
