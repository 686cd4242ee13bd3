"""The stream of training samples that is drawn from stored pairs."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatch

import numpy as np
import torch
from torch.utils.data import Dataset
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from relpu_pyg import datasets, transforms
from relpu_pyg.training.config import PairConfig


class TrainingSample(BaseTransform):
    """Turn a stored pair, cut it into patches, and give it one of the kinds of input that `pairs` asks for.

    With a `patch_size` of None, the pair is one patch already.
    """

    def __init__(self, pairs: PairConfig, ratio: int, patch_size: int | None) -> None:
        self.pairs, self.ratio, self.patch_size = pairs, ratio, patch_size

    def forward(self, data: Data) -> Data:
        shares = self.pairs.input_shares
        kind = list(shares)[int(torch.tensor(list(shares.values()), dtype=torch.float).multinomial(1))]
        data = self._cut(transforms.RandomRotation()(data), kind)
        if torch.rand(()) >= self.pairs.noisy:
            return data
        low, high = np.broadcast_to(self.pairs.noise, 2).tolist()
        return transforms.Noise(low + (high - low) * float(torch.rand(())))(data)

    def _cut(self, data: Data, kind: str) -> Data:
        if kind == "poisson":
            if self.patch_size is None:
                return data
            return transforms.Patches(self.patch_size, self.pairs.patches, random=True)(data)
        size, count = (self.patch_size, self.pairs.patches) if self.patch_size else (len(data.pos), 1)
        data = transforms.DrawPatches(size, count, self.ratio, even=kind == "even")(data)
        if self.patch_size is None:
            del data.patch_index  # It lists every row, and the batch's other samples may have none.
        return data


def shape_weights(names: Sequence[str], shares: Mapping[str, float]) -> np.ndarray | None:
    """Each shape's chance of being drawn: a pattern's share is split among the names that match it."""
    if not shares:
        return None
    weights = np.zeros(len(names))
    for pattern, share in shares.items():
        matches = np.array([fnmatch(name, pattern) for name in names])
        if not matches.any():
            raise ValueError(f"no training shape matches {pattern!r} of pairs.shares")
        weights[matches] += share / matches.sum()
    return weights / weights.sum()


class Samples(Dataset):
    """Endless passes over a data set, each item transformed at random. Each depends only on `seed` and its index.

    A pass is a shuffle or, with `weights`, as many draws by those.
    """

    def __init__(
        self, data: datasets.Pairs, transform: Callable[[Data], Data], seed: int, weights: np.ndarray | None = None
    ) -> None:
        self.data, self.transform, self.seed, self.weights = data, transform, seed, weights
        self.turn = -1
        self.order = np.empty(0, int)

    def __getitem__(self, index: int) -> Data:
        count = len(self.data)
        turn, place = divmod(index, count)
        if turn != self.turn:
            rng = np.random.default_rng([self.seed, turn])
            self.order = rng.permutation(count) if self.weights is None else rng.choice(count, count, p=self.weights)
            self.turn = turn
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(hash((self.seed, index)) % 2**63)
            return self.transform(self.data[int(self.order[place])])
