"""PU1K, the benchmark of PU-GCN (https://github.com/guochengqian/PU-GCN)."""

import tempfile
import urllib.request
import zipfile
from pathlib import Path
from typing import Literal

import h5py

from relpu_pyg import io
from relpu_pyg.datasets.pairs import Pairs, PathLike, Table, Transform, read_folders
from relpu_pyg.datasets.prepared import sample_files
from relpu_pyg.datasets.sampling import Sampling
from relpu_pyg.io.partners import find_files

PATCH_FILE = "pu1k_poisson_256_poisson_1024_pc_2500_patch50_addpugan.h5"
_DRIVE_IDS = {"data": "1oTAx34YNbL6GDwHYL2qqvjmYtTVWcELg", "meshes": "1tnMjJUeh1e27mCRSNmICwGCQDl20mFae"}
_ADDRESS = "https://drive.usercontent.google.com/download?id={}&export=download&confirm=t"


class PU1K(Pairs):
    """PU1K under `root/PU1K`. A missing part raises FileNotFoundError, which says what to put where.

    Args:
        split: `train` is the ReLPU paper's form: each training mesh as `points` and `ratio * points` Poisson-disk
            points. `patches` is the official training file, 256 -> 1,024, which has no whole shapes. `test` is the
            official test set, whose `points` can be 256, 512, 1,024 or 2,048.
        download: Fetch and unpack a missing part from the authors' Google Drive.
    """

    def __init__(
        self,
        root: PathLike = "datasets",
        split: Literal["train", "patches", "test"] = "train",
        points: int = 2048,
        ratio: int = 4,
        download: bool = False,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        home = Path(root) / "PU1K"

        def locate(path: str, archive: str) -> Path:
            """`path` may lie deeper, as it does when an archive has a top folder of its own."""
            if download and not any(home.glob(f"**/{path}")):
                _download(archive, home / "meshes" if archive == "meshes" else home)
            for found in sorted(home.glob(f"**/{path}"), key=lambda found: len(found.parts)):
                return found
            raise FileNotFoundError(
                f"{home / path} is missing: pass download=True, or unpack it there from "
                f"https://drive.google.com/file/d/{_DRIVE_IDS[archive]}/view"
            )

        if split == "train":
            tested = {path.stem for path in home.glob("**/test/**/*")}
            meshes = find_files(locate("meshes", "meshes"), io.MESHES)
            meshes = {name: path for name, path in meshes.items() if path.stem not in tested}
            table = sample_files(meshes, root, Sampling(points, ratio))
        elif split == "patches":
            table = _read_patches(locate(PATCH_FILE, "data"))
        elif split == "test" and points in (256, 512, 1024, 2048) and ratio == 4:
            folder = locate(f"test/input_{points}", "data")
            surfaces = folder.with_name("original_meshes")
            truths = folder / f"gt_{4 * points}"
            table = read_folders(folder / folder.name, truths, surfaces if surfaces.is_dir() else None)
        else:
            raise ValueError("PU1K's splits are train, patches and test, the last of 256 to 2048 points at ratio 4")
        super().__init__(table, transform, pre_transform)


def _read_patches(path: Path) -> Table:
    with h5py.File(path) as file:
        if not {"poisson_256", "poisson_1024"} <= file.keys():
            raise ValueError(f"{path} lacks the arrays poisson_256 and poisson_1024")
        pos, target = (file[key].astype("f4")[:, :, :3] for key in ("poisson_256", "poisson_1024"))
    return Table(path, [str(row) for row in range(len(pos))], pos, target, whole=False)


def _download(archive: str, folder: Path) -> None:
    """Unpack beside `folder` first, so that a broken transfer leaves nothing that looks complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    address = _ADDRESS.format(_DRIVE_IDS[archive])
    with tempfile.TemporaryDirectory(prefix=".relpu-", dir=folder.parent) as scratch:
        path, _ = urllib.request.urlretrieve(address, Path(scratch) / "archive")
        if not zipfile.is_zipfile(path):
            raise OSError(f"{address} did not give a zip archive; download it in a browser and unpack it in {folder}")
        with zipfile.ZipFile(path) as file:
            file.extractall(Path(scratch) / archive)
        folder.mkdir(exist_ok=True)
        (Path(scratch) / archive).rename(folder / f"{archive}_archive")
