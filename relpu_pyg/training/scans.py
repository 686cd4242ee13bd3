"""Simulated scans for Lightning."""

import os
import warnings
import zlib
from fnmatch import fnmatch
from typing import Any, cast

from torch.utils.data import Subset

from relpu_pyg.datasets import MeshFolder, ProceduralShapes, SimulatedScans
from relpu_pyg.datasets.procedural import Kind
from relpu_pyg.models import ReLPU
from relpu_pyg.training.config import ScanConfig, TrainConfig
from relpu_pyg.training.epochs import EpochData


class ScanData(EpochData):
    """Fresh scans in every epoch, and fixed validation scans of shapes that training never sees.

    A folder of fewer than 8 files has none to spare, so its validation scans are other scans of the training shapes.
    """

    def __init__(self, config: TrainConfig, model: ReLPU) -> None:
        super().__init__()
        if model.backbone.patch_size:
            raise ValueError(f"{model.config['name']} trains on stored pairs: use its recipe, or set pairs.dataset")
        self.config, scans = config, config.scans
        train: list[tuple[Any, float]] = []
        val: list[tuple[Any, float]] = []
        for kind, share in scans.shape_shares.items():
            count = round(scans.shapes * share / (sum(scans.shape_shares.values()) or 1))
            train.append((ProceduralShapes(count, 2 * config.seed + 2, cast(Kind, kind)), share))
            val.append((ProceduralShapes(min(count, 12), 1, cast(Kind, kind)), share))
        if scans.meshes:
            folder = MeshFolder(scans.meshes, scans=True, columns=config.columns)
            order = sorted(range(len(folder)), key=lambda row: zlib.crc32(os.fsencode(folder.paths[row].name)))
            held_out = order[1::16] if len(order) >= 8 else []
            for rows, share in _groups({row: folder.paths[row].name for row in order}, scans):
                train.append((Subset(folder, [row for row in rows if row not in held_out]), share))
                val.append((Subset(folder, [row for row in rows if row in held_out or not held_out]), share))
        self.epoch_size = config.epoch_steps * config.batch_size * config.accumulate * config.devices * config.num_nodes
        count = config.epochs * self.epoch_size
        self.train = SimulatedScans(train, count, scans.sensor, 2 * config.seed + 2, scans.thinning)
        self.val = list(iter(SimulatedScans(val, scans.validation, scans.sensor, 1, scans.thinning)))


def _groups(names: dict[int, str], scans: ScanConfig) -> list[tuple[list[int], float]]:
    """Each pattern's files and share. Shares that were written for another collection fall to all the files alike."""
    groups = {pattern: [row for row in names if fnmatch(names[row], pattern)] for pattern in scans.mesh_shares}
    if unmatched := [pattern for pattern, rows in groups.items() if not rows]:
        message = f"no file in {scans.meshes} matches {unmatched[0]!r} of scans.mesh_shares, so all are drawn alike"
        warnings.warn(message, stacklevel=2)
        return [(list(names), sum(scans.mesh_shares.values()))]
    return [(rows, scans.mesh_shares[pattern]) for pattern, rows in groups.items()]
