"""Invented points and holes: a dense scan is thinned far, so that the rest says where matter is and is not."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from relpu_pyg.evaluation.holdout import FEWEST_KEPT, Method, distinct_crop
from relpu_pyg.evaluation.scores import Scores
from relpu_pyg.geometry.points import as_points, nearest

#: One of this many parts is the input, and is upsampled by the ratio. Another is a second measurement.
PARTS, RATIO = 16, 4
#: In local spacings: an output this far from the truth is invented, and truth this far from the output is a hole.
INVENTED, HOLE = 0.5, 0.75
#: The local spacing is the mean distance to a ring of neighbours, as a median over some more.
RING, SMOOTHED = 6, 12


def score_scene(pos: ArrayLike, methods: Mapping[str, Method], seed: int = 0) -> dict[str, Scores]:
    """`invented` and `holes`, in percent, of each method on a sixteenth of the scan; NaN if that is too few points.

    The truth is fourteen other sixteenths. The row `input` scores the last one, as a real measurement. The scan is
    prepared as by `score_holdout`.
    """
    rng = np.random.default_rng(seed)
    pos = rng.permutation(distinct_crop(pos, rng))
    kept, second, truth = np.split(pos, [len(pos) // PARTS, 2 * len(pos) // PARTS])
    if len(kept) < FEWEST_KEPT:
        return {name: {"invented": np.nan, "holes": np.nan} for name in ("input", *methods)}

    def score(out: np.ndarray) -> Scores:
        return {
            "invented": 100 * float(np.mean(in_spacings(out, truth, kept) > INVENTED)),
            "holes": 100 * float(np.mean(in_spacings(truth, out, kept) > HOLE)),
        }

    outputs = {name: as_points(method(kept.copy(), RATIO * len(kept)), name) for name, method in methods.items()}
    return {name: score(out) for name, out in ({"input": second} | outputs).items()}


def in_spacings(pos: np.ndarray, others: np.ndarray, sparse: np.ndarray) -> np.ndarray:
    """The distance from each of `pos` to the nearest of `others`, in the local spacing of `sparse`."""
    distance, index = nearest(sparse, sparse, SMOOTHED)
    spacing = np.median(distance[:, 1 : 1 + RING].mean(1)[index], 1)
    return nearest(others, pos)[0] / spacing[nearest(sparse, pos)[1]]
