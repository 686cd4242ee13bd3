"""Normals with one side over all of a cloud's tiles."""

from collections.abc import Sequence

import numpy as np
import torch

from relpu_pyg import io, ops
from relpu_pyg.geometry.normals import Links, Sheets, find_sheets, vote
from relpu_pyg.geometry.sides import choose_sides, inner_point, sheet_sums
from relpu_pyg.inference.describing import nearest_cell
from relpu_pyg.inference.sensor import face_sensors, find_sensors
from relpu_pyg.inference.store import pack
from relpu_pyg.inference.tiled import TiledCloud

#: The neighbours to which a normal's sign can spread: enough to keep a random sample in one piece.
SIGN_NEIGHBORS = 16


def tile_sheets(described: np.ndarray, at: str) -> Sheets:
    """The `Sheets` of a tile's cells, which lie `at` that column. A point without a cell gets the nearest one's row."""
    rows, nearest = nearest_cell(described)
    pos = described[at][rows]
    neighbors = ops.knn(torch.from_numpy(pos), 1 + SIGN_NEIGHBORS).index[:, 1:].numpy()
    sheets = find_sheets(pos, described["axis"][rows].astype(np.float32), neighbors)
    return Sheets(sheets.normal[nearest], sheets.sheet[nearest], sheets.smooth[nearest], sheets.links)


class CloudNormals:
    """Takes each tile's `Sheets` in `add`. After `settle`, `store` has each point's `normal`.

    A tile's halo is another's own, so the two have both oriented those points, and that tells whether they agree.
    """

    def __init__(self, tiles: TiledCloud, sensor: Sequence[float] | None) -> None:
        self.tiles, self.sensors = tiles, find_sensors(tiles.intake, sensor)
        self.inside = inner_point(tiles.sample)
        self.own, self.halo, self.store = tiles.new_store(), tiles.new_store(), tiles.new_store()
        self.sums: list[np.ndarray] = []
        self.links: list[Links] = []
        self.sheets = 0

    def add(self, tile: int, sheets: Sheets, area: np.ndarray) -> None:
        """`area` is that of each of the tile's own points."""
        (normal, sheet, smooth, links), own, count = sheets, len(area), int(sheets.sheet.max()) + 1
        offset = self.tiles.points[tile]["pos"] - self.inside
        self.sums.append(sheet_sums(offset, normal[:own], area, sheet[:own], smooth[:own], count))
        self.links.append(links._replace(here=links.here + self.sheets, there=links.there + self.sheets))
        records = pack({"normal": normal, "sheet": sheet + self.sheets, "smooth": smooth})
        self.own.append(tile, records[:own])
        self.halo.append(tile, records[own:])
        self.sheets += count

    def settle(self) -> None:
        links = [*self.links, *(seam for tile in range(len(self.tiles)) for seam in self._seams(tile))]
        sides = choose_sides(np.hstack(self.sums), Links(*map(np.concatenate, zip(*links, strict=True))))
        for tile, own in enumerate(self.own):
            self.store.append(tile, pack({"normal": sides.turn(own["normal"], own["sheet"], own["smooth"])}))

    def of(self, points: np.ndarray) -> np.ndarray:
        """The normals of some of the intake's records. What is not surface faces up."""
        normal = np.tile(np.array([0, 0, 1], np.float32), (len(points), 1))
        normal[points["surface"]] = self.tiles.look_up(self.store, points[points["surface"]])["normal"]
        return normal

    def facing_sensors(self, cloud: io.Cloud) -> io.Cloud:
        if self.sensors is not None:
            face_sensors(cloud, self.sensors, self.tiles.intake.scale)
        return cloud

    def _seams(self, tile: int) -> list[Links]:
        """The sure links, where both tiles find the surface smooth; and the doubtful ones."""
        own, records = self.tiles.with_halo(tile, self.own)
        ours, theirs = self.halo[tile], records[own:]
        here, there, agreement = ours["sheet"], theirs["sheet"], np.vecdot(ours["normal"], theirs["normal"])
        smooth = ours["smooth"] & theirs["smooth"]
        return [vote(here[smooth], there[smooth], agreement[smooth], least_doubt=0), vote(here, there, agreement)]
