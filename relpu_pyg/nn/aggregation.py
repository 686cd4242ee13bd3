"""Aggregation over graphs in which every node has the same number of neighbours."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch_geometric.nn import Aggregation

from relpu_pyg.ops.backends import uses
from relpu_pyg.ops.maximum import neighbor_max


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
        if len(x) == dim_size:
            return x
        x = x.unflatten(0, (dim_size, -1))
        if self.reduce_name != "max":
            return getattr(x, self.reduce_name)(1)
        if not x.requires_grad:
            return x.amax(1)
        return neighbor_max(x.flatten(0, 1), torch.arange(x.shape[:2].numel(), device=x.device).view(x.shape[:2]))
