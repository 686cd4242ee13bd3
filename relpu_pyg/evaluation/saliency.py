"""Which input points a network's error depends on. Unlike most of the package, this imports torch."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.geometry.points import as_points, radius
from relpu_pyg.models import ReLPU
from relpu_pyg.transforms import average_segments, cover_patches

Input = Literal["patch", "segment", "whole"]
INPUTS: tuple[Input, ...] = get_args(Input)


@dataclass(frozen=True)
class Saliency:
    """The loss's `gradient [N, 3]` at each input point, and that point's `offset [N, 3]` from the cloud's mean."""

    offset: np.ndarray
    gradient: np.ndarray

    @property
    def radius(self) -> np.ndarray:
        return np.linalg.norm(self.offset, axis=1)

    @property
    def size(self) -> np.ndarray:
        """The length of each point's gradient."""
        return np.linalg.norm(self.gradient, axis=1)

    def algorithm(self) -> np.ndarray:
        """The ReLPU paper's Algorithm 1, `-|gradient| r`. The highest score has the smallest product."""
        return -self.size * self.radius

    def radial(self, alpha: float = 1) -> np.ndarray:
        """The paper's formula, `-(dL/dr) r^(1 + alpha)`: positive where moving the point inwards raises the loss."""
        if not 0 <= alpha < np.inf:
            raise ValueError(f"alpha must be 0 or more, not {alpha}")
        return -np.vecdot(self.gradient, self.offset) * self.radius**alpha


class Probe:
    """A network's Chamfer loss on one cloud, as a function of the input points.

    The loss compares all the outputs, pooled, with `target [M, 3]`, in the frame in which `pos [N, 3]` fills the unit
    ball. The network should be in evaluation mode. `given` is what it sees:

    - `patch`: each overlapping 256-point patch by itself.
    - `segment`: each Average Segment by itself.
    - `whole`: the cloud as in inference. For ReLPU that is the patches together with the segments.
    """

    def __init__(self, model: ReLPU, pos: ArrayLike, target: ArrayLike, given: Input = "whole", seed: int = 0) -> None:
        if given not in INPUTS:
            raise ValueError(f"the input must be one of {', '.join(INPUTS)}, not {given!r}")
        pos, target = as_points(pos, "the input"), as_points(target, "the ground truth")
        if len(pos) < 64:
            raise ValueError(f"saliency needs an input of 64 points or more, not {len(pos)}")
        self.model, self.given, self.seed = model, given, seed
        like = next(model.parameters())
        self.pos, self.target = (torch.from_numpy((x - pos.mean(0)) / radius(pos)).to(like) for x in (pos, target))
        size = model.backbone.patch_size or 256
        self.patches = cover_patches(self.pos, size)
        if given == "segment":
            one_cloud = self.patches.new_zeros(len(pos))
            self.batch, self.rows = average_segments(one_cloud, -(-len(pos) // size), seed).sort(stable=True)
        else:
            self.rows = self.patches.flatten()
            self.batch = torch.arange(len(self.rows), device=like.device) // self.patches.shape[1]

    def loss(self, pos: Tensor, without: int | None = None) -> Tensor:
        """The loss at `pos`, in the frame of `self.pos`, with the row `without` removed.

        The patches and segments stay those of `self.pos`. In the `whole` input the last row takes the removed one's
        place, so that the rest keep their segments, and a patch takes in its next nearest point.
        """
        if self.given != "whole":
            kept = self.rows != (-1 if without is None else without)
            output = self.model(ops.gather(pos, self.rows[kept]), self.batch[kept], self.seed)
        else:
            patches = self.patches
            if without is not None:
                seeds, pos = pos[patches[:, 0]], torch.cat([pos[:without], pos[-1:], pos[without + 1 :]])[:-1]
                patches = ops.knn(pos, min(patches.shape[1], len(pos)), query=seeds).index
            output = self.model(pos, None, self.seed, patches if self.model.backbone.patch_size else None)
        return ops.chamfer(output.pos, self.target)[0]

    @torch.enable_grad()
    def saliency(self) -> Saliency:
        """The gradient, with the neighbour graphs and all other discrete choices held fixed."""
        pos = self.pos.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(self.loss(pos), pos)
        points = self.pos.double().cpu().numpy()
        return Saliency(points - points.mean(0), gradient.double().cpu().numpy())

    @torch.no_grad()
    def leave_one_out(self, rows: ArrayLike | None = None) -> np.ndarray:
        """The rise in the loss when each of `rows` (by default, all) is removed. Each takes one pass of the network."""
        every, full = np.arange(len(self.pos)), self.loss(self.pos)
        chosen = every if rows is None else every[np.asarray(rows)]
        return np.array([float(self.loss(self.pos, int(row)) - full) for row in chosen])
