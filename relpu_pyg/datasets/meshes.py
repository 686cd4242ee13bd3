"""A folder of triangle meshes, and of dense scans."""

import copy
import os
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import Dataset
from torch_geometric.data import Data
from tqdm import tqdm

from relpu_pyg import io
from relpu_pyg.datasets.pairs import read_shape
from relpu_pyg.geometry.sampling import face_normals
from relpu_pyg.io.partners import find_files

#: A scan with fewer distinct points is too small to cut an input and a target from.
MIN_SCAN = 2000


def mesh_data(vertices: np.ndarray, faces: np.ndarray | None, name: str) -> Data:
    """A mesh as PyG's `pos [V, 3]` and `face [3, F]`, or a scan as `pos`, centred and scaled to the unit ball."""
    vertices = vertices - (vertices.min(0) + vertices.max(0)) / 2
    vertices /= np.linalg.norm(vertices, axis=1).max() or 1
    face = None if faces is None else torch.from_numpy(faces.astype(np.int64)).T
    return Data(pos=torch.from_numpy(vertices).float(), face=face, name=name)


class MeshFolder(Dataset):
    """Every mesh under `root`, in name order, as `Data(pos, face, name)` in the unit ball, held in memory.

    With `scans`, dense point clouds are read too, as `Data(pos, name)`. A file that cannot be used gets a warning, and
    is left out of `paths`. `columns` is as in `io.read`.
    """

    def __init__(self, root: str | os.PathLike[str], scans: bool = False, columns: io.Columns = None) -> None:
        layout = io.as_layout(columns)
        files = find_files(root, io.READABLE | io.MESHES if scans else io.MESHES)
        self.paths: list[Path] = []
        self._shapes: list[Data] = []
        for name, path in tqdm(files.items(), "reading", leave=False, disable=None):
            try:
                self._shapes.append(_read(path, name, scans, layout))
                self.paths.append(path)
            except (ValueError, OSError) as error:
                warnings.warn(f"skipped {error}", stacklevel=2)
        if not self.paths:
            raise ValueError(f"none of the {len(files)} files in {root} could be used")

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Data:
        return copy.copy(self._shapes[index])


def _read(path: Path, name: str, scans: bool, layout: io.Layout | None) -> Data:
    pos, faces = read_shape(path, layout) if scans else io.read_mesh(path)
    if faces is None:
        if (count := len(np.unique(pos[:: len(pos) // 100_000 + 1], axis=0))) < MIN_SCAN:
            raise ValueError(f"{path}: a dense scan needs {MIN_SCAN} distinct points, and this has {count}")
    elif not np.isfinite(pos).all():
        raise ValueError(f"{path}: some vertices are NaN or infinite")
    elif not face_normals(pos, faces)[1].any():
        raise ValueError(f"{path}: the mesh has no surface area")
    return mesh_data(pos, faces, name)
