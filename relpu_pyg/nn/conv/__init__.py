"""The message-passing layers of the published backbones.

In each, `message` is the published formula, which runs on any `edge_index`. `_on_fixed_degree` gives the same result
faster: a linear map that reads one node is applied to the nodes and not to the edges, for a k-th of the work.
"""

from relpu_pyg.nn.conv.attention import VectorAttentionConv
from relpu_pyg.nn.conv.base import NeighborConv
from relpu_pyg.nn.conv.edge import DenseEdgeConv, DenseGCNConv, LinearEdgeConv
from relpu_pyg.nn.conv.point import PointConv, SetAbstractionConv

__all__ = [
    "DenseEdgeConv",
    "DenseGCNConv",
    "LinearEdgeConv",
    "NeighborConv",
    "PointConv",
    "SetAbstractionConv",
    "VectorAttentionConv",
]
