"""Aggregation over graphs in which every node has the same number of neighbours."""

from typing import Any, Literal

from torch import Tensor
from torch_geometric.nn import Aggregation


class FixedDegreeAggregation(Aggregation):
    """Reduce by reshaping, with no scatter. The edges must come from `ops.to_edge_index`."""

    def __init__(self, reduce: Literal["max", "mean", "sum"]) -> None:
        super().__init__()
        self.reduce_name = reduce

    def forward(self, x: Tensor, index: Any = None, ptr: Any = None, dim_size: int = 0, dim: int = -2) -> Tensor:
        x = x.unflatten(0, (dim_size, -1))
        return x.max(1).values if self.reduce_name == "max" else getattr(x, self.reduce_name)(1)
