"""Normals that agree in sign along a surface."""

import numpy as np
import torch
from numba import njit
from scipy.sparse import csgraph, csr_array
from torch import Tensor

from relpu_pyg import ops


def inner_point(pos: np.ndarray) -> np.ndarray:
    """The point for normals to face away from. It lies below the cloud's middle, so that terrain faces up."""
    low, middle, high = np.percentile(pos, [5, 50, 95], axis=0)
    return middle - (0, 0, 0.25 * (high - low).max())


def orient(points: Tensor, axis: Tensor, inside: np.ndarray) -> Tensor:
    """Signs spread along the spanning tree of the surest neighbours (Hoppe et al., 1992).

    A step along the normal is unsure, since it may cross a thin sheet. A closed surface then faces outwards wherever
    `inside` is, because its flux is three times its volume.
    """
    pos, normal = points.cpu().numpy(), axis.cpu().numpy().astype(np.float32)
    size, (source, target) = len(pos), ops.to_edge_index(ops.knn(points, 17).index[:, 1:]).cpu().numpy()
    step = pos[source] - pos[target]
    step /= np.linalg.norm(step, axis=1, keepdims=True) + 1e-300
    a, b = normal[source], normal[target]
    doubt = 1.001 - np.abs(np.vecdot(a, b)) + np.abs(np.vecdot(step, a)) + np.abs(np.vecdot(step, b))
    tree = csgraph.minimum_spanning_tree(csr_array((doubt, (source.astype("i4"), target.astype("i4"))), (size, size)))
    tree = (tree + tree.T).tocsr()
    piece = _spread_signs(tree.indptr, tree.indices, normal)
    normal[(np.bincount(piece, np.vecdot(normal, pos - inside)) < 0)[piece]] *= -1
    return torch.from_numpy(normal)


@njit(cache=True, nogil=True)
def _spread_signs(ptr: np.ndarray, links: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Flip normals in place to agree along a forest, and return each point's tree."""
    piece, stack = np.full(len(normal), -1), np.empty(len(normal), np.int64)
    for root in range(len(normal)):
        if piece[root] >= 0:
            continue
        piece[root], stack[0], top = root, root, 1
        while top:
            top -= 1
            i = stack[top]
            for j in links[ptr[i] : ptr[i + 1]]:
                if piece[j] < 0:
                    if (normal[i] * normal[j]).sum() < 0:
                        normal[j] *= -1
                    piece[j], stack[top] = root, j
                    top += 1
    return piece
