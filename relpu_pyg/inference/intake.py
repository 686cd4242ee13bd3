"""A job's one reading of its input."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from relpu_pyg import io
from relpu_pyg.inference.store import TileStore, pack
from relpu_pyg.inference.tiles import pick_seeds


@dataclass
class Intake:
    """The finite points of a cloud, in its order and its units, and what was learnt in reading them.

    A record in `chunks` has `pos`, `fields`, whether the point is `surface`, and its `row` among those that are.
    """

    chunks: TileStore
    like: io.Cloud  # no points, but the input's fields, types and header
    size: int = 0  # surface points
    aside: int = 0  # points that the file says are not surface
    dropped: int = 0  # points that are not finite
    has_normals: bool = False
    seeds: list[np.ndarray] = field(default_factory=list)  # of the tiling, in the unit of x
    corners: list[np.ndarray] = field(default_factory=list)

    @property
    def scale(self) -> np.ndarray:
        """Factors that bring the three axes to the unit of x."""
        return io.axis_scale(self.like)

    @property
    def bounds(self) -> np.ndarray:
        return np.array([np.min(self.corners, 0), np.max(self.corners, 0)])

    def add(self, number: int, chunk: io.Cloud) -> None:
        finite = np.isfinite(chunk.pos).all(1)
        self.dropped += len(chunk) - int(finite.sum())
        if not finite.any():
            return
        chunk = chunk if finite.all() else chunk[finite]
        pos, surface = chunk.pos.astype(np.float64), io.is_surface(chunk)
        row = self.size + surface.cumsum() - 1
        fields = pack(chunk.fields) if chunk.fields else np.empty(len(chunk), [])
        self.chunks.append(number, pack({"pos": pos, "row": row, "cell": row, "surface": surface, "fields": fields}))
        self.seeds.append(pick_seeds(pos[surface], row[surface]) * self.scale)
        self.corners += [pos.min(0), pos.max(0)]
        self.size += int(surface.sum())
        self.aside += int((~surface).sum())
        self.has_normals = self.has_normals or has_normals(chunk)


def has_normals(cloud: io.Cloud) -> bool:
    """Normals that are all zero are a placeholder."""
    return "normal" in cloud.fields and bool(np.nan_to_num(cloud.fields["normal"]).any())


def warn_of_dropped(dropped: int, left: int, label: str) -> None:
    if dropped:
        warnings.warn(f"{label}dropped {dropped:,} points that are not finite; {left:,} are left", stacklevel=2)


def take_in(chunks: Iterable[io.Cloud], store: TileStore) -> Intake:
    """Put the chunks in the store. A cloud that cannot be measured is refused."""
    intake = None
    for number, chunk in enumerate(chunks):
        if intake is None:
            io.check_units(chunk)
            intake = Intake(store, chunk[np.arange(0)])
        intake.add(number, chunk)
    if intake is None:
        raise ValueError("there are no points")
    if not intake.size:
        raise ValueError(
            "every point is withheld or classed as noise" if intake.aside else "there are no finite points"
        )
    if np.abs(intake.bounds).max() > 1e100:
        raise ValueError("coordinates beyond 1e100 cannot be measured; mark missing points with NaN")
    return intake
