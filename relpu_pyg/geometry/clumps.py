"""Tight groups of points with nothing near them: small objects, and one place that was measured many times."""

import numpy as np

from relpu_pyg.geometry.neighborhoods import NEIGHBORS, Graph, build_graph, components, fills_volume

#: The fewest points of a small object, with which it is seldom chance.
FEWEST_IN_OBJECT = 4
#: Groups are repeated measurements only if this share of a cloud's points are in tight ones.
REPEATED_SHARE = 0.8
#: A group is tight if the next is this many of its radii away, as a root mean square.
TIGHT = 6
#: Tighter ones are one place if they lie on a surface, even at random; the tightest are, wherever they lie.
TIGHTER, TIGHTEST = 50, 1000
#: A sensor's rays are regular: the distance to the next differs by less than this share among neighbours. At random
#: the median is a half.
REGULAR = 0.2


def find_groups(graph: Graph) -> np.ndarray:
    """Each point's group: those that it is joined to by neighbours before their last jump in distance."""
    last = graph.last_jump()
    return components(graph.neighbors, np.arange(NEIGHBORS) <= np.where(last > 0, last, NEIGHBORS)[:, None])


def find_repeats(graph: Graph, group: np.ndarray) -> np.ndarray | None:
    """Each point's group if that is one place, measured again and again, and else a new one; None if there are none."""
    size = np.bincount(group)
    if len(size) < NEIGHBORS:
        return None
    centers = build_graph(group_means(graph.pos, group))
    radius = np.sqrt(np.bincount(group, np.square(graph.pos - centers.pos[group]).sum(1)) / size)
    gap = centers.distance[:, 1]
    is_tight = (size > 1) & (gap > TIGHT * radius)
    if size[is_tight].sum() >= REPEATED_SHARE * len(group) and fills_volume(centers.covariances()).mean() < 0.5:
        is_regular = np.median(abs(np.log(gap / gap[centers.neighbors[:, 4]]))) < REGULAR
        is_place = is_tight & (is_regular or np.median(radius[is_tight] / gap[is_tight]) * TIGHTER < 1)
    else:
        is_place = is_tight & (gap > TIGHTEST * radius) & (centers.distance[:, -1] < NEIGHBORS * gap)
    return np.where(is_place[group], group, len(size) + np.arange(len(group))) if is_place.any() else None


def find_small_objects(group: np.ndarray, most: int) -> np.ndarray:
    """Whether each point is in a group of under `most`."""
    size = np.bincount(group)[group]
    return (size >= FEWEST_IN_OBJECT) & (size < most)


def group_means(pos: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For groups that are numbered from 0 without gaps."""
    sums = np.stack([np.bincount(group, column) for column in (pos - pos[0]).T], 1)
    return pos[0] + sums / np.bincount(group)[:, None]
