"""Metrics that need only clouds."""

import numpy as np
from numpy.typing import ArrayLike

from relpu_pyg.geometry.points import as_points, nearest, nearest_other, radius

THRESHOLD = 0.01


def cloud_distances(pred: ArrayLike, gt: ArrayLike, threshold: float = THRESHOLD) -> dict[str, float]:
    """Compare a predicted cloud with its ground truth.

    `cd` and `hd` follow the PU-GCN evaluator: each cloud is put into the unit ball by itself, distances are squared,
    and the two directions' means (maxima) are added. The rest use the clouds as they are: `cd_raw` is that sum of
    squared means, `chamfer` the average of the two mean distances, `hausdorff` the largest distance, and `fscore`
    the harmonic mean of precision and recall within `threshold` times the ground truth's radius.
    """
    if not 0 < threshold < np.inf:
        raise ValueError(f"the F-score threshold must be positive, not {threshold}")
    pred, gt = as_points(pred, "the prediction"), as_points(gt, "the ground truth")
    unit = _both_ways(*((pos - pos.mean(0)) / radius(pos) for pos in (pred, gt)))
    raw = _both_ways(pred, gt)
    precision, recall = (float(np.mean(gaps <= threshold * radius(gt))) for gaps in raw)
    return {
        "cd": float(sum(np.mean(gaps**2) for gaps in unit)),
        "hd": float(sum(gaps.max() ** 2 for gaps in unit)),
        "cd_raw": float(sum(np.mean(gaps**2) for gaps in raw)),
        "chamfer": float(sum(gaps.mean() for gaps in raw) / 2),
        "hausdorff": float(max(gaps.max() for gaps in raw)),
        "fscore": 2 * precision * recall / (precision + recall) if precision else 0.0,
    }


def spacing_cv(pos: ArrayLike) -> float:
    """Standard deviation over mean of the nearest-neighbour distance: 0 on a lattice, 0.52 on a random surface sample.

    NaN if every point has a duplicate.
    """
    gaps, _ = nearest_other(as_points(pos))
    return float(gaps.std() / gaps.mean()) if gaps.any() else np.nan


def _both_ways(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return nearest(b, a)[0], nearest(a, b)[0]
