"""An input with its dense target, kept together through PyG's batching and transforms."""

from collections.abc import Callable

import torch
import torch_geometric.transforms as T
from torch import Tensor
from torch_geometric.data import Data

#: PyG's transforms that move a cloud as a whole. They know only `pos`. `RandomJitter` is not one: it is input noise.
WHOLE_CLOUD_MOVES = (
    T.Center,
    T.LinearTransformation,
    T.NormalizeRotation,
    T.NormalizeScale,
    T.RandomFlip,
    T.RandomRotate,
    T.RandomScale,
    T.RandomShear,
)


class PairData(Data):
    """`Data(pos, target)`, whose batches have a `target_batch` without `follow_batch`."""

    @property
    def target_batch(self) -> Tensor | None:
        """Each target point's cloud, or None outside a batch."""
        if "target_batch" in self._store:
            return self._store["target_batch"]
        if (slices := getattr(self, "_slice_dict", None)) is None:
            return None
        return torch.repeat_interleave(slices["target"].diff()).to(self.target.device)


def transform_pair(transform: Callable[[Data], Data], data: Data) -> Data:
    """`transform(data)`, in which PyG's moves of a whole cloud take `target` along with `pos`."""
    if isinstance(transform, T.Compose):
        for step in transform.transforms:
            data = transform_pair(step, data)
        return data
    if not isinstance(transform, WHOLE_CLOUD_MOVES) or "target" not in data:
        return transform(data)
    sizes = [len(data.pos), len(data.target)]
    joined = data.clone()
    joined.pos = torch.cat([data.pos, data.target])
    moved = transform(joined)
    moved.pos, moved.target = moved.pos.split(sizes)
    return moved
