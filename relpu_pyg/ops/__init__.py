"""Neighbours, sampling and distances on flat tensors with a sorted PyG `batch` vector."""

from relpu_pyg.ops._hold import held, hold_graphs
from relpu_pyg.ops.axes import plane_normals, principal_axes
from relpu_pyg.ops.backends import use_backends
from relpu_pyg.ops.distance import chamfer, interpolate
from relpu_pyg.ops.emd import assign, emd
from relpu_pyg.ops.neighbors import Neighbors, gather, knn, radius, to_edge_index
from relpu_pyg.ops.order import morton_order, row_random
from relpu_pyg.ops.sampling import fps, poisson_disk
from relpu_pyg.ops.spread import deal, repel

__all__ = [
    "Neighbors",
    "assign",
    "chamfer",
    "deal",
    "emd",
    "fps",
    "gather",
    "held",
    "hold_graphs",
    "interpolate",
    "knn",
    "morton_order",
    "plane_normals",
    "poisson_disk",
    "principal_axes",
    "radius",
    "repel",
    "row_random",
    "to_edge_index",
    "use_backends",
]
