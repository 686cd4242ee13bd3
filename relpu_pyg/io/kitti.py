"""Headerless float32 sweeps: KITTI's `x y z intensity` and nuScenes' `x y z intensity ring`."""

from pathlib import Path

import numpy as np

from relpu_pyg.io import _columns
from relpu_pyg.io.cloud import Cloud, Header, Stream

_FIELDS = ("intensity", "ring")


def read(path: Path) -> Cloud:
    """The values tell the layouts apart: read with the wrong width, coordinates land in the ring column."""
    size = path.stat().st_size
    values = np.fromfile(path, "<f4")
    for width in (5,) if _named_nuscenes(path) else (5, 4):
        if size % (4 * width) == 0 and _is_sweep(table := values.reshape(-1, width)):
            fields = {"intensity": table[:, 3].copy()}
            if width == 5:
                fields["ring"] = np.nan_to_num(table[:, 4]).astype(np.uint8)
            return Cloud(table[:, :3], fields, Header(nuscenes=width == 5))
    raise ValueError(
        f"its {size} bytes are neither KITTI rows (float32 x y z intensity) nor nuScenes rows (the same and ring); "
        "the file is cut short or has another layout"
    )


def _named_nuscenes(path: Path) -> bool:
    return path.name.lower().endswith(".pcd.bin")


def _is_sweep(table: np.ndarray) -> bool:
    rows = table[np.isfinite(table).all(axis=1)]
    ring = rows[:, 4:]
    plausible = len(rows) and np.median(np.abs(rows).max(axis=1)) < 1e8 and rows[:, 3:].min() >= 0
    return bool(plausible and _columns.is_whole(ring) and ring.max(initial=0) < 256)


def write(path: Path, stream: Stream) -> list[str]:
    step = np.spacing(np.float32(np.abs(stream.bounds).max()))
    allowed = stream.spacing / 10 or 1e-5 * np.ptp(stream.bounds, axis=0).max()
    if stream.first.pos.dtype != np.float32 and step > allowed > 0:
        raise ValueError(
            f".bin holds float32, which would snap these points to a grid of {step:.3g}; write .ply or .laz"
        )
    names = _FIELDS if stream.header.nuscenes or _named_nuscenes(path) else _FIELDS[:1]
    held = [name for name in names if name in stream.first.fields and not (stream.first.fields[name] < 0).any()]
    with path.open("wb") as file:
        for chunk in stream.chunks:
            extra = [chunk.fields[name] if name in held else np.zeros(len(chunk)) for name in names]
            file.write(np.column_stack([chunk.pos, *extra]).astype("<f4").data)
    return [name for name in stream.first.fields if name not in held]
