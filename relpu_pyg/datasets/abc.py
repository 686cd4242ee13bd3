"""The ABC data set's normal-estimation benchmark (https://archive.nyu.edu/handle/2451/59958)."""

from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from relpu_pyg import io, ops
from relpu_pyg.datasets.pairs import Pairs, PathLike, Transform, read_points
from relpu_pyg.datasets.prepared import cached
from relpu_pyg.datasets.sampling import Pair
from relpu_pyg.io.partners import find_files


class ABC(Pairs):
    """The vertices of each 512-vertex mesh, with those of the 2,048-vertex mesh of the same name.

    Files are looked for in `root/ABC/VARIANT/10k/SPLIT/512` and `2048`, unless `sparse` and `dense` name the two
    folders. A pair that is not one surface in one frame is skipped with a warning.
    """

    def __init__(
        self,
        root: PathLike = "datasets",
        split: Literal["train", "test"] = "train",
        variant: Literal["models", "patches"] = "models",
        sparse: PathLike | None = None,
        dense: PathLike | None = None,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        home = Path(root) / "ABC" / variant / "10k" / split
        folders = [Path(sparse or home / "512"), Path(dense or home / "2048")]
        for folder, size in zip(folders, (512, 2048), strict=True):
            if not folder.is_dir():
                raise FileNotFoundError(
                    f"{folder} is missing: put there the {size}-vertex {split} meshes of the 10k {variant} archive "
                    "from https://archive.nyu.edu/handle/2451/59958"
                )
        low, high = (find_files(folder, io.READABLE) for folder in folders)
        jobs = {name: partial(_pair, path, high.get(name)) for name, path in low.items()}
        super().__init__(
            cached(jobs, [*low.values(), *high.values()], root, {"dataset": "abc"}), transform, pre_transform
        )


def _pair(sparse: Path, dense: Path | None) -> list[Pair]:
    if dense is None:
        raise ValueError(f"{sparse}: no dense mesh has this name")
    pos, target = _vertices(sparse, 512), _vertices(dense, 2048)
    spacing = ops.knn(pos, 2).sq_distance[:, 1].mean()
    if not ops.chamfer(pos, target) < 4 * spacing:
        raise ValueError(f"{sparse}: it is not the same surface, in the same frame, as {dense}")
    center = pos.mean(0)
    radius = (pos - center).norm(dim=1).max()
    return [(((pos - center) / radius).numpy(), ((target - center) / radius).numpy())]


def _vertices(path: Path, count: int) -> torch.Tensor:
    """Exactly `count`: a surplus is thinned, and a shortfall of up to a tenth is made up by repeats."""
    pos = torch.from_numpy(read_points(path).astype(np.float64))
    if len(pos) < 0.9 * count:
        raise ValueError(f"{path}: expected {count} vertices, found {len(pos)}")
    return pos[ops.fps(pos, count)] if len(pos) > count else pos[torch.arange(count) % len(pos)]
