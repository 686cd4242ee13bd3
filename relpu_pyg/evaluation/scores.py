"""All the metrics of one shape, and their summary over many."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from relpu_pyg.evaluation.disks import disk_scores
from relpu_pyg.evaluation.distances import THRESHOLD, cloud_distances, spacing_cv
from relpu_pyg.geometry.points import as_points
from relpu_pyg.geometry.surface import Surface

Scores = dict[str, float]


def score_shape(
    pred: ArrayLike,
    gt: ArrayLike | None = None,
    mesh: Surface | None = None,
    *,
    disks: bool = True,
    threshold: float = THRESHOLD,
    seed: int = 0,
) -> Scores:
    """Score `pred [N, 3]`. No value is scaled; `CONVENTIONS` defines each.

    `points` and `spacing_cv` are always there. `gt [M, 3]` adds the keys of `cloud_distances`. `mesh` adds `p2f` and
    `p2f_std`, and with `disks` also the slower `uniformity_P`, `nuc_P` and `density_P`, whose disks `seed` places.
    """
    pred = as_points(pred, "the prediction")
    scores: Scores = {"points": len(pred)}
    if gt is not None:
        scores |= cloud_distances(pred, gt, threshold)
    scores["spacing_cv"] = spacing_cv(pred)
    if mesh is not None:
        projection = mesh.project(pred)
        scores |= {"p2f": float(projection.distance.mean()), "p2f_std": float(projection.distance.std())}
        if disks:
            scores |= disk_scores(mesh, projection, seed)
    return scores


def mean_scores(shapes: Iterable[Scores]) -> Scores:
    """Summarise shapes as the papers do: `p2f` and `p2f_std` pool all points, NUC pools all disks, the rest average."""
    rows = list(shapes)
    if not rows or any(row.keys() != rows[0].keys() for row in rows):
        raise ValueError("a summary needs one or more shapes, all with the same metrics")
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    mean = {key: float(column.mean()) for key, column in columns.items()}
    pools = [(key.replace("nuc", "density"), key, None) for key in columns if key.startswith("nuc_")]
    for center, spread, weights in [*pools, ("p2f", "p2f_std", columns["points"])]:
        if center in columns:
            mean[center] = float(np.average(columns[center], weights=weights))
            variance = columns[spread] ** 2 + (columns[center] - mean[center]) ** 2
            mean[spread] = float(np.sqrt(np.average(variance, weights=weights)))
    return mean
