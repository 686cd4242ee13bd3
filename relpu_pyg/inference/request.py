"""What to make of a cloud, and the limits on it."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

MAX_RATIO = 1024
MAX_POINTS = 4_000_000_000
MAX_BEAMS = 1024
#: A tile of this size is mostly its own points and not halo, and takes a few hundred megabytes.
TILE_POINTS = 32_768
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

    def __post_init__(self) -> None:
        names = self.interpolate.split(",") if isinstance(self.interpolate, str) else self.interpolate
        object.__setattr__(self, "interpolate", tuple(names))
        if self.sensor is not None:
            object.__setattr__(self, "sensor", _as_place(self.sensor))
        if not (isinstance(self.ratio, numbers.Real) and 1 < float(self.ratio) <= MAX_RATIO):
            raise ValueError(f"the ratio must be above 1 and at most {MAX_RATIO}, not {self.ratio!r}")
        points = 1 if self.num_points is None else self.num_points
        if not (isinstance(points, numbers.Integral) and 0 < points <= MAX_POINTS):
            raise ValueError(f"the number of points must be a whole number from 1 to {MAX_POINTS:,}, not {points!r}")
        if self.beams is not None and not (isinstance(self.beams, numbers.Integral) and 1 < self.beams <= MAX_BEAMS):
            raise ValueError(f"the number of beams must be a whole number from 2 to {MAX_BEAMS:,}, not {self.beams!r}")
        if self.beams and self.num_points:
            raise ValueError("give a number of beams or a number of points, not both")
        if not isinstance(self.seed, numbers.Integral):
            raise ValueError(f"the seed must be a whole number, not {self.seed!r}")
        if self.tile_points < MIN_TILE_POINTS:
            raise ValueError(f"a tile must have at least {MIN_TILE_POINTS} points, not {self.tile_points}")

    def count(self, size: int) -> int:
        """The size of the output for `size` input points."""
        count = int(self.num_points or round(float(self.ratio) * size))
        if self.num_points and count <= size:
            raise ValueError(f"{count:,} points were asked for, but the input already has {size:,}")
        if count > min(MAX_RATIO * size, MAX_POINTS):
            limit = f"{MAX_RATIO} times the input" if count <= MAX_POINTS else f"{MAX_POINTS:,}"
            raise ValueError(f"{count:,} points were asked for from {size:,}, and the limit is {limit}")
        return count


def _as_place(sensor: Sequence[float]) -> tuple[float, ...]:
    try:
        place = () if isinstance(sensor, str) else tuple(map(float, sensor))
    except (TypeError, ValueError):
        place = ()
    if len(place) != 3 or not all(map(math.isfinite, place)):
        raise ValueError(f"the sensor's place must be three finite numbers, x, y and z, not {sensor!r}")
    return place
