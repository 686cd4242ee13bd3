"""Points that belong to no surface, for users who ask to have them removed. It is bolder than `screening`."""

import numpy as np

from relpu_pyg.geometry.neighborhoods import NEIGHBORS, Graph
from relpu_pyg.geometry.normals import plane_normals
from relpu_pyg.geometry.points import nearest

#: A point is suspect if its neighbours are this many times further from it than one of them is from its own. The tail
#: of a noisy surface and an open border stay under that.
SUSPECT = 2
#: A suspect is off the surface if it lies this steeply over it, as a sine. A sparser part of it runs straight on.
STEEP = 0.5


def find_hovering(graph: Graph) -> np.ndarray:
    """Whether each point hovers off a surface."""
    pos, spread = graph.pos, graph.spread
    is_suspect = spread > SUSPECT * spread[graph.neighbors].min(1)
    sound, hovers = np.flatnonzero(~is_suspect), np.zeros(len(pos), bool)
    if len(sound) >= NEIGHBORS:
        gap, near = nearest(pos[sound], pos[is_suspect])
        below = sound[near]
        height = abs(np.vecdot(pos[is_suspect] - pos[below], plane_normals(pos[graph.neighbors[below]])))
        hovers[is_suspect] = height > np.maximum(STEEP * gap, spread[below])
    return hovers
