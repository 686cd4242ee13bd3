"""Layers: the parts of a classified cloud that are each upsampled by themselves."""

import numpy as np

from relpu_pyg.geometry.neighborhoods import Graph
from relpu_pyg.geometry.points import nearest

#: LAS's codes. Its model key points are ground too.
GROUND, KEY_POINTS, WIRES = 2, 8, (13, 14)
#: The layer of points that are to stay single.
NO_LAYER = -np.inf
#: A point is scattered if fewer of its 16 neighbours than this, itself included, are of its class.
FEWEST_ALIKE = 4


def find_layers(graph: Graph, classes: np.ndarray) -> np.ndarray:
    """Each point's layer, which is named after a class.

    By themselves, scattered points would pass for a sparse surface. They join the layer that they lie in, or stay
    single if that is ground or wire. Classes that are mostly scattered say nothing of the geometry, and are one layer.
    """
    layer = np.nan_to_num(np.where(classes == KEY_POINTS, GROUND, classes).astype(float))
    is_pure = np.isin(layer, (GROUND, *WIRES))
    is_scattered = ~is_pure & ((layer[graph.neighbors] == layer[:, None]).sum(1) < FEWEST_ALIKE)
    if is_scattered.mean() > 0.5:
        return np.zeros(len(layer))
    if is_scattered.any():
        hosts = np.flatnonzero(~is_scattered)
        host = hosts[nearest(graph.pos[hosts], graph.pos[is_scattered])[1]]
        layer[is_scattered] = np.where(is_pure[host], NO_LAYER, layer[host])
    return layer
