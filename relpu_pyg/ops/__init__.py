"""Neighbours, sampling and distances on flat tensors with a sorted PyG `batch` vector."""

from relpu_pyg.ops._nearest import SearchTree
from relpu_pyg.ops.axes import plane_normals, principal_axes
from relpu_pyg.ops.backends import use_backends
from relpu_pyg.ops.distance import chamfer, interpolate
from relpu_pyg.ops.emd import assign, emd
from relpu_pyg.ops.fusion import Taken, fused, take
from relpu_pyg.ops.neighbors import Neighbors, gather, knn, radius, to_edge_index
from relpu_pyg.ops.order import morton_order, row_random
from relpu_pyg.ops.quadrics import fit_quadrics
from relpu_pyg.ops.sampling import fps, poisson_disk, subsample
from relpu_pyg.ops.spacing import local_spacing, neighbor_mean, regional_mean
from relpu_pyg.ops.spread import Repulsion, apportion, repel
from relpu_pyg.ops.steps import hold_graphs, host_step, is_traced, non_differentiable

__all__ = [
    "Neighbors",
    "Repulsion",
    "SearchTree",
    "Taken",
    "apportion",
    "assign",
    "chamfer",
    "emd",
    "fit_quadrics",
    "fps",
    "fused",
    "gather",
    "hold_graphs",
    "host_step",
    "interpolate",
    "is_traced",
    "knn",
    "local_spacing",
    "morton_order",
    "neighbor_mean",
    "non_differentiable",
    "plane_normals",
    "poisson_disk",
    "principal_axes",
    "radius",
    "regional_mean",
    "repel",
    "row_random",
    "subsample",
    "take",
    "to_edge_index",
    "use_backends",
]
