"""Random changes to an input `pos` and its dense `target`. All draw from torch's generator."""

import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform


class Noise(BaseTransform):
    """Add unclipped Gaussian noise to `pos`, with a standard deviation of `level` times the cloud's radius."""

    def __init__(self, level: float = 0.01) -> None:
        self.level = level

    def forward(self, data: Data) -> Data:
        radius = (data.pos - data.pos.mean(0)).norm(dim=1).max()
        data.pos = data.pos + self.level * radius * torch.randn_like(data.pos)
        return data


class RandomRotation(BaseTransform):
    """Turn `pos`, and `target` if there is one, about the origin by one uniformly random rotation."""

    def forward(self, data: Data) -> Data:
        q, r = torch.linalg.qr(torch.randn(3, 3))
        q = q * r.diagonal().sign()
        for key in {"pos", "target"} & set(data.keys()):
            data[key] = data[key] @ (q * q.det().sign()).to(data[key])
        return data


class RandomInput(BaseTransform):
    """Replace `pos` by a fresh, uniformly random subset of one `target` point in `ratio`."""

    def __init__(self, ratio: int = 4) -> None:
        self.ratio = ratio

    def forward(self, data: Data) -> Data:
        data.pos = data.target[torch.randperm(len(data.target))[: len(data.target) // self.ratio]]
        return data
