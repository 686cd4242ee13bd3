"""Where a tile's coordinates go for a network, and in which precision."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg.inference.request import TILE_POINTS

#: float32 serves if it rounds no point by more than this share of its spacing: a tenth of the error on a clean shape.
ROUNDING = 1e-3
#: And if lengths are in this range, so that it holds their squares too.
SHORTEST, LONGEST = 1e-9, 1e9
#: The device memory for each point of a tile. Its tensors need an eighth, which leaves room for the blocks in work.
TILE_BYTES = 128_000
#: Halos are a few percent of a tile this large, and the host still holds its records with ease.
MAX_TILE_POINTS = 1 << 19


def default_tile_points(device: torch.device) -> int:
    """The default size of a tile. It goes by all of a GPU's memory, not what is free, so that results repeat."""
    if device.type != "cuda":
        return TILE_POINTS
    return min(max(torch.cuda.get_device_properties(device).total_memory // TILE_BYTES, TILE_POINTS), MAX_TILE_POINTS)


class Placement(NamedTuple):
    """A `device`, and the `origin` of a tile's own frame in float32. Without one, coordinates stay as they are."""

    device: torch.device
    origin: np.ndarray | None

    @staticmethod
    def of(model: torch.nn.Module, pos: np.ndarray, spacing: np.ndarray) -> "Placement":
        """Most GPUs are slow in float64, so they get float32 about the tile's middle, unless that is too coarse."""
        weight = next(model.parameters())
        if weight.is_cpu or weight.dtype != torch.float32:
            return Placement(weight.device, None)
        origin = pos.mean(0)
        reach = np.abs(pos - origin).max(1)
        resolves = (reach * np.finfo(np.float32).eps / 2 < ROUNDING * spacing).all()
        is_in_range = spacing.min() > SHORTEST and reach.max() < LONGEST
        return Placement(weight.device, origin if resolves and is_in_range else None)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device)

    def local(self, pos: np.ndarray) -> np.ndarray:
        """Coordinates in the frame, still on the host and in float64."""
        return pos if self.origin is None else pos - self.origin

    def send(self, pos: np.ndarray) -> Tensor:
        """Coordinates in the frame, on the device."""
        return self.tensor(pos if self.origin is None else self.local(pos).astype(np.float32))

    def fetch(self, pos: Tensor) -> np.ndarray:
        """The inverse of `send`."""
        return pos.cpu().numpy() if self.origin is None else pos.cpu().numpy() + self.origin


ON_HOST = Placement(torch.device("cpu"), None)
