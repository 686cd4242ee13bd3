"""Simulated scans for Lightning."""

import os
import warnings
import zlib
from fnmatch import fnmatch
from typing import Any, cast

from torch_geometric.data import Data

from relpu_pyg.datasets import MeshFolder, ProceduralShapes, SimulatedScans
from relpu_pyg.datasets.procedural import Kind
from relpu_pyg.models import ReLPU
from relpu_pyg.training.config import ScanConfig, TrainConfig
from relpu_pyg.training.epochs import EpochData

#: The share of a dense scan that is held out, and the fewest points of a scan that can spare it.
STRIP, SPARING_POINTS = 1 / 6, 20_000


class ScanData(EpochData):
    """Fresh scans in every epoch, and fixed validation scans of shapes that training never sees.

    One mesh in 16 is held out, and a strip of each dense scan. A folder of fewer than 8 meshes has none to spare, and
    nor has a small scan, so their validation scans are other scans of what is trained on.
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
            shapes = ProceduralShapes(count, 2 * config.seed + 2, cast(Kind, kind))
            # Shapes are made when they are first drawn, which each worker would do again in each epoch.
            train.append((list(iter(shapes)) if config.workers else shapes, share))
            val.append((ProceduralShapes(min(count, 12), 1, cast(Kind, kind)), share))
        if scans.meshes:
            folder = MeshFolder(scans.meshes, scans=True, columns=config.columns)
            order = sorted(range(len(folder)), key=lambda row: zlib.crc32(os.fsencode(folder.paths[row].name)))
            meshes = [row for row in order if folder[row].face is not None]
            held_out = meshes[1::16] if len(meshes) >= 8 else []
            for rows, share in _groups({row: folder.paths[row].name for row in order}, scans):
                splits = [split_scan(folder[row]) for row in rows if row not in meshes]
                trained = [folder[row] for row in rows if row in meshes and row not in held_out]
                checked = [folder[row] for row in rows if row in (held_out or meshes)]
                train.append((trained + [rest for rest, _ in splits], share))
                val.append((checked + [strip for _, strip in splits], share))
        self.epoch_size = config.epoch_steps * config.batch_size * config.accumulate * config.devices * config.num_nodes
        count = config.epochs * self.epoch_size
        self.train = SimulatedScans(train, count, scans.sensor, 2 * config.seed + 2, scans.thinning)
        self.val = list(iter(SimulatedScans(val, scans.validation, scans.sensor, 1, scans.thinning)))


def split_scan(scan: Data) -> tuple[Data, Data]:
    """The parts of a dense scan to train and to validate on. The cut is upright, so both have all heights."""
    if len(scan.pos) < SPARING_POINTS:
        return scan, scan
    across = scan.pos[:, 0] + scan.pos[:, 1]
    in_strip = across < across.kthvalue(round(STRIP * len(across))).values
    return Data(pos=scan.pos[~in_strip]), Data(pos=scan.pos[in_strip])


def _groups(names: dict[int, str], scans: ScanConfig) -> list[tuple[list[int], float]]:
    """Each pattern's files and share. Shares that were written for another collection fall to all the files alike."""
    groups = {pattern: [row for row in names if fnmatch(names[row], pattern)] for pattern in scans.mesh_shares}
    if unmatched := [pattern for pattern, rows in groups.items() if not rows]:
        message = f"no file in {scans.meshes} matches {unmatched[0]!r} of scans.mesh_shares, so all are drawn alike"
        warnings.warn(message, stacklevel=2)
        return [(list(names), sum(scans.mesh_shares.values()))]
    return [(rows, scans.mesh_shares[pattern]) for pattern, rows in groups.items()]
