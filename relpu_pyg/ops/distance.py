"""Differentiable functions of nearest neighbours."""

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from relpu_pyg.ops.neighbors import gather, knn, repeated_columns


def interpolate(
    x: Tensor, pos: Tensor, query: Tensor, batch: Tensor | None = None, query_batch: Tensor | None = None, k: int = 3
) -> Tensor:
    """Features `x [N, C]` at `pos [N, 3]`, carried to `query [M, 3]` with inverse squared distance weights.

    As in PyG's `knn_interpolate`, the weights carry no gradient.
    """
    index, sq_distance = knn(pos, k, batch, query, query_batch)
    sq_distance = sq_distance.clamp(min=torch.finfo(sq_distance.dtype).tiny)
    weight = (sq_distance[:, :1] / sq_distance).masked_fill(repeated_columns(index), 0)
    weight = (weight / weight.sum(1, keepdim=True)).to(x.dtype)
    return (gather(x, index) * weight[..., None]).sum(1)


def chamfer(a: Tensor, b: Tensor, batch_a: Tensor | None = None, batch_b: Tensor | None = None) -> Tensor:
    """For each cloud, the mean **squared** distance from `a` to its nearest point of `b`, plus the same from `b`."""

    def one_way(source: Tensor, target: Tensor, batch: Tensor | None, target_batch: Tensor | None) -> Tensor:
        nearest = knn(target, 1, target_batch, source, batch).index[:, 0]
        error = (source - gather(target, nearest)).square().sum(1)
        return error.mean(0, keepdim=True) if batch is None else scatter(error, batch, reduce="mean")

    return one_way(a, b, batch_a, batch_b) + one_way(b, a, batch_b, batch_a)
