"""The maximum over each node's neighbours, without a tensor of edges."""

import numpy as np
import torch
from torch import Tensor

from relpu_pyg._jit import kernel
from relpu_pyg.ops._host import as_array, check_rows
from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.neighbors import gather
from relpu_pyg.ops.steps import is_traced


def neighbor_max(x: Tensor, index: Tensor) -> Tensor:
    """`x[index].max(1).values`, for `x [N, C]` and `index [M, k]`."""
    if not x.is_cpu or x.dtype not in (torch.float32, torch.bfloat16) or is_traced():
        return gather(x, index).max(1).values
    check_rows(index, len(x))
    rows = index.new_empty(len(index), x.shape[1])
    in_threads(_argmax, len(index), 1024, as_array(x), index.contiguous().numpy(), rows.numpy())
    return x.gather(0, rows)


@kernel(nogil=True)
def _argmax(start: int, stop: int, x: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    """Vectorised over the channels, which torch's is not. A NaN wins, as it does there."""
    channels = x.shape[1]
    best, where = np.empty(channels, np.float32), np.empty(channels, np.int32)
    for node in range(start, stop):
        for c in range(channels):
            best[c], where[c] = -np.inf, 0
        for slot in range(index.shape[1]):
            j = np.uint64(index[node, slot])
            for c in range(channels):
                value = x[j, c] if x[j, c] == x[j, c] else np.float32(np.inf)
                where[c] += np.int32(value > best[c]) * (np.int32(slot) - where[c])  # A masked store is far slower.
                best[c] = max(best[c], value)
        for c in range(channels):
            out[node, c] = index[node, np.uint64(where[c])]
