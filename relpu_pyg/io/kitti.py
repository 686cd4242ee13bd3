"""Headerless float32 rows: KITTI's `x y z intensity`, nuScenes' `x y z intensity ring`, or stated columns."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from relpu_pyg.io import _columns, _numbers
from relpu_pyg.io.cloud import Cloud, Header, Stream
from relpu_pyg.io.errors import FileError, LayoutError
from relpu_pyg.io.layout import Layout

_FIELDS = ("intensity", "ring")
#: Rows whose values are compared, to check that the columns are what they seem.
_SAMPLE = 6000
#: The brightest intensity in KITTI's files and in nuScenes'.
_KITTI_TOP, _NUSCENES_TOP = 1, 255
_ROWS_AT_ONCE = 1_000_000


def read(path: Path, layout: Layout | None) -> Cloud:
    size = path.stat().st_size
    values = np.fromfile(path, "<f4")
    sweep = None if layout and not layout.shared else _as_sweep(path, values, size)
    if layout and (sweep is None or sweep.shape[1] == len(layout.names)):
        width = len(layout.names)
        if size % (4 * width):
            raise FileError(f"its {size} bytes are not whole rows of {width} float32 values ({layout})")
        with np.errstate(invalid="ignore"):  # A packed colour can have the bits of a signalling NaN.
            return _columns.from_untyped(layout.names, values.reshape(-1, width).T)
    if sweep is None:
        raise LayoutError(
            f"its {size} bytes are not plainly KITTI rows (float32 x y z intensity) or nuScenes rows (the same and "
            "ring), so the file is cut short or has another layout",
            first_row=" ".join(f"{value:.6g}" for value in values[:8].tolist()) + " ...",
        )
    fields = {"intensity": sweep[:, 3].copy()}
    if sweep.shape[1] == 5:
        fields["ring"] = np.nan_to_num(sweep[:, 4]).astype(np.uint8)
    return Cloud(sweep[:, :3], fields, Header(sweep_width=sweep.shape[1]))


def _as_sweep(path: Path, values: np.ndarray, size: int) -> np.ndarray | None:
    """The values as nuScenes' rows or as KITTI's, if they plainly are."""
    for width in (5,) if _named_nuscenes(path) else (5, 4):
        if size % (4 * width) == 0 and _is_sweep(table := values.reshape(-1, width)):
            return table
    return None


def _named_nuscenes(path: Path) -> bool:
    return path.name.lower().endswith(".pcd.bin")


def _is_sweep(table: np.ndarray) -> bool:
    """Whether the values fit the layout of this width, and show no sign of another."""
    rows = table[np.isfinite(table).all(axis=1)]
    if not len(rows) or np.median(np.abs(rows).max(axis=1)) >= 1e8 or rows[:, 3:].min() < 0:
        return False
    ring = rows[:, 4:]
    if not _numbers.is_whole(ring) or ring.max(initial=0) >= 256:
        return False
    sample = table[:_SAMPLE]
    return _intensity_stands_out(sample) and not _rows_alternate(sample)


def _intensity_stands_out(table: np.ndarray) -> bool:
    """Rows of 3, 5, 6 or 7 values, cut into fours, put the same mixture into the second and the fourth column."""
    return _difference(table[:, 1], table[:, 3]) > min(0.2, _chance(len(table)))


def _rows_alternate(table: np.ndarray) -> bool:
    """Rows two or three times as wide put x into only every second or third row.

    Interleaved lasers also make rows alternate, but mostly in z, and by less than 0.4 in x.
    """
    x = table[:, 0]
    periods = [period for period in (2, 3) if len(x) >= period]
    return any(_difference(x[::period], x[1::period]) > 0.4 + _chance(len(x) // period) for period in periods)


def _difference(a: np.ndarray, b: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance: 0 for samples of one distribution, and 1 for ranges that do not meet."""
    both = np.concatenate([a, b])
    below_a, below_b = (np.sort(sample).searchsorted(both, "right") / len(sample) for sample in (a, b))
    return float(np.abs(below_a - below_b).max())


def _chance(count: int) -> float:
    """The `_difference` that two samples of one distribution exceed less than once in a thousand times."""
    return 2 * (2 / count) ** 0.5


def write(path: Path, stream: Stream) -> list[str]:
    _numbers.check_single_precision(stream, ".bin")
    nuscenes = stream.header.sweep_width == 5 or _named_nuscenes(path)
    names = _FIELDS if nuscenes else _FIELDS[:1]
    held = [name for name in names if name in stream.first.fields and not (stream.first.fields[name] < 0).any()]
    brightest = 0.0
    with path.open("w+b") as file:
        for chunk in stream.chunks:
            extra = [chunk.fields[name] if name in held else np.zeros(len(chunk)) for name in names]
            brightest = max(brightest, float(np.fmax.reduce(extra[0])))
            file.write(np.column_stack([chunk.pos, *extra]).astype("<f4").data)
        width, top = 3 + len(names), _NUSCENES_TOP if nuscenes else _KITTI_TOP
        if brightest > top and stream.header.sweep_width != width:  # A sweep keeps the range that it came with.
            full_scale = 255 if brightest <= 255 else max(65535, brightest)
            _scale_intensity(file, width, top / full_scale)
    return [name for name in stream.first.fields if name not in held]


def _scale_intensity(file: BinaryIO, width: int, factor: float) -> None:
    """Rewrite the file in place. Its range is known only when the last chunk has been seen."""
    file.seek(0)
    while block := file.read(4 * width * _ROWS_AT_ONCE):
        table = np.frombuffer(block, "<f4").reshape(-1, width).copy()
        table[:, 3] = table[:, 3].astype(np.float64) * factor
        file.seek(-len(block), 1)
        file.write(table.data)
