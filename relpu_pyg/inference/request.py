"""What to make of a cloud, and the limits on it."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from relpu_pyg.io import Cloud

MAX_RATIO = 1024
MAX_POINTS = 4_000_000_000
MAX_BEAMS = 1024
#: A tile of this size takes about 250 MB on each thread. Twice the size has less halo, and saves about 5% of the time.
TILE_POINTS = 51_200
#: A smaller tile would be mostly halo.
MIN_TILE_POINTS = 1024


@dataclass(frozen=True)
class Request:
    """What to make of a cloud. The arguments are those of `upsample`."""

    ratio: float = 4
    num_points: int | None = None
    seed: int = 0
    keep_input: bool = False
    normals: bool = False
    tile_points: int = TILE_POINTS
    interpolate: Sequence[str] = ()
    sensor: Sequence[float] | None = None
    beams: int | None = None
    spacing: float | None = None
    density: float | None = None
    max_gap: float | None = None
    classes: Sequence[int] | None = None
    confidence: bool = False

    def __post_init__(self) -> None:
        names = self.interpolate.split(",") if isinstance(self.interpolate, str) else self.interpolate
        object.__setattr__(self, "interpolate", tuple(names))
        if self.sensor is not None:
            object.__setattr__(self, "sensor", _as_place(self.sensor))
        if self.classes is not None:
            object.__setattr__(self, "classes", _as_classes(self.classes))
        if not (isinstance(self.ratio, numbers.Real) and 1 < float(self.ratio) <= MAX_RATIO):
            raise ValueError(f"the ratio must be above 1 and at most {MAX_RATIO}, not {self.ratio!r}")
        points = 1 if self.num_points is None else self.num_points
        if not (isinstance(points, numbers.Integral) and 0 < points <= MAX_POINTS):
            raise ValueError(f"the number of points must be a whole number from 1 to {MAX_POINTS:,}, not {points!r}")
        if self.beams is not None and not (isinstance(self.beams, numbers.Integral) and 1 < self.beams <= MAX_BEAMS):
            raise ValueError(f"the number of beams must be a whole number from 2 to {MAX_BEAMS:,}, not {self.beams!r}")
        for name in ("spacing", "density", "max_gap"):
            size = getattr(self, name)
            if size is not None and not (isinstance(size, numbers.Real) and 1e-100 < float(size) < 1e100):
                raise ValueError(f"the {name.replace('_', ' ')} must be a positive number, not {size!r}")
        if sum(size is not None for size in (self.num_points, self.beams, self.spacing, self.density)) > 1:
            raise ValueError("give only one of a number of points, a number of beams, a spacing and a density")
        if self.beams and self.needs_surface:
            raise ValueError("a number of beams goes with neither classes nor a max gap")
        if not isinstance(self.seed, numbers.Integral):
            raise ValueError(f"the seed must be a whole number, not {self.seed!r}")
        if self.tile_points < MIN_TILE_POINTS:
            raise ValueError(f"a tile must have at least {MIN_TILE_POINTS} points, not {self.tile_points}")

    @property
    def adds(self) -> list[str]:
        """What the output is to have beside the coordinates."""
        return [name for name in ("normals", "confidence") if getattr(self, name)]

    @property
    def area_each(self) -> float | None:
        """The area for each point, if a spacing or a density is asked for."""
        return float(self.spacing) ** 2 if self.spacing else 1 / float(self.density) if self.density else None

    @property
    def needs_fans(self) -> bool:
        """Whether areas or voids must be measured in the cloud's units."""
        return bool(self.area_each or self.max_gap)

    @property
    def needs_surface(self) -> bool:
        """Whether it asks for what new rings cannot give, so that a sweep is taken as any other cloud."""
        return self.needs_fans or self.classes is not None

    def keeps(self, cloud: Cloud) -> bool:
        """Whether the cloud's own points are in the output. A COLMAP model's images refer to them."""
        return bool(self.keep_input or self.area_each or (cloud.header and cloud.header.colmap))

    def count(self, size: int, others: int = 0) -> int:
        """The size of the output for `size` input points, of which `others` are not of the chosen classes."""
        count = int(self.num_points or others + round(float(self.ratio) * (size - others)))
        if self.num_points and count <= size:
            raise ValueError(f"{count:,} points were asked for, but the input already has {size:,}")
        check_count(count - others, size - others, f"{count - others:,} points were asked for")
        return count


def check_count(count: float, size: int, asked: str) -> None:
    """Refuse to make `count` points of `size`, if that is past a limit. `asked` starts the message."""
    if count > min(MAX_RATIO * size, MAX_POINTS):
        limit = f"{MAX_RATIO} times the input" if MAX_RATIO * size < MAX_POINTS else f"{MAX_POINTS:,}"
        raise ValueError(f"{asked} from {size:,}, and the limit is {limit}")


def _as_classes(classes: Any) -> tuple[int, ...]:
    try:
        codes = (
            [*map(int, classes.split(","))]
            if isinstance(classes, str)
            else np.ravel([*classes] if isinstance(classes, set) else classes).tolist()
        )
    except (TypeError, ValueError):
        codes = []
    if not codes or not all(isinstance(code, int) for code in codes):
        raise ValueError(f"the classes must be whole numbers, such as 2,6, not {classes!r}")
    return tuple(sorted(set(codes)))


def _as_place(sensor: Sequence[float]) -> tuple[float, ...]:
    try:
        place = () if isinstance(sensor, str) else tuple(map(float, sensor))
    except (TypeError, ValueError):
        place = ()
    if len(place) != 3 or not all(map(math.isfinite, place)):
        raise ValueError(f"the sensor's place must be three finite numbers, x, y and z, not {sensor!r}")
    return place
