"""The cell of a point that is on no surface: two straight pieces, each halfway to a neighbour."""

import numpy as np

from relpu_pyg.geometry.curves import tangents
from relpu_pyg.geometry.neighborhoods import Graph

#: A curve's next point lies within this cosine of its tangent, 20 degrees. The next wire's points do not.
ALONG = 0.94


def along_curves(graph: Graph) -> np.ndarray:
    """`[N, 2, 3]`: half the way to the next point on either side. Zero where there is none."""
    offsets = graph.pos[graph.neighbors] - graph.pos[:, None]
    along = np.vecdot(offsets, tangents(graph, np.arange(len(offsets)))[:, None])
    return np.stack([_half_to_first(offsets, side * along > ALONG * graph.distance) for side in (1, -1)], 1)


def within_objects(graph: Graph, group: np.ndarray) -> np.ndarray:
    """The same to the two nearest points of each point's own `group`."""
    offsets = graph.pos[graph.neighbors] - graph.pos[:, None]
    is_own = (group[graph.neighbors] == group[:, None]) & (graph.distance > 0)
    is_own[:, 1:] &= graph.neighbors[:, 1:] != graph.neighbors[:, :-1]  # A few points repeat the farthest.
    return np.stack([_half_to_first(offsets, is_own & (is_own.cumsum(1) == rank)) for rank in (1, 2)], 1)


def _half_to_first(offsets: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    return offsets[np.arange(len(offsets)), allowed.argmax(1)] * allowed.any(1, keepdims=True) / 2


def sample_chords(pos: np.ndarray, chords: np.ndarray, count: np.ndarray) -> np.ndarray:
    """`count` new points for each point, evenly along its `chords [N, 2, 3]`, and none at their ends."""
    length = np.linalg.norm(chords, axis=2)
    on_first = np.rint(count * length[:, 0] / length.sum(1).clip(1e-300)).astype(int)
    counts = np.stack([on_first, count - on_first], 1).ravel()
    chord = np.repeat(np.arange(len(counts)), counts)
    rank = np.arange(len(chord)) - (counts.cumsum() - counts)[chord]
    return pos[chord // 2] + chords.reshape(-1, 3)[chord] * ((rank + 0.5) / counts[chord])[:, None]
