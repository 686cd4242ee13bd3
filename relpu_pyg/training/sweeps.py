"""Real and simulated LiDAR sweeps for Lightning."""

import os
import warnings
import zlib

from tqdm import tqdm

from relpu_pyg import io
from relpu_pyg.datasets import ThinnedSweeps
from relpu_pyg.geometry.rays import RayGrid
from relpu_pyg.geometry.sweeps import find_sweep
from relpu_pyg.io.partners import find_files
from relpu_pyg.training.config import SweepConfig, TrainConfig
from relpu_pyg.training.epochs import EpochData

#: One file in this many is held out for validation.
HELD_OUT = 8
#: A longer drive gives this many of its frames, evenly spaced: they are held in memory, at 1 to 8 MB each.
MAX_SWEEPS = 400


class SweepData(EpochData):
    """Fresh parts of sweeps in every epoch, and fixed ones of held-out sweeps, if there are files to spare."""

    def __init__(self, config: TrainConfig) -> None:
        super().__init__()
        self.config, sweeps = config, config.sweeps or SweepConfig()
        grids = _read_sweeps(sweeps.folder, config.columns) if sweeps.folder else {}
        names = sorted(grids, key=lambda name: zlib.crc32(os.fsencode(name)))
        spare = len(names) // HELD_OUT
        train, val = [grids[name] for name in names[spare:]], [grids[name] for name in names[: spare or None]]
        self.epoch_size = config.epoch_steps * config.batch_size * config.accumulate * config.devices * config.num_nodes
        self.train = ThinnedSweeps(train, config.epochs * self.epoch_size, sweeps.simulated, 2 * config.seed + 2)
        self.val = list(iter(ThinnedSweeps(val, sweeps.validation, seed=1)))


def _read_sweeps(folder: str, columns: io.Columns) -> dict[str, RayGrid]:
    files, layout = list(find_files(folder, io.READABLE).items()), io.shared_layout(columns)
    grids = {}
    for name, path in tqdm(files[:: -(-len(files) // MAX_SWEEPS)], "reading", leave=False, disable=None):
        try:
            if (sweep := find_sweep(io.read(path, layout))) is None:
                raise io.FileError("not one sweep of a spinning LiDAR about the origin", path)
            grids[name] = sweep.grid
        except (ValueError, OSError) as error:
            warnings.warn(f"skipped {error}", stacklevel=2)
    if not grids:
        raise ValueError(f"none of the {len(files)} files in {folder} is a LiDAR sweep")
    return grids
