"""Leica's PTX, for reading: all scans of a file, each moved by its pose."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from relpu_pyg.io import _color
from relpu_pyg.io.cloud import Cloud, Header
from relpu_pyg.io.errors import FileError


def read(path: Path) -> Cloud:
    with path.open(encoding="utf-8-sig") as file:
        lines = filter(str.strip, file)
        scans, sensors = zip(*(_read_scan(int(columns), lines) for columns in lines), strict=True)
    has_color = any("color" in scan.fields for scan in scans)
    for number, scan in enumerate(scans):
        if has_color:
            scan.fields.setdefault("color", np.zeros((len(scan), 3), np.float32))
        if len(scans) > 1:
            scan.fields["scan_id"] = np.full(len(scan), number, np.uint16)
    cloud = Cloud.concatenate(scans)
    if has_color:
        cloud.fields["color"] = _color.settle(cloud.fields["color"])
    cloud.header = Header(sensors=np.array(sensors))
    return cloud


def _read_scan(columns: int, lines: Iterator[str]) -> tuple[Cloud, np.ndarray]:
    """The points and the scanner's place. A ray without a return, which the file puts at the scanner, is NaN."""
    count = columns * int(next(lines, ""))
    pose = [line.split() for line in islice(lines, 8)]
    if count < 1 or [*map(len, pose)] != [3] * 4 + [4] * 4:
        raise FileError("a scan must start with its columns, its rows, the scanner's place and axes, and a 4 by 4 pose")
    # The matrix repeats the axes. It is for row vectors, so the translation is its last row.
    sensor, matrix = np.array(pose[0], float), np.array(pose[4:], float)
    # Some programs leave the colour off a ray without a return.
    table = np.loadtxt((f"{line.rstrip()} nan nan nan nan" for line in islice(lines, count)), usecols=range(7), ndmin=2)
    if len(table) < count:
        raise FileError(f"the file is cut short: a scan announces {count} points and holds {len(table)}")
    pos = np.where(table[:, :3].any(1, keepdims=True), table[:, :3], np.nan) @ matrix[:3, :3] + matrix[3, :3]
    fields = {"intensity": table[:, 3], "color": table[:, 4:]}
    fields = {name: np.nan_to_num(v).astype(np.float32) for name, v in fields.items() if not np.isnan(v).all()}
    return Cloud(pos, fields), sensor if sensor.any() else matrix[3, :3]
