"""The in-memory form of a point cloud file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Header:
    """What a file states beside its points. Hand it on unchanged, and a writer of the same format restores it."""

    degrees: bool | None = None  # whether x and y are longitude and latitude; None where the file does not say
    units: tuple[float, float, float] | None = None  # metres in a unit of x, y and z, where the file says
    no_data: Mapping[str, np.ndarray] = field(default_factory=dict)  # for a field, the value that stands for none
    las: Any = None  # a laspy.LasHeader: CRS, point format, grid and extra dimensions
    narrow_color: bool = False  # LAS: the 16-bit colour fields hold 8-bit values
    viewpoint: tuple[float, ...] | None = None  # PCD: the sensor's pose
    key: str | None = None  # NPZ and HDF5: the name of the coordinate array
    structured: bool = False  # NPY: the array has named columns
    sweep_width: int | None = None  # .bin: KITTI's four columns, or nuScenes' five
    sensors: np.ndarray | None = None  # [S, 3]: where each `scan_id` was measured from, or NaN if that is not known
    rows: int | None = None  # of an organised cloud that is no camera's frame
    colmap: Any = None  # a colmap.Model: the cameras, the images and the points' tracks


@dataclass(eq=False)
class Cloud:
    """Points `pos [N, 3]` and their attributes, each an array of N rows.

    Known attributes are `color [N, 3]`, `normal [N, 3]`, `intensity`, `classification`, `gps_time`, `withheld` and
    `synthetic`; others keep their own names. The dtype of `color` gives its range: uint8 to 255, uint16 to 65,535,
    float to 1.
    """

    pos: np.ndarray
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    header: Header | None = None

    def __post_init__(self) -> None:
        pos = np.asarray(self.pos)
        if pos.ndim != 2 or pos.shape[1] != 3:
            raise ValueError(f"pos must have shape [N, 3], not {list(pos.shape)}")
        self.pos = np.ascontiguousarray(pos, np.float32 if pos.dtype.str[1:] == "f4" else np.float64)
        self.fields = {name: np.asarray(values) for name, values in self.fields.items()}
        for name, values in self.fields.items():
            if values.shape[:1] != (len(pos),):
                raise ValueError(f"field {name!r} has shape {list(values.shape)}, but there are {len(pos)} points")

    def __len__(self) -> int:
        return len(self.pos)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> "Cloud":
        return Cloud(self.pos[rows], {name: values[rows] for name, values in self.fields.items()}, self.header)

    @staticmethod
    def concatenate(clouds: Iterable["Cloud"]) -> "Cloud":
        """Join clouds that have the same fields. The result has the header of the first."""
        first, *rest = parts = list(clouds)
        if any(part.fields.keys() != first.fields.keys() for part in rest):
            raise ValueError("cannot concatenate clouds with different fields")
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in first.fields}
        return Cloud(np.concatenate([part.pos for part in parts]), fields, first.header)


@dataclass(frozen=True)
class Stream:
    """What a writer is given: the chunks, and what it must know before it has seen them."""

    first: Cloud
    chunks: Iterable[Cloud]  # all of them, `first` included
    count: int
    bounds: np.ndarray  # [2, 3], approximate
    spacing: float  # a small typical distance between points; 0 if unknown

    @property
    def header(self) -> Header:
        return self.first.header or Header()
