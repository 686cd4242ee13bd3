"""Aggregation over graphs in which every node has the same number of neighbours, and over whole clouds."""

from typing import Any, Literal

import torch
from torch import Tensor
from torch_geometric.nn import Aggregation, global_max_pool

from relpu_pyg import ops
from relpu_pyg.ops.backends import uses
from relpu_pyg.ops.maximum import neighbor_max

Reduction = Literal["max", "mean", "sum"]


class FixedDegreeAggregation(Aggregation):
    """Reduce the messages to each node by reshaping, with no scatter.

    Args:
        reduce: `max`, `mean` or `sum`.

    Shapes:
        Messages `[M * k, C]`, in the order of `ops.to_edge_index`, to `[M, C]`.
    """

    def __init__(self, reduce: Reduction) -> None:
        super().__init__()
        self.reduce_name = reduce

    def forward(self, x: Tensor, index: Any = None, ptr: Any = None, dim_size: int = 0, dim: int = -2) -> Tensor:
        if index is not None and not torch.equal(index, _equal_runs(len(x), dim_size, x.device)):
            raise ValueError("FixedDegreeAggregation needs as many edges for each node, sorted by node")
        return self.pool(x.unflatten(0, (dim_size, -1)))

    def pool(self, messages: Tensor) -> Tensor:
        """`[M, k, C]` to `[M, C]`."""
        nodes, degree = messages.shape[:2]
        if ops.is_traced():
            return self._reduce(messages)
        if uses("torch_scatter"):
            from torch_scatter import segment_csr

            ptr = torch.arange(nodes + 1, device=messages.device) * degree
            return segment_csr(messages.flatten(0, 1), ptr, reduce=self.reduce_name)
        if self.reduce_name == "max" and messages.requires_grad:  # torch's backward pass is several times slower.
            rows = torch.arange(nodes * degree, device=messages.device).view(nodes, degree)
            return neighbor_max(messages.flatten(0, 1), rows)
        return self._reduce(messages)

    def _reduce(self, messages: Tensor) -> Tensor:
        if self.reduce_name == "max":
            return messages.amax(1)
        return messages.mean(1) if self.reduce_name == "mean" else messages.sum(1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.reduce_name})"


def _equal_runs(edges: int, nodes: int, device: torch.device) -> Tensor:
    return torch.arange(nodes, device=device).repeat_interleave(edges // max(nodes, 1))


def cloud_maxima(x: Tensor, batch: Tensor) -> Tensor:
    """The maximum of `x [N, C]` over each cloud, to be indexed by `batch`."""
    # A traced graph cannot read the number of clouds, so it makes room for as many as there are points.
    return global_max_pool(x, batch, size=x.shape[0] if ops.is_traced() else None)
