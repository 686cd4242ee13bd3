"""Sparse clouds with their dense counterparts, held in memory."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from relpu_pyg import io
from relpu_pyg.datasets.pair_data import PairData, transform_pair
from relpu_pyg.io.partners import find_files, partners

PathLike = str | os.PathLike[str]
Transform = Callable[[Data], Data] | None


class Table(NamedTuple):
    """One entry for each pair. `whole` is false for patches that have lost the shape they were cut from."""

    source: Path
    names: Sequence[str]
    pos: Any
    target: Any
    whole: bool = True
    meshes: Sequence[Path] = ()


class Pairs(Dataset):
    """Items are `Data(pos, target, name)`, with `mesh`, the path of the true surface, where there is one.

    `pre_transform` is applied to each item once, and `transform` on every access. In both, PyG's rotations, flips,
    scalings and the like move `target` with `pos`.
    """

    def __init__(self, table: Table, transform: Transform = None, pre_transform: Transform = None) -> None:
        super().__init__(transform=transform, pre_transform=pre_transform)
        self.table = table
        self._processed = None
        if pre_transform is not None:
            self._processed = [transform_pair(pre_transform, self._item(row)) for row in range(self.len())]

    def __getitem__(self, idx: Any) -> Any:
        if isinstance(idx, slice) or np.ndim(idx) > 0:
            return self.index_select(idx)
        data = self.get(self.indices()[idx])
        return data if self.transform is None else transform_pair(self.transform, data)

    def len(self) -> int:
        return len(self.table.names)

    def get(self, idx: int) -> Data:
        return self._item(idx) if self._processed is None else self._processed[idx].clone()

    def _item(self, idx: int) -> Data:
        table = self.table
        data = PairData(pos=torch.tensor(table.pos[idx]), target=torch.tensor(table.target[idx]), name=table.names[idx])
        if table.meshes:
            data.mesh = str(table.meshes[idx])
        return data


class CloudFolders(Pairs):
    """A test set: folders of inputs, ground truths and, optionally, meshes, whose files have the same names."""

    def __init__(
        self,
        inputs: PathLike,
        truths: PathLike,
        meshes: PathLike | None = None,
        transform: Transform = None,
        columns: io.Columns = None,
        pre_transform: Transform = None,
    ) -> None:
        super().__init__(read_folders(inputs, truths, meshes, columns), transform, pre_transform)


def read_folders(
    inputs: PathLike, truths: PathLike, meshes: PathLike | None = None, columns: io.Columns = None
) -> Table:
    sparse = find_files(inputs, io.READABLE)
    dense = partners(sparse, find_files(truths, io.READABLE), truths)
    surfaces = partners(sparse, find_files(meshes, io.MESHES), meshes) if meshes else []
    pos, target = ([read_points(path, columns) for path in paths] for paths in (sparse.values(), dense))
    return Table(Path(inputs), list(sparse), pos, target, meshes=surfaces)


def read_points(path: Path, columns: io.Columns = None) -> np.ndarray:
    """The finite points of one of a folder's files."""
    pos = io.read(path, io.shared_layout(columns)).pos
    return pos[np.isfinite(pos).all(1)]


def read_shape(path: Path, columns: io.Columns = None) -> tuple[np.ndarray, np.ndarray | None]:
    """For one of a folder's files: a mesh's vertices and faces, or a scan's `io.surface_points` and None."""
    if path.suffix.lower() in io.MESHES:
        with suppress(io.NoFacesError):
            return io.read_mesh(path)
    cloud = io.read(path, io.shared_layout(columns))
    with io.naming(path):
        return io.surface_points(cloud)[0], None
