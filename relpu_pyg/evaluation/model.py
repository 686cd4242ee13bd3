"""Scoring a way of upsampling on a test set. Unlike the rest of the package, this imports torch."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data
from tqdm import tqdm

from relpu_pyg.evaluation.files import read_surface
from relpu_pyg.evaluation.scores import Scores, score_shape
from relpu_pyg.geometry.points import radius
from relpu_pyg.geometry.surface import Surface
from relpu_pyg.inference import Upsampler
from relpu_pyg.models import ReLPU

#: From a cloud `[N, 3]` and a count to that many points.
Method = Callable[[np.ndarray, int], np.ndarray]


class Shape(NamedTuple):
    """A test input `pos`, its dense `target`, and its true surface if that is known."""

    name: str
    pos: np.ndarray
    target: np.ndarray
    surface: Surface | None

    def noisy(self, level: float, seed: int = 0) -> "Shape":
        """With unclipped Gaussian noise on the input, of `level` times its radius."""
        noise = np.random.default_rng(seed).normal(0, level * radius(self.pos), self.pos.shape)
        return self._replace(pos=(self.pos + noise).astype(self.pos.dtype))


def read_shapes(pairs: Iterable[Data]) -> list[Shape]:
    """The items `Data(pos, target, name[, mesh])` of a data set."""
    return [
        Shape(data.name, data.pos.numpy(), data.target.numpy(), read_surface(data.mesh) if "mesh" in data else None)
        for data in pairs
    ]


def network_method(model: ReLPU, device: str | torch.device | None = None, seed: int = 0) -> Method:
    """The network, run just as `upsample` runs it."""
    upsampler = Upsampler(model, device)
    return lambda pos, count: upsampler(pos, num_points=count, seed=seed)


def repeat_input(pos: np.ndarray, count: int) -> np.ndarray:
    """The `Method` that adds nothing."""
    return np.resize(pos, (count, 3))


def score_method(method: Method, shapes: Sequence[Shape], disks: bool = False, seed: int = 0) -> dict[str, Scores]:
    """`score_shape` of the method's output for each shape, by name. It gives as many points as the target has."""
    rows: dict[str, Scores] = {}
    for number, shape in enumerate(tqdm(shapes, "scoring", leave=False, disable=None)):
        dense = method(shape.pos, len(shape.target))
        name = f"{shape.name} ({number})" if shape.name in rows else shape.name
        rows[name] = score_shape(dense, shape.target, shape.surface, disks=disks, seed=seed)
    return rows
