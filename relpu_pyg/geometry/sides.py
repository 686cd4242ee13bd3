"""Which side of a whole cloud its normals face: upwards on terrain, and otherwise outwards."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from relpu_pyg.geometry.normals import SURE, Links, components, find_sheets, spread_signs

#: An open piece faces away from a point this far from the cloud's middle, in sizes of the cloud. It is off the middle
#: in each axis, so that the separate parts of one plane face alike.
INNER_OFFSET = (-0.03, -0.02, -0.25)
#: A cloud is terrain if, seen from above, this share of its surface is not cancelled by an underside. A closed
#: shape has none left. A town may have well under half, if trees have passed the wrong side on to its roofs.
TERRAIN = 1 / 3
#: A surface whose normal rises less than this is a wall, and has no upper side: 84 degrees.
STEEPEST = 0.1


class Sides(NamedTuple):
    """Whether to `reverse` each sheet, and whether the cloud `is_terrain`."""

    reverse: np.ndarray
    is_terrain: bool

    def turn(self, normal: np.ndarray, sheet: np.ndarray, smooth: np.ndarray) -> np.ndarray:
        """The normals of `Sheets` on their final side."""
        normal = np.where(self.reverse[sheet, None], -normal, normal)
        hangs_down = self.is_terrain & ~smooth & (normal[:, 2] < -STEEPEST)
        return np.where(hangs_down[:, None], -normal, normal)


def orient(pos: np.ndarray, normal: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """The normals `[N, 3]` of distinct points with `neighbors [N, k]`, all on one side of the surface."""
    normal, sheet, smooth, links = find_sheets(pos, normal, neighbors)
    area = np.square(pos[neighbors[:, -1]] - pos).sum(1)
    sums = sheet_sums(pos - inner_point(pos), normal, area, sheet, smooth, sheet.max() + 1)
    return choose_sides(sums, links).turn(normal, sheet, smooth)


def inner_point(pos: np.ndarray) -> np.ndarray:
    """The point for a cloud's normals to face away from. Outliers do not move it."""
    low, middle, high = np.percentile(pos, [5, 50, 95], axis=0)
    return middle + np.multiply(INNER_OFFSET, (high - low).max())


def sheet_sums(
    offset: np.ndarray, normal: np.ndarray, area: np.ndarray, sheet: np.ndarray, smooth: np.ndarray, sheets: int
) -> np.ndarray:
    """`[4, sheets]`: the flux of the `offset` from the inner point; the signed and plain area from above; the area."""
    rise = normal[:, 2] * smooth
    return np.array(
        [np.bincount(sheet, area * term, sheets) for term in (np.vecdot(normal, offset), rise, abs(rise), smooth)]
    )


def choose_sides(sums: np.ndarray, links: Links) -> Sides:
    """A closed body faces outwards wherever the inner point is, as its flux is three times its volume."""
    flux, rise, footprint, area = sums
    here, there, disagree, doubt = _surest_links(links, len(flux))
    reverse, body = spread_signs(here, there, disagree, len(flux))
    reverse ^= (np.bincount(body, np.where(reverse, -flux, flux)) < 0)[body]
    rise = np.where(reverse, -rise, rise)
    if footprint.sum() <= STEEPEST * area.sum() or abs(np.bincount(body, rise)).sum() <= TERRAIN * footprint.sum():
        return Sides(reverse, is_terrain=False)
    # A roof's sign may have come to it through a tree, so on terrain each smooth surface looks up by itself.
    surface = components(here[doubt < SURE], there[doubt < SURE], len(flux))
    body_looks_down = (np.bincount(body, rise) < 0)[body]
    own_rise = np.bincount(surface, rise)[surface]
    is_wall = abs(own_rise) <= STEEPEST * np.bincount(surface, area)[surface]
    return Sides(reverse ^ np.where(is_wall, body_looks_down, own_rise < 0), is_terrain=True)


def _surest_links(links: Links, size: int) -> Links:
    """Those of a minimum spanning forest."""
    order = links.doubt.argsort(kind="stable")
    low, high = np.sort([links.here[order], links.there[order]], axis=0).astype(np.int64)
    _, rank = np.unique(low * size + high, return_index=True)
    graph = coo_array((rank + 1.0, (low[rank].astype(np.int32), high[rank].astype(np.int32))), (size, size))
    kept = order[csgraph.minimum_spanning_tree(graph.tocsr()).data.astype(int) - 1]
    return Links(*(column[kept] for column in links))
