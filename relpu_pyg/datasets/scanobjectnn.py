"""ScanObjectNN (https://hkust-vgd.github.io/scanobjectnn/): real scans, with no dense ground truth."""

from pathlib import Path
from typing import Literal

import h5py
import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from relpu_pyg.datasets.pairs import PathLike, Transform
from relpu_pyg.io.partners import find_files


class ScanObjectNN(Dataset):
    """ScanObjectNN under `root/ScanObjectNN`.

    Args:
        split: `train` and `test` read the main split's HDF5 file, as `Data(pos, y)`, with `foreground` where the file
            has a mask. `raw` reads every `object_dataset/CLASS/NAME.bin`, as `Data(pos, normal, color, y, name)`;
            there `y` numbers the folders in `classes`.
        variant: The suffix of a perturbed file, such as `_augmentedrot_scale75`.
        background: Whether to read `main_split` or `main_split_nobg`.
    """

    def __init__(
        self,
        root: PathLike = "datasets",
        split: Literal["train", "test", "raw"] = "test",
        variant: str = "",
        background: bool = True,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        super().__init__(transform=transform, pre_transform=pre_transform)
        if split not in ("train", "test", "raw"):
            raise ValueError(f"split must be train, test or raw, got {split!r}")
        path = Path(root) / "ScanObjectNN" / "object_dataset"
        if split != "raw":
            name = f"{'training' if split == 'train' else 'test'}_objectdataset{variant}.h5"
            path = path.with_name("h5_files") / ("main_split" if background else "main_split_nobg") / name
        if not path.exists():
            raise FileNotFoundError(f"{path} is missing: get it from https://hkust-vgd.github.io/scanobjectnn/")
        self.files: list[Path] = []
        if split == "raw":
            self.files = [file for name, file in find_files(path, {".bin"}).items() if not name.endswith(_SIDECARS)]
            self.classes = sorted({file.parent.name for file in self.files})
        else:
            with h5py.File(path) as file:
                if not {"data", "label"} <= file.keys():
                    raise ValueError(f"{path} lacks the arrays data and label")
                self.arrays = {key: file[key][()] for key in ("data", "label", "mask") if key in file}
        self._processed = [pre_transform(self._item(row)) for row in range(self.len())] if pre_transform else None

    def len(self) -> int:
        return len(self.files or self.arrays["data"])

    def get(self, idx: int) -> Data:
        return self._item(idx) if self._processed is None else self._processed[idx].clone()

    def _item(self, idx: int) -> Data:
        if not self.files:
            data = Data(pos=torch.tensor(self.arrays["data"][idx]).float())
            data.y = torch.tensor([int(self.arrays["label"][idx].item())])
            if "mask" in self.arrays:
                data.foreground = torch.from_numpy(self.arrays["mask"][idx] != -1)
            return data
        path = self.files[idx]
        values = np.fromfile(path, "<f4")
        if not len(values) or len(values) != 1 + 11 * float(values[0]):
            raise ValueError(f"{path} is not a point count followed by 11 values for each point")
        pos, normal, color, _ = torch.from_numpy(values[1:]).view(-1, 11).split(3, 1)
        y = torch.tensor([self.classes.index(path.parent.name)])
        return Data(pos=pos.contiguous(), normal=normal, color=color, y=y, name=path.stem)


_SIDECARS = ("_indices", "_part")  # Point indices and part labels, which are not clouds of this layout.
