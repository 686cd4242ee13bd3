"""Points that belong to no surface, for users who ask to have them removed. It is bolder than `screening`."""

import numpy as np

from relpu_pyg.geometry.normals import plane_normals
from relpu_pyg.geometry.points import nearest

NEIGHBORS = 16
#: A point is suspect if its neighbours are this many times further from it than one of them is from its own. The tail
#: of a noisy surface and an open border stay under that.
SUSPECT = 2
#: A suspect is off the surface if it lies this steeply over it, as a sine. A sparser part of it runs straight on.
STEEP = 0.5
#: Points are dust if they are this many times further apart than is usual, and fill a volume.
DUST = 8
#: They do so if, about most of them, the least variance is this share of the greatest.
VOLUME = 0.1


def find_outliers(pos: np.ndarray) -> np.ndarray:
    """For each of the distinct points, whether it hovers off a surface, or lies among others that are far apart."""
    if len(pos) <= NEIGHBORS:
        return np.zeros(len(pos), bool)
    distance, index = nearest(pos, pos, NEIGHBORS)
    spread = distance.mean(1)
    is_sparse, in_volume = spread > DUST * np.median(spread), np.zeros(len(pos), bool)
    around = pos[index[is_sparse]] - pos[is_sparse, None]
    variances = np.linalg.eigvalsh(around.mT @ around)
    in_volume[is_sparse] = variances[:, 0] > VOLUME * variances[:, 2]
    is_outlier = is_sparse & (2 * in_volume[index].sum(1) > is_sparse[index].sum(1))

    is_suspect = spread > SUSPECT * spread[index].min(1)
    sound = np.flatnonzero(~is_suspect & ~is_outlier)
    if len(sound) >= NEIGHBORS:
        gap, near = nearest(pos[sound], pos[is_suspect], NEIGHBORS)
        below = sound[near[:, 0]]
        height = abs(np.vecdot(pos[is_suspect] - pos[below], plane_normals(pos[index[below]])))
        is_outlier[is_suspect] |= height > np.maximum(STEEP * gap[:, 0], spread[below])
    return is_outlier
