"""Message-passing layers and losses."""

from relpu_pyg.nn.abstraction import Level, SetAbstraction
from relpu_pyg.nn.aggregation import FixedDegreeAggregation
from relpu_pyg.nn.conv import (
    DenseEdgeConv,
    DenseGCNConv,
    LinearEdgeConv,
    NeighborConv,
    PointConv,
    SetAbstractionConv,
    VectorAttentionConv,
)
from relpu_pyg.nn.expansion import GridExpansion
from relpu_pyg.nn.graph import FixedDegreeGraph, knn_graph
from relpu_pyg.nn.losses import plane_distance, repulsion, staged_chamfer, weight_penalty

__all__ = [
    "DenseEdgeConv",
    "DenseGCNConv",
    "FixedDegreeAggregation",
    "FixedDegreeGraph",
    "GridExpansion",
    "Level",
    "LinearEdgeConv",
    "NeighborConv",
    "PointConv",
    "SetAbstraction",
    "SetAbstractionConv",
    "VectorAttentionConv",
    "knn_graph",
    "plane_distance",
    "repulsion",
    "staged_chamfer",
    "weight_penalty",
]
