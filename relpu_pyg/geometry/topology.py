"""How a mesh's triangles hang together."""

import numpy as np

from relpu_pyg.geometry.normals import components


def edges(faces: np.ndarray) -> np.ndarray:
    """The start, the end and the opposite corner `[3, 3 F]` of each side of each face."""
    return np.stack([np.roll(faces, -i, 1).ravel() for i in range(3)]).astype(np.int64)


def open_edges(faces: np.ndarray) -> np.ndarray:
    """Those `edges` that have one face."""
    corners = edges(faces)
    edge = corners[:2].min(0) * (int(faces.max()) + 1) + corners[:2].max(0)
    _, first, uses = np.unique(edge, return_index=True, return_counts=True)
    return corners[:, first[uses == 1]]


def count_holes(faces: np.ndarray) -> tuple[int, int]:
    """The number of independent loops of open edges, and the number of such edges."""
    a, b, _ = open_edges(faces)
    size = int(faces.max()) + 1
    return len(a) - size + int(components(a, b, size).max()) + 1, len(a)


def is_watertight(faces: np.ndarray) -> bool:
    """Whether each edge has exactly two faces, which run along it in opposite directions."""
    (start, end, _), size = edges(faces), int(faces.max()) + 1
    forwards, backwards = np.sort(start * size + end), np.sort(end * size + start)
    return bool(np.diff(forwards).all() and (forwards == backwards).all())


def unpinched(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mesh with no edge that two sheets share. One of them gets a vertex of its own there, a little to its side."""
    while True:
        (start, end, opposite), size = edges(faces), len(vertices)
        _, slots, uses = np.unique(start * size + end, return_index=True, return_counts=True)
        slots = slots[uses > 1]
        near = np.flatnonzero(np.isin(start, end[slots]))
        touched, halves, middles = set[int](), [], list[np.ndarray]()
        for slot in slots.tolist():
            a, b, c = start[slot], end[slot], opposite[slot]
            backwards = near[(start[near] == b) & (end[near] == a) & (opposite[near] != c)]
            if not len(backwards) or touched & (pair := {slot // 3, backwards[0] // 3}):
                continue
            d, middle = opposite[backwards[0]], size + len(middles)
            middles.append(np.array([0.45, 0.45, 0.05, 0.05]) @ vertices[[a, b, c, d]])
            halves += [(a, middle, c), (middle, b, c), (b, middle, d), (middle, a, d)]
            touched |= pair
        if not middles:
            return vertices, faces
        vertices, faces = np.r_[vertices, middles], np.r_[np.delete(faces, [*touched], 0), halves]


def signed_volume(vertices: np.ndarray, faces: np.ndarray) -> float:
    """That of a watertight mesh. It is negative if the faces look inwards."""
    a, b, c = (vertices - vertices.mean(0))[faces.T]
    return float(np.vecdot(a, np.cross(b, c)).sum() / 6)
