"""Simulated scans for Lightning."""

import zlib
from fnmatch import fnmatch
from typing import Any, cast

from lightning import LightningDataModule
from torch.utils.data import Subset
from torch_geometric.loader import DataLoader

from relpu_pyg.datasets import MeshFolder, ProceduralShapes, SimulatedScans
from relpu_pyg.datasets.procedural import Kind
from relpu_pyg.training.config import TrainConfig


class ScanData(LightningDataModule):
    """Fresh scans in every epoch, and fixed validation scans of shapes that training never sees."""

    def __init__(self, config: TrainConfig) -> None:
        super().__init__()
        self.config, scans = config, config.scans
        train: list[tuple[Any, float]] = []
        val: list[tuple[Any, float]] = []
        for kind, share in scans.shape_shares.items():
            count = round(scans.shapes * share / (sum(scans.shape_shares.values()) or 1))
            train.append((ProceduralShapes(count, 2 * config.seed + 2, cast(Kind, kind)), share))
            val.append((ProceduralShapes(min(count, 12), 1, cast(Kind, kind)), share))
        if scans.meshes:
            folder = MeshFolder(scans.meshes)
            order = sorted(range(len(folder)), key=lambda row: zlib.crc32(folder.paths[row].name.encode()))
            held_out = order[1::16]
            for pattern, share in scans.mesh_shares.items():
                rows = [row for row in order if fnmatch(folder.paths[row].name, pattern)]
                if not rows:
                    raise ValueError(f"no mesh in {scans.meshes} matches {pattern!r}")
                train.append((Subset(folder, [row for row in rows if row not in held_out]), share))
                val.append((Subset(folder, [row for row in rows if row in held_out]), share))
        self.epoch_size = config.epoch_steps * config.batch_size
        self.train = SimulatedScans(train, config.epochs * self.epoch_size, scans.sensor, 2 * config.seed + 2)
        self.val = list(iter(SimulatedScans(val, scans.validation, scans.sensor, 1)))

    def train_dataloader(self) -> DataLoader:
        first = (self.trainer.current_epoch if self.trainer else 0) * self.epoch_size
        epoch = Subset(self.train, range(first, first + self.epoch_size))
        return DataLoader(epoch, self.config.batch_size, follow_batch=["target"], num_workers=self.config.workers)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self.val, self.config.batch_size, follow_batch=["target"])
