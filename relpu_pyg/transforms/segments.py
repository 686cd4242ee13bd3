"""Average Segments: an even split of each cloud into parts that each cover all of it."""

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from relpu_pyg import ops


@ops.host_step
def average_segments(batch: Tensor, count: int | Tensor, seed: int = 0, row: Tensor | None = None) -> Tensor:
    """The segment, from 0 to `count - 1`, of each point of the clouds in `batch [N]`.

    `count` is one integer, or one for each cloud. Each run of `count` rows is dealt out to all segments in a hashed
    order, so sizes differ by one at most, whatever the order of the rows. A tile passes `row`, its points' row numbers
    in the whole cloud, and gets the same answer as the whole.
    """
    sizes = batch.bincount()
    if row is None:
        row = torch.arange(len(batch), device=batch.device) - (sizes.cumsum(0) - sizes)[batch]
    each = torch.as_tensor(count, device=batch.device).expand(len(sizes))[batch]
    if (each < 1).any():
        raise ValueError(f"the number of segments must be at least 1, got {count}")
    run = row // each
    turn = (ops.row_random(run, seed) * each).long()  # The segment that takes the run's first row.
    return (row + turn) % each


class AverageSegments(BaseTransform):
    """Add `segment [N]`, each point's Average Segment, from 0 to `count - 1`."""

    def __init__(self, count: int = 8, seed: int = 0) -> None:
        self.count, self.seed = count, seed

    def forward(self, data: Data) -> Data:
        batch = torch.zeros_like(data.pos[:, 0], dtype=torch.long) if data.batch is None else data.batch
        data.segment = average_segments(batch, self.count, self.seed)
        return data
