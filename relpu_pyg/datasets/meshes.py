"""A folder of triangle meshes."""

import os
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import Dataset
from torch_geometric.data import Data

from relpu_pyg import io


def mesh_data(vertices: np.ndarray, faces: np.ndarray, name: str) -> Data:
    """A mesh as PyG's `pos [V, 3]` and `face [3, F]`, centred and scaled to the unit ball."""
    vertices = vertices - (vertices.min(0) + vertices.max(0)) / 2
    vertices /= np.linalg.norm(vertices, axis=1).max() or 1
    return Data(pos=torch.from_numpy(vertices).float(), face=torch.from_numpy(faces.astype(np.int64)).T, name=name)


class MeshFolder(Dataset):
    """Every mesh under `root`, in name order, as `Data(pos, face, name)` in the unit ball. Each is read once."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root)
        self.paths = sorted(path for path in self.root.rglob("[!.]*") if path.suffix.lower() in io.MESHES)
        if not self.paths:
            raise ValueError(f"{root} holds no meshes ({', '.join(sorted(io.MESHES))})")
        self._cache: dict[Path, Data] = {}

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Data:
        path = self.paths[index]
        if path not in self._cache:
            self._cache[path] = mesh_data(*io.read_mesh(path), path.relative_to(self.root).with_suffix("").as_posix())
        return self._cache[path].clone()
