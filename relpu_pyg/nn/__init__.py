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
from relpu_pyg.nn.losses import repulsion, staged_chamfer, weight_penalty

__all__ = [
    "DenseEdgeConv",
    "DenseGCNConv",
    "FixedDegreeAggregation",
    "GridExpansion",
    "Level",
    "LinearEdgeConv",
    "NeighborConv",
    "PointConv",
    "SetAbstraction",
    "SetAbstractionConv",
    "VectorAttentionConv",
    "repulsion",
    "staged_chamfer",
    "weight_penalty",
]
