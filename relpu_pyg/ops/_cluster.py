"""torch-cluster's searches, made to keep the promises of `knn` and `fps`."""

import numpy as np
import torch
import torch_cluster
from torch import Tensor


def knn(x: Tensor, k: int, ptr: np.ndarray, query: Tensor, query_ptr: np.ndarray, own: bool) -> tuple[Tensor, Tensor]:
    owner, found = torch_cluster.knn(x, query, k, _batch(x, ptr), _batch(x, query_ptr), batch_size=len(ptr) - 1)
    count = owner.bincount(minlength=len(query))[:, None]
    index = found[count.cumsum(0) - count + torch.arange(k, device=x.device).minimum(count - 1)]
    if own:
        itself = torch.arange(len(x), device=x.device)[:, None]
        index = torch.cat([itself, torch.where(index == itself, index[:, :1], index)[:, 1:]], 1)
    return index, (x[index] - query[:, None]).square_().sum(2)


def fps(pos: Tensor, ptr: np.ndarray, counts: np.ndarray) -> Tensor:
    """torch-cluster takes a ratio, and rounds the count up."""
    ratio = pos.new_tensor((counts - 0.5) / np.diff(ptr))
    return torch_cluster.fps(pos, _batch(pos, ptr), ratio, random_start=False, batch_size=len(counts))


def _batch(like: Tensor, ptr: np.ndarray) -> Tensor:
    return torch.repeat_interleave(torch.as_tensor(np.diff(ptr), device=like.device))
