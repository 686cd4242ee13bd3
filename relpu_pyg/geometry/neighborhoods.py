"""Each point's nearest neighbours, and the shape that they make."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg._jit import kernel

NEIGHBORS = 16
#: Distances jump where the next neighbour is this many times further than the last. On a random sample of a surface,
#: that happens after three neighbours to one point in 4,000.
JUMP = 4
#: Points fill a volume if their least variance is this share of the greatest.
VOLUME = 0.1


class Graph(NamedTuple):
    """Distinct points `pos [N, 3]`, their `neighbors [N, 16]` from themselves outwards, and the `distance` to those."""

    pos: np.ndarray
    neighbors: np.ndarray
    distance: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        """The mean distance: on a surface, about 1.4 spacings."""
        return self.distance.mean(1)

    def last_jump(self, count: int = NEIGHBORS) -> np.ndarray:
        """The last of the first `count` neighbours after which the distance jumps: 0, the point itself, at least."""
        is_jump = self.distance[:, 1:count] > JUMP * self.distance[:, : count - 1]
        return count - 2 - is_jump[:, ::-1].argmax(1)

    def covariances(self, rows: np.ndarray | slice = slice(None), count: int = NEIGHBORS) -> np.ndarray:
        return covariances(self.pos, self.neighbors[rows], count)

    def among(self, chosen: np.ndarray) -> "Graph":
        """That of the points in a mask, by themselves."""
        return self if chosen.all() else build_graph(self.pos[chosen])


def build_graph(pos: np.ndarray) -> Graph:
    index, sq_distance = ops.knn(torch.from_numpy(pos), NEIGHBORS)
    return Graph(pos, index.numpy(), sq_distance.sqrt().numpy())


def covariances(pos: np.ndarray, neighbors: np.ndarray, count: int) -> np.ndarray:
    """`[M, 3, 3]`, of the first `count` in each row of `neighbors`, scaled to a trace of 1."""
    near = ops.Taken(torch.from_numpy(pos).T, torch.from_numpy(neighbors)[:, :count])
    return _unit_covariances(near)[..., 0].permute(2, 0, 1).numpy()


@ops.fused
def _unit_covariances(near: Tensor) -> Tensor:
    offset = near - near[..., :1]
    centred = offset - offset.mean(-1, keepdim=True)
    covariance = (centred[:, None] * centred).sum(-1, keepdim=True)
    return covariance * (1 / (covariance[0, 0] + covariance[1, 1] + covariance[2, 2]).clamp(min=1e-300))


def sq_widths(covariance: np.ndarray) -> np.ndarray:
    """About the variance across each neighbourhood over that along it: 0 on a line, and 0.25 in a disc."""
    return (1 - np.einsum("mij,mij->m", covariance, covariance)) / 2


def fills_volume(covariance: np.ndarray) -> np.ndarray:
    variances = np.linalg.eigvalsh(covariance)
    return variances[:, 0] > VOLUME * variances[:, 2]


def components(neighbors: np.ndarray, is_link: np.ndarray) -> np.ndarray:
    """Each point's connected component, from 0, where `is_link [N, k]` says which neighbours it is joined to.

    It is a union-find on the lists as they are. To build a sparse matrix of them would take as long as the search.
    """
    parent = np.arange(len(neighbors))
    _number_components(neighbors, is_link, parent)
    return parent


@kernel(nogil=True)
def _number_components(neighbors: np.ndarray, is_link: np.ndarray, parent: np.ndarray) -> None:
    for i in range(len(neighbors)):
        for slot in range(is_link.shape[1]):
            a, b = i, neighbors[i, slot] if is_link[i, slot] else i
            while parent[a] != parent[b]:  # Rem's algorithm: climb from the higher parent, and hang it on the lower.
                if parent[a] < parent[b]:
                    a, b = b, a
                parent[a], a = parent[b], parent[a]
    count = 0
    for i in range(len(parent)):  # A parent comes before its children, so it has its number already.
        is_root = parent[i] == i
        parent[i] = count if is_root else parent[parent[i]]
        count += is_root
