"""What each point of a tile is a part of. Only surfaces and volumes go to a network."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from relpu_pyg.geometry.chords import along_curves, within_objects
from relpu_pyg.geometry.clumps import find_groups, find_repeats, find_small_objects, group_means
from relpu_pyg.geometry.curves import LINED_SHARE, find_curves, on_lines
from relpu_pyg.geometry.layers import NO_LAYER, WIRES, find_layers
from relpu_pyg.geometry.neighborhoods import Graph, build_graph
from relpu_pyg.geometry.outliers import find_hovering
from relpu_pyg.geometry.points import distinct_rows, nearest
from relpu_pyg.geometry.screening import FEWEST_POINTS, find_strays


class Role(IntEnum):
    """A point from `THIN` on has a cell. A thin one's is its chords: it is on a curve, or on a small object."""

    DUPLICATE = 0
    STRAY = 1
    THIN = 2
    SURFACE = 3


class Structure(NamedTuple):
    """For each point: its `role`, its `layer`, its `place [N, 3]`, its `chords [N, 2, 3]` and its `spread`.

    Points that measure one place have their mean as that. `original` is the row that stands for them all.
    """

    role: np.ndarray
    layer: np.ndarray
    place: np.ndarray
    chords: np.ndarray
    original: np.ndarray
    spread: np.ndarray


def find_structure(pos: np.ndarray, row: np.ndarray, classes: np.ndarray | None, bold: bool = False) -> Structure:
    """`row` is each point's in the whole cloud, so that tiles agree. If `bold`, points that hover are strays too."""
    rows, graph, group, original = _places(pos, row)
    layer = np.zeros(len(rows)) if classes is None else find_layers(graph, classes[rows])
    on_line = on_lines(graph)
    is_lined = on_line[~np.isin(layer, WIRES)].sum() > LINED_SHARE * len(rows)

    role, chords = np.full(len(rows), Role.STRAY, np.uint8), np.zeros((len(rows), 2, 3))
    for code in np.unique(layer[layer != NO_LAYER]):
        chosen = layer == code
        part = graph.among(chosen)
        if code in WIRES:
            role[chosen], chords[chosen] = Role.THIN, along_curves(part)
        elif part is graph:
            role, chords = _sort_layer(part, on_line, group, is_lined, bold)
        else:
            role[chosen], chords[chosen] = _sort_layer(part, on_lines(part), find_groups(part), is_lined, bold)
    role[(role == Role.THIN) & ~chords.any((1, 2))] = Role.STRAY

    role = np.where(rows[original] == np.arange(len(pos)), role[original], Role.DUPLICATE).astype(np.uint8)
    return Structure(
        role, layer[original], graph.pos[original], chords[original], rows[original], graph.spread[original]
    )


def _places(pos: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, Graph, np.ndarray, np.ndarray]:
    """A row for each place; the places' graph and groups; and each point's place."""
    by_row = row.argsort()
    rows = by_row[distinct_rows(pos[by_row])]
    original = rows.argsort() if len(rows) == len(pos) else nearest(pos[rows], pos)[1]
    graph = build_graph(pos[rows])
    group = find_groups(graph)
    if (repeat := find_repeats(graph, group)) is not None:
        _, first, place = np.unique(repeat, return_index=True, return_inverse=True)
        rows, original, graph = rows[first], place[original], build_graph(group_means(graph.pos, place))
        group = find_groups(graph)
    return rows, graph, group, original


def _sort_layer(
    graph: Graph, on_line: np.ndarray, group: np.ndarray, is_lined: bool, bold: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's role and chords."""
    role, chords = np.full(len(group), Role.SURFACE, np.uint8), np.zeros((len(group), 2, 3))
    role[find_strays(graph)] = Role.STRAY
    is_curve = find_curves(graph, on_line, is_lined)
    if is_curve.any():
        role[is_curve], chords[is_curve] = Role.THIN, along_curves(graph.among(is_curve))
    is_small = (role == Role.SURFACE) & find_small_objects(group, FEWEST_POINTS) & (not is_lined)
    role[is_small] = Role.THIN

    rest = np.flatnonzero(role == Role.SURFACE)
    if len(rest) >= FEWEST_POINTS and (bold or is_curve.any()):  # What is left of a wire is not a surface either.
        part = graph.among(role == Role.SURFACE)
        role[rest[find_strays(part) | (bold and find_hovering(part))]] = Role.STRAY
    elif len(rest) < FEWEST_POINTS and (len(group) < FEWEST_POINTS or len(rest) < (role == Role.THIN).sum()):
        role[rest] = Role.STRAY
    if is_small.any():
        chords[is_small] = within_objects(graph.among(is_small), group[is_small])
    return role, chords
