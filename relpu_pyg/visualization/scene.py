"""What the still pictures and the web page share: panels, the camera and the colours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from relpu_pyg.geometry.points import as_points, nearest

PLAIN = (0.55, 0.72, 0.92)
COLORMAP = "turbo"
#: This many points of a panel settle its framing, and this many its spacing.
FRAMING_POINTS, SPACING_POINTS = 50_000, 2000
#: A shape is flat if it is thinner than this share of its width.
FLAT = 0.2
#: The picture's width over the shape's.
MARGIN = 1.06
UP_AXES = ("x", "y", "z", "-x", "-y", "-z")


@dataclass
class Panel:
    """A cloud `pos [N, 3]`, or a mesh if it has `faces [F, 3]`.

    `values [N]` are drawn on a colour scale shared by all panels. Without them `color` is used: RGB from 0 to 1,
    one for all or `[N, 3]`. `fields`, as an `io.Cloud` has them, are further things to colour by.
    """

    title: str
    pos: np.ndarray
    values: np.ndarray | None = None
    faces: np.ndarray | None = None
    color: np.ndarray | tuple[float, float, float] = PLAIN
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.pos = as_points(self.pos, self.title or "the panel")
        self.fields = {name: np.asarray(values) for name, values in self.fields.items()}
        if any(values.shape[:1] != (len(self.pos),) for values in self.fields.values()):
            raise ValueError(f"each field of {self.title} needs a row for each of its {len(self.pos)} points")
        if self.values is not None:
            self.values = np.asarray(self.values, np.float64)
            if self.values.shape != (len(self.pos),) or not np.isfinite(self.values).all():
                raise ValueError(f"{self.title} needs one finite value for each of its {len(self.pos)} points")

    def colors(self, limits: tuple[float, float] | None) -> np.ndarray:
        """RGB `[N, 3]`, with `values` scaled between `limits`."""
        if self.values is None or limits is None:
            return np.broadcast_to(self.color, self.pos.shape)
        return color_scale((self.values - limits[0]) / (limits[1] - limits[0]))


@dataclass(frozen=True)
class View:
    """An orthographic camera, turned by `azimuth` about the `up` axis and raised by `elevation`, in degrees.

    It starts facing the shape's broad side. `up` may have a minus sign. It defaults to z, or to y for a shape that is
    thinnest along z without being flat like terrain. `elevation` defaults to 20, or to 50 for a shape that is thinnest
    along `up`. `zoom` enlarges about `focus`, a position in the cloud's frame (by default the middle).
    """

    azimuth: float = 25
    elevation: float | None = None
    up: str | None = None
    zoom: float = 1
    focus: Sequence[float] | np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.up not in (None, *UP_AXES):
            raise ValueError(f"up must be x, y or z, with or without a minus sign, not {self.up!r}")
        numbers = [self.azimuth, self.elevation or 0, self.zoom, *(() if self.focus is None else self.focus)]
        if not np.isfinite(numbers).all() or self.zoom <= 0:
            raise ValueError("the view needs finite angles, a finite focus and a positive zoom")

    def fit(self, panels: Sequence[Panel]) -> tuple[np.ndarray, np.ndarray, float]:
        """A centre, a rotation with the rows (right, up, towards the eye), and the half-width of the picture."""
        pos, extent = bulk(panels)
        rotation = self._rotation(extent)
        seen = pos @ rotation.T
        middle = (seen.min(0) + seen.max(0)) / 2 @ rotation
        center = middle if self.focus is None else np.asarray(self.focus, float)
        width, height, depth = np.ptp(seen, axis=0)
        size = max(width, height, FLAT * depth)  # A rod seen end on still gets a picture.
        return center, rotation, MARGIN * size / 2 / self.zoom

    def upwards(self, panels: Sequence[Panel]) -> np.ndarray:
        """The unit vector that points up."""
        return self._upwards(bulk(panels)[1])

    def _upwards(self, extent: np.ndarray) -> np.ndarray:
        shorter_side = extent[:2].min()
        lies_on_its_back = FLAT * shorter_side < extent[2] < shorter_side
        return np.r_[np.eye(3), -np.eye(3)][UP_AXES.index(self.up or ("y" if lies_on_its_back else "z"))]

    def _rotation(self, extent: np.ndarray) -> np.ndarray:
        upwards, elevation = self._upwards(extent), self.elevation
        up = int(abs(upwards).argmax())
        if elevation is None:
            elevation = 50 if extent.argmin() == up else 20
        front = min({0, 1, 2} - {up}, key=lambda axis: extent[axis])
        # From the south, so that terrain lies as on a map. Where y is down, as for a camera, from the camera's side.
        to_eye = np.diag([1, -1, 1])[front] * upwards.sum()
        turn = Rotation.from_euler("yx", [-self.azimuth, elevation], degrees=True).as_matrix()
        return turn @ [np.cross(upwards, to_eye), upwards, to_eye]


def _thinned(pos: np.ndarray, most: int) -> np.ndarray:
    return pos[:: len(pos) // most + 1]


def bulk(panels: Sequence[Panel]) -> tuple[np.ndarray, np.ndarray]:
    """Some points near the bulk, and its extent. A few returns far away must not shrink the scene to a speck."""
    if not panels:
        raise ValueError("there is nothing to draw")
    pos = np.concatenate([_thinned(panel.pos, FRAMING_POINTS) for panel in panels])
    low, high = np.percentile(pos, [1, 99], axis=0)
    extent = high - low
    near = (abs(pos - (low + high) / 2) <= extent.max()).all(1)
    return pos[near] if extent.any() else pos, extent


def dot_radius(panels: Sequence[Panel]) -> float:
    """One radius for the points of all the panels, so that a sparse cloud looks sparse beside a dense one."""
    spacings = []
    for pos in (panel.pos for panel in panels if panel.faces is None):
        first_ring = list(range(2, min(len(pos), 7) + 1))  # The six nearest, after the point itself.
        gaps, _ = nearest(pos, _thinned(pos, SPACING_POINTS), first_ring)
        spacings.append(np.median(gaps.mean(1)))
    return 0.5 * float(min(spacings, default=0))


def value_limits(panels: Sequence[Panel]) -> tuple[float, float] | None:
    """From zero or the lowest value, to the 99th percentile. None if no panel has values."""
    values = [panel.values for panel in panels if panel.values is not None]
    if not values:
        return None
    low, high = min(0, *map(np.min, values)), np.percentile(np.concatenate(values), 99)
    high = high if high > low else max(map(np.max, values))
    return float(low), float(high if high > low else low + 1)


def color_scale(share: np.ndarray) -> np.ndarray:
    """RGB for shares from 0 (blue) to 1 (red). The colour map's dark ends are left out: shading would hide them."""
    from matplotlib import colormaps

    return colormaps[COLORMAP](0.1 + 0.8 * share.clip(0, 1))[..., :3]
