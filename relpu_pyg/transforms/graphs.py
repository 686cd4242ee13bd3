"""Nearest-neighbour graphs, for PyG's own layers and for networkx."""

from typing import TYPE_CHECKING

import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from relpu_pyg import ops

if TYPE_CHECKING:
    import networkx


class KNNGraph(BaseTransform):
    """Add `edge_index`, from each point's `k` nearest others to it. Unlike PyG's, this needs no compiled extension.

    With `segments`, the neighbours come from the point's own Average Segment, so run `AverageSegments` first.
    """

    def __init__(self, k: int = 16, segments: bool = False) -> None:
        self.k, self.segments = k, segments

    def forward(self, data: Data) -> Data:
        group = torch.zeros_like(data.pos[:, 0], dtype=torch.long) if data.batch is None else data.batch
        if self.segments:
            if "segment" not in data:
                raise ValueError("a segment graph needs the AverageSegments transform before it")
            group = group * (data.segment.max() + 1) + data.segment
        group, order = group.sort(stable=True)
        index = ops.knn(data.pos[order], self.k + 1, group).index
        distinct = index[:, 1:] != index[:, :-1]  # A group of k points or fewer repeats its last neighbour.
        back = order.argsort()
        data.edge_index = ops.to_edge_index(order[index[back, 1:]])[:, distinct[back].flatten()]
        return data


def to_networkx(data: Data) -> "networkx.DiGraph":
    """The graph of `KNNGraph`, whose nodes carry `pos`, and `segment` if there is one."""
    from torch_geometric.utils import to_networkx as convert

    return convert(data, node_attrs=[key for key in ("pos", "segment") if key in data])
