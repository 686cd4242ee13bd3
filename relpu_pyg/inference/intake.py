"""A job's one reading of its input."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from relpu_pyg import io
from relpu_pyg.inference.store import TileStore, pack
from relpu_pyg.inference.tiles import pick_seeds
from relpu_pyg.io.partners import some_names

#: float32 is kept if its grid is this many times finer than the new points' spacing.
GRID_MARGIN = 50
#: The points of a chunk that are worked on at once. The heap would keep what more took, while the tiles run.
PIECE_POINTS = 65_536


@dataclass
class Intake:
    """The points of a cloud, in its order and its units, and what was learnt in reading them.

    A record in `chunks` has `pos`, `fields`, whether the point is `surface`, and its `row` among those that are.
    """

    chunks: TileStore
    like: io.Cloud  # no points, but the input's fields, types and header
    classes: Sequence[int] | None  # the only ones that count as surface
    keeps_rows: bool  # whether points that are not finite are in `chunks`
    size: int = 0  # surface points
    aside: int = 0  # points that the file says are not surface, or that are of other classes
    others: int = 0  # those of other classes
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

    def dtype_for(self, spacing: float, farthest: float) -> np.dtype:
        """That of the input, unless points `spacing` apart would snap to float32's grid: 0.5 m at a UTM northing."""
        resolves = farthest * float(np.finfo(np.float32).eps) < spacing / GRID_MARGIN
        return self.like.pos.dtype if resolves else np.dtype(np.float64)

    def warn(self, label: str) -> None:
        """Of what is left out."""
        header, noise = self.like.header, self.aside - self.others
        warn_of_dropped(self.dropped, self.size + self.aside, label)
        if noise and not (header and header.las):  # Elsewhere the classes need not be LAS's.
            note = f"{noise:,} points are withheld or of LAS's noise classes 7 and 18, and pass through unchanged"
            warnings.warn(label + note, stacklevel=2)

    def add(self, number: int, chunk: io.Cloud) -> None:
        finite = np.isfinite(chunk.pos).all(1)
        self.dropped += len(chunk) - int(finite.sum())
        if not (self.keeps_rows or finite.all()):
            chunk, finite = chunk[finite], finite[finite]
        if not len(chunk):
            return
        pos, surface = chunk.pos.astype(np.float64), io.is_surface(chunk) & finite
        if self.classes is not None:
            chosen = np.isin(chunk.fields["classification"], self.classes)
            surface &= chosen
            self.others += int((~chosen).sum())
        row = self.size + surface.cumsum() - 1
        fields = pack(chunk.fields) if chunk.fields else np.empty(len(chunk), [])
        self.chunks.append(number, pack({"pos": pos, "row": row, "cell": row, "surface": surface, "fields": fields}))
        self.seeds.append(pick_seeds(pos[surface], row[surface]) * self.scale)
        if len(placed := pos if finite.all() else pos[finite]):
            self.corners += [placed.min(0), placed.max(0)]
        self.size += int(surface.sum())
        self.aside += int((finite & ~surface).sum())
        self.has_normals = self.has_normals or has_normals(chunk)


def has_normals(cloud: io.Cloud) -> bool:
    """Normals that are all zero are a placeholder."""
    return "normal" in cloud.fields and bool(np.nan_to_num(cloud.fields["normal"]).any())


def warn_of_dropped(dropped: int, left: int, label: str) -> None:
    if dropped:
        warnings.warn(f"{label}dropped {dropped:,} points that are not finite; {left:,} are left", stacklevel=2)


def pieces(count: int) -> list[slice]:
    return [slice(start, start + PIECE_POINTS) for start in range(0, count, PIECE_POINTS)]


def take_in(
    chunks: Iterable[io.Cloud], store: TileStore, classes: Sequence[int] | None = None, keep_rows: bool = False
) -> Intake:
    """Put the chunks in the store. A cloud that cannot be measured is refused."""
    intake = None
    for number, chunk in enumerate(chunks):
        if intake is None:
            io.check_units(chunk)
            if classes is not None and np.ndim(chunk.fields.get("classification", 0)) != 1:
                raise ValueError(
                    f"classes need a field `classification`; the fields are: {', '.join(chunk.fields) or 'none'}"
                )
            intake = Intake(store, chunk[np.arange(0)], classes, keep_rows)
        for rows in pieces(len(chunk)):
            intake.add(number, chunk[rows])
    if intake is None:
        raise ValueError("there are no points")
    if intake.others and intake.others == intake.size + intake.aside:
        present = {code for chunk in store for code in np.unique(chunk["fields"]["classification"]).tolist()}
        raise ValueError(
            f"no point is of the chosen classes; there are {some_names([f'{code:g}' for code in sorted(present)])}"
        )
    if not intake.size:
        raise ValueError(
            "every point is withheld or classed as noise" if intake.aside else "there are no finite points"
        )
    if np.abs(intake.bounds).max() > 1e100:
        raise ValueError("coordinates beyond 1e100 cannot be measured; mark missing points with NaN")
    return intake
