"""Aggregation over graphs in which every node has the same number of neighbours."""

from typing import Any, Literal

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch_geometric.nn import Aggregation

from relpu_pyg.ops.backends import uses


class FixedDegreeAggregation(Aggregation):
    """Reduce by reshaping, with no scatter. The edges must come from `ops.to_edge_index`."""

    def __init__(self, reduce: Literal["max", "mean", "sum"]) -> None:
        super().__init__()
        self.reduce_name = reduce

    def forward(self, x: Tensor, index: Any = None, ptr: Any = None, dim_size: int = 0, dim: int = -2) -> Tensor:
        if uses("torch_scatter"):
            from torch_scatter import segment_csr

            ptr = torch.arange(0, len(x) + 1, len(x) // dim_size, device=x.device)
            return segment_csr(x, ptr, reduce=self.reduce_name)
        x = x.unflatten(0, (dim_size, -1))
        if self.reduce_name != "max":
            return getattr(x, self.reduce_name)(1)
        if not x.requires_grad:
            return x.amax(1)
        if not x.is_cpu or x.dtype != torch.float32 or torch.compiler.is_compiling():
            return x.max(1).values
        index = torch.empty(len(x), 1, x.shape[2], dtype=torch.long)
        _argmax(x.detach().contiguous().numpy(), index.numpy())
        return x.gather(1, index).squeeze(1)


@njit(cache=True, nogil=True)
def _argmax(x: np.ndarray, out: np.ndarray) -> None:
    """`x.argmax(1)`, vectorised over the channels, which torch's is not. A NaN wins, as it does there."""
    channels = x.shape[2]
    best, where = np.empty(channels, np.float32), np.empty(channels, np.int32)
    for node in range(len(x)):
        for c in range(channels):
            best[c], where[c] = x[node, 0, c], 0
        for j in range(1, x.shape[1]):
            for c in range(channels):
                value = x[node, j, c]
                wins = (value > best[c]) | (value != value)
                best[c], where[c] = value if wins else best[c], np.int32(j) if wins else where[c]
        for c in range(channels):
            out[node, 0, c] = where[c]
