"""Upsampling as a step of a data pipeline."""

from typing import Any

from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

import relpu_pyg


class Upsample(BaseTransform):
    """`relpu_pyg.upsample(data, ratio, **options)`. The model is loaded on the first call, and kept.

    In a DataLoader's worker it runs on the CPU, unless `device` says otherwise.
    """

    def __init__(self, ratio: float = 4, **options: Any) -> None:
        self.ratio, self.options = ratio, options

    def forward(self, data: Data) -> Data:
        return relpu_pyg.upsample(data, ratio=self.ratio, **self.options)
