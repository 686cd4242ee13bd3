"""Eigenvectors of many small covariance matrices."""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from relpu_pyg.ops._hold import held
from relpu_pyg.ops._host import as_array
from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.neighbors import gather


@held
def principal_axes(covariance: Tensor) -> Tensor:
    """The eigenvectors of symmetric `covariance [N, 3, 3]` as rows, by falling eigenvalue, with arbitrary signs."""
    matrices = as_array(covariance)
    axes = np.empty_like(matrices)
    in_threads(_jacobi, len(axes), 4096, matrices, axes)
    return torch.from_numpy(axes).to(covariance)


def plane_normals(pos: Tensor, index: Tensor) -> Tensor:
    """The unit normal, of either sign, of the least-squares plane through each row of neighbours `index [M, k]`."""
    near = gather(pos, index)
    near = near - near.mean(1, keepdim=True)
    return principal_axes(near.mT @ near)[:, 2]


def _principal_axes(covariance: Tensor) -> Tensor:
    """The reference."""
    return torch.linalg.eigh(covariance).eigenvectors.mT.flip(1)


@njit(cache=True, nogil=True)
def _jacobi(start: int, stop: int, matrices: np.ndarray, axes: np.ndarray) -> None:
    a, v = np.empty((3, 3)), np.empty((3, 3))
    for i in range(start, stop):
        for p in range(3):
            for q in range(3):
                a[p, q], v[p, q] = matrices[i, p, q], p == q
        for turn in range(24):
            p, q, r = turn % 3, (turn + 1) % 3, (turn + 2) % 3
            if abs(a[p, q]) <= 1e-10 * (abs(a[p, p]) + abs(a[q, q])):
                continue
            theta = (a[q, q] - a[p, p]) / (2 * a[p, q])
            t = np.copysign(1.0, theta) / (abs(theta) + np.sqrt(theta * theta + 1))
            c = 1 / np.sqrt(t * t + 1)
            a[p, p], a[q, q], a[p, q], a[q, p] = a[p, p] - t * a[p, q], a[q, q] + t * a[p, q], 0.0, 0.0
            a[r, p], a[r, q] = c * (a[r, p] - t * a[r, q]), c * (a[r, q] + t * a[r, p])
            a[p, r], a[q, r] = a[r, p], a[r, q]
            for d in range(3):
                v[p, d], v[q, d] = c * (v[p, d] - t * v[q, d]), c * (v[q, d] + t * v[p, d])
        for p in range(3):
            rank = 0
            for q in range(3):
                rank += a[q, q] > a[p, p] or (a[q, q] == a[p, p] and q < p)
            for d in range(3):
                axes[i, rank, d] = v[p, d]
