"""Exact nearest-neighbour and radius search with a fixed number of neighbours for each point."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg.ops import _boxes, _nearest
from relpu_pyg.ops._host import as_array, cloud_bounds
from relpu_pyg.ops._select import select as select_on_host
from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.backends import uses, uses_triton
from relpu_pyg.ops.steps import is_traced, non_differentiable

#: Up to this many clouds, such as a tile's Average Segments, are searched in turn, and need no kernel of their own.
FEW_CLOUDS = 8
#: More candidates than this for each query do not fit in a GPU's registers.
TRITON_NEIGHBORS = 64
#: Measuring and selecting one pair takes about as long as this many steps of the tree's insertion.
PAIR_STEPS = 16


class Neighbors(NamedTuple):
    """Rows `index [M, k]` of the searched points, nearest first, and their squared distances (no gradient)."""

    index: Tensor  # type: ignore[assignment]
    sq_distance: Tensor


@non_differentiable
def knn(
    x: Tensor, k: int, batch: Tensor | None = None, query: Tensor | None = None, query_batch: Tensor | None = None
) -> Neighbors:
    """The `k` nearest rows of `x [N, D]` to each row of `query [M, D]`, within the same cloud.

    Without `query`, `x` is searched for itself, and column 0 is always the point's own row, even among duplicates:
    `index[:, 1:]` is the graph without self-loops. A cloud of fewer than `k` points repeats its farthest neighbour.
    Distances that agree to float32's precision may come in either order.
    3-D search uses a tree. Any other width compares all pairs within a cloud, so keep those clouds to patch size.
    """
    if is_traced():
        return Neighbors(*_knn_operator(x.detach(), k, batch, None if query is None else query.detach(), query_batch))
    return _search(x, k, batch, query, query_batch)


@torch.library.custom_op("relpu_pyg::knn", mutates_args=())
def _knn_operator(
    x: Tensor, k: int, batch: Tensor | None, query: Tensor | None, query_batch: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The search as one node of a traced graph."""
    index, sq_distance = _search(x, k, batch, query, query_batch)
    return index, sq_distance


@_knn_operator.register_fake
def _knn_shapes(
    x: Tensor, k: int, batch: Tensor | None, query: Tensor | None, query_batch: Tensor | None
) -> tuple[Tensor, Tensor]:
    query = x if query is None else query
    dtype = torch.promote_types(torch.promote_types(x.dtype, query.dtype), torch.float32)
    return x.new_empty(query.shape[0], k, dtype=torch.long), x.new_empty(query.shape[0], k, dtype=dtype)


def _search(x: Tensor, k: int, batch: Tensor | None, query: Tensor | None, query_batch: Tensor | None) -> Neighbors:
    """Check the arguments of `knn`, and choose its back end."""
    own = query is None
    if (on_device := _device_search(x, k)) and _are_well_shaped(x, batch, query, query_batch):
        query, query_batch = (x, batch) if query is None else (query, query_batch)
        dtype = torch.promote_types(torch.promote_types(x.dtype, query.dtype), torch.float32)
        return Neighbors(*on_device(x.to(dtype), k, batch, query.to(dtype), query_batch, own))
    ptr = query_ptr = cloud_bounds(x, batch)
    if query is not None:
        if query_batch is None and len(ptr) > 2:
            raise ValueError("query_batch is needed when batch holds several clouds")
        query_ptr = cloud_bounds(query, query_batch, len(ptr) - 1)
        if query.shape[1] != x.shape[1]:
            raise ValueError(f"the query has {query.shape[1]} columns and the points have {x.shape[1]}")
        if len(query_ptr) > len(ptr) or ((np.diff(ptr) == 0) & (np.diff(query_ptr) > 0)).any():
            raise ValueError("a query's cloud has no points to search")
        x = x.to(torch.promote_types(x.dtype, query.dtype))
    if k < 1:
        raise ValueError(f"k must be at least 1, got {k}")
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    query = x if query is None else query.to(x.dtype)
    if uses("torch_cluster") and len(query):
        from relpu_pyg.ops import _cluster

        return Neighbors(*_cluster.knn(x, k, ptr, query, query_ptr, own))
    if x.shape[1] != 3:
        return _knn(x, k, ptr, query, query_ptr, own, select_on_host if x.is_cpu else _select)
    if not own and _are_few_large_patches(len(x), len(query), k):
        index, sq_distance = _knn(x.double(), k, ptr, query.double(), query_ptr, own)
        return Neighbors(index, sq_distance.to(x.dtype))
    return _knn_tree(x, k, ptr, query, query_ptr, own)


def _are_few_large_patches(points: int, queries: int, k: int) -> bool:
    """Whether all pairs are quicker than the tree, which spends k steps on each point that it takes for a patch."""
    return PAIR_STEPS * queries * points < k * min(points, queries * k)


def _device_search(x: Tensor, k: int) -> Callable[..., tuple[Tensor, Tensor]] | None:
    """The search that stays on the accelerator, if there is one."""
    if uses("torch_cluster") or k < 1:
        return None
    if uses_triton(x) and k <= TRITON_NEIGHBORS:
        from relpu_pyg.ops._triton import neighbors

        return neighbors.knn
    return _boxes.knn if not x.is_cpu and x.shape[1:] == (3,) else None


def _are_well_shaped(x: Tensor, batch: Tensor | None, query: Tensor | None, query_batch: Tensor | None) -> bool:
    """To check the values too, every search would have to wait for the device."""
    query, query_batch = (x, batch) if query is None else (query, query_batch)
    if not all(points.dim() == 2 and points.numel() and points.is_floating_point() for points in (x, query)):
        return False
    if batch is None or query_batch is None:
        return batch is query_batch and x.shape[1] == query.shape[1]
    return (batch.shape, query_batch.shape, x.shape[1]) == (x.shape[:1], query.shape[:1], query.shape[1])


def radius(
    x: Tensor,
    r: float,
    k: int,
    batch: Tensor | None = None,
    query: Tensor | None = None,
    query_batch: Tensor | None = None,
) -> Neighbors:
    """Up to `k` nearest rows within distance `r`; the other arguments are those of `knn`.

    Unused columns repeat the nearest row, which leaves a maximum over neighbours unchanged, and have an infinite
    `sq_distance`, which marks them.
    """
    index, sq_distance = knn(x, k, batch, query, query_batch)
    unused = sq_distance > r * r
    unused = unused | repeated_columns(index)
    return Neighbors(torch.where(unused, index[:, :1], index), sq_distance.masked_fill(unused, torch.inf))


def repeated_columns(index: Tensor) -> Tensor:
    """Which neighbours `[M, k]` only repeat the one before, as they do in a cloud of fewer than k points."""
    before = torch.cat([torch.full_like(index[:, :1], -1), index[:, :-1]], 1)
    return index == before


def gather(x: Tensor, index: Tensor) -> Tensor:
    """`x[index]`, with a faster backward pass."""
    return x.index_select(0, index.flatten()).unflatten(0, index.shape)


def to_edge_index(index: Tensor) -> Tensor:
    """PyG's `edge_index [2, M * k]` for neighbours `index [M, k]`: messages flow from each neighbour to its query."""
    target = torch.arange(index.shape[0], device=index.device)[:, None].expand_as(index)
    return torch.stack([index, target]).flatten(1)


def _select(distance: Tensor, k: int) -> tuple[Tensor, Tensor]:
    return distance.topk(k, largest=False)


def _knn(
    x: Tensor,
    k: int,
    ptr: np.ndarray,
    query: Tensor,
    query_ptr: np.ndarray,
    own: bool,
    select: Callable[[Tensor, int], tuple[Tensor, Tensor]] = _select,
) -> Neighbors:
    """The reference: all pairs, a block at a time. Runs of clouds of equal size share one matrix product."""
    index, sq_distance = x.new_empty(len(query), k, dtype=torch.long), x.new_empty(len(query), k)
    block = 1 << (19 if x.is_cpu else 26)  # Pairs at once: 2 MB, which stays in a CPU's cache, or 256 MB.
    sizes = np.stack([np.diff(ptr), np.diff(query_ptr)], 1).tolist()
    first = 0
    while first < len(sizes):
        n, m = sizes[first]  # The points and the queries in each cloud of this run.
        last = first + 1
        while last < len(sizes) and sizes[last] == sizes[first] and (last - first) * n * m < block:
            last += 1
        rows = slice(query_ptr[first], query_ptr[last])
        step = max(1, block // max(n, 1))
        for low in range(0, m, step):
            points = x[ptr[first] : ptr[last]].unflatten(0, (-1, n))
            distance = _all_pairs(query[rows].unflatten(0, (-1, m))[:, low : low + step], points)
            if own:
                distance.diagonal(low, 1, 2).fill_(-torch.inf)
            value, found = select(distance, min(k, n))
            columns = torch.arange(k, device=x.device).clamp(max=n - 1)
            starts = torch.as_tensor(ptr[first:last], device=x.device)[:, None, None]
            index[rows].view(-1, m, k)[:, low : low + step] = found[..., columns] + starts
            sq_distance[rows].view(-1, m, k)[:, low : low + step] = value[..., columns].clamp(min=0)
        first = last
    return Neighbors(index, sq_distance)


def _all_pairs(a: Tensor, b: Tensor) -> Tensor:
    """Squared distances [B, M, N]. Coordinates are subtracted, for precision; features use a matrix product."""
    if a.shape[-1] <= 3:
        return reduce(Tensor.add_, ((a[:, :, None, d] - b[:, None, :, d]).square_() for d in range(a.shape[-1])))
    center = b.mean(1, keepdim=True)
    a, b = a - center, b - center
    with torch.autocast(a.device.type, enabled=False):
        return torch.baddbmm(b.square().sum(-1)[:, None], a, b.mT, alpha=-2).add_(a.square().sum(-1, keepdim=True))


def _knn_tree(x: Tensor, k: int, ptr: np.ndarray, query: Tensor, query_ptr: np.ndarray, own: bool) -> Neighbors:
    points = as_array(x.double())
    queries = points if own else as_array(query.double())
    index, out = np.empty((len(query), k), np.int64), np.empty((len(query), k))
    clouds = len(ptr) - 1
    if clouds == 1 and len(query):
        index, out = _nearest.SearchTree(points).nearest(k, None if own else queries)
    elif clouds > FEW_CLOUDS:
        grain = 1 + _nearest.QUERIES_PER_THREAD * clouds // (len(query) + 1)
        in_threads(_nearest.search_clouds, clouds, grain, points, ptr, queries, query_ptr, own, index, out)
    else:
        for cloud in np.flatnonzero(np.diff(query_ptr)):
            rows, tree = slice(*query_ptr[cloud : cloud + 2]), _nearest.SearchTree(points[ptr[cloud] : ptr[cloud + 1]])
            found, out[rows] = tree.nearest(k, None if own else queries[rows])
            np.add(found, ptr[cloud], out=index[rows])
    return Neighbors(torch.from_numpy(index).to(x.device), torch.from_numpy(out).to(x))
