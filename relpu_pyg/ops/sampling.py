"""Even subsets of a cloud: farthest point sampling and Poisson-disk elimination."""

import math

import numpy as np
import torch
from torch import Tensor

from relpu_pyg._jit import kernel
from relpu_pyg.ops import _kdtree
from relpu_pyg.ops._host import as_array, check_finite, cloud_bounds
from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.backends import uses, uses_triton
from relpu_pyg.ops.neighbors import knn
from relpu_pyg.ops.steps import host_step, is_traced

#: A larger cloud does not fit in the registers of one program on a GPU.
TRITON_POINTS = 16_384


@host_step
def fps(pos: Tensor, count: int | Tensor, batch: Tensor | None = None) -> Tensor:
    """Rows of `count` distinct farthest-point samples of each cloud in `pos [N, 3]`, starting at its first row.

    `count` is one integer, or one for each cloud. The work is sequential, so by default it is done on the host.
    """
    ptr = cloud_bounds(pos, batch)
    counts = np.broadcast_to(torch.as_tensor(count).cpu().numpy(), len(ptr) - 1)
    if pos.shape[1] != 3 or counts.dtype.kind != "i" or (counts < 0).any() or (counts > np.diff(ptr)).any():
        raise ValueError(f"fps takes 3-D points and a whole count no larger than the cloud, got {count}")
    out_ptr = np.concatenate([[0], counts.cumsum()])
    pos = pos.to(torch.promote_types(pos.dtype, torch.float32))
    if uses("torch_cluster") and counts.all():
        from relpu_pyg.ops import _cluster

        rows = _cluster.fps(pos, ptr, counts)
        if len(rows.unique()) == out_ptr[-1]:  # It repeats a row once only duplicates are left.
            return rows
    if uses_triton(pos) and counts.any() and np.diff(ptr).max() <= TRITON_POINTS:
        from relpu_pyg.ops._triton import sampling

        return sampling.fps(pos, ptr, out_ptr)
    out = np.empty(out_ptr[-1], np.int64)
    check_finite(on_host := pos.cpu())
    in_threads(_kdtree.farthest_in_clouds, len(counts), 4, as_array(on_host), ptr, out_ptr, out)
    return torch.from_numpy(out).to(pos.device)


def subsample(pos: Tensor, batch: Tensor, stride: int) -> Tensor:
    """Rows of one farthest-point sample in `stride` of each cloud, rounded up. Unlike `fps`, it can be traced."""
    return _subsample_operator(pos.detach(), batch, stride) if is_traced() else _subsample(pos, batch, stride)


def _subsample(pos: Tensor, batch: Tensor, stride: int) -> Tensor:
    return fps(pos, (batch.bincount() + stride - 1) // stride, batch)


_subsample_operator = torch.library.custom_op("relpu_pyg::subsample", _subsample, mutates_args=())


@_subsample_operator.register_fake
def _subsample_shape(pos: Tensor, batch: Tensor, stride: int) -> Tensor:
    return batch.new_empty(torch.library.get_ctx().new_dynamic_size(min=1))


def _fps(pos: Tensor, count: int) -> Tensor:
    """The reference, for one cloud."""
    chosen, distance = [0], torch.full_like(pos[:, 0], torch.inf)
    while len(chosen) < count:
        distance = distance.minimum((pos - pos[chosen[-1]]).square().sum(1))
        distance[chosen[-1]] = -1
        chosen.append(int(distance.argmax()))
    return torch.tensor(chosen[:count], dtype=torch.long, device=pos.device)


@host_step
def poisson_disk(pos: Tensor, count: int, area: float | None = None) -> Tensor:
    """Sorted rows of `count` evenly spread points of the surface sample `pos [N, 3]`.

    This is weighted sample elimination (Yuksel, 2015): the most crowded point is removed until `count` are left. It
    works best from about five times as many points. Without `area`, the surface's is estimated from the spacing.
    """
    if not 0 < count <= len(pos):
        raise ValueError(f"cannot keep {count} of {len(pos)} points")
    if len(pos) > 8 * count:  # Bounds the neighbour lists, which grow with the ratio.
        rows = fps(pos, 8 * count).sort().values
        return rows[poisson_disk(pos[rows], count, area)]
    index, weight = _crowding(pos, count, area)
    return torch.from_numpy(_eliminate_numba(index.cpu().numpy(), as_array(weight), count)).to(pos.device)


def _crowding(pos: Tensor, count: int, area: float | None) -> tuple[Tensor, Tensor]:
    """Each point's neighbours, and how much it crowds each of them."""
    n = len(pos)
    k = min(n, math.ceil(4 * n / count) + 2)  # A disk of radius `reach` holds 3.6 n / count points on average.
    index, sq_distance = knn(pos, k)
    area = area or n * math.pi * float(sq_distance[:, -1].mean()) / max(k - 1, 1)
    reach = 2 * math.sqrt(area / (2 * math.sqrt(3) * count)) or 1.0  # The spacing of a hexagonal lattice.
    floor = 0.5 * (1 - (count / n) ** 1.5)  # Yuksel's weight limiting: closer pairs all weigh the same.
    closeness = 1 - (sq_distance[:, 1:].sqrt() / reach).clamp(floor, 1)
    weight = closeness.square().square().square()  # His eighth power.
    return index[:, 1:].contiguous(), weight.double()


def _eliminate(index: Tensor, weight: Tensor, count: int) -> Tensor:
    """The reference."""
    crowding = weight.new_zeros(len(index)).index_add(0, index.flatten(), weight.flatten())
    for _ in range(len(index) - count):
        worst = crowding.argmax()
        crowding = crowding.index_add(0, index[worst], -weight[worst])
        crowding[worst] = -torch.inf
    return crowding.isfinite().nonzero()[:, 0]


@kernel(nogil=True)
def _eliminate_numba(index: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """A tournament tree finds the most crowded point. Scores only fall, so stale ones are updated when they win."""
    n, k = index.shape
    crowding = np.zeros(n)
    for i in range(n):
        for j in range(k):
            crowding[index[i, j]] += weight[i, j]
    score = np.empty(2 * n)
    for node in range(2 * n - 1, 0, -1):
        score[node] = crowding[node - n] if node >= n else max(score[2 * node], score[2 * node + 1])
    left = n
    while left > count:
        node = 1
        while node < n:
            node = 2 * node + (score[2 * node + 1] > score[2 * node])
        i = node - n
        if score[node] == crowding[i]:
            for j in range(k):
                crowding[index[i, j]] -= weight[i, j]
            crowding[i] = -np.inf
            left -= 1
        score[node] = crowding[i]
        while node > 1:
            node //= 2
            score[node] = max(score[2 * node], score[2 * node + 1])
    return np.nonzero(crowding > -np.inf)[0]
