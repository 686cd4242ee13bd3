"""Scoring without a ground truth: withhold part of a scan, and see how well it is recovered."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from relpu_pyg.evaluation.distances import spacing_cv
from relpu_pyg.evaluation.scores import Scores
from relpu_pyg.geometry.normals import plane_normals
from relpu_pyg.geometry.points import as_points, distinct_rows, nearest

Method = Callable[[np.ndarray, int], np.ndarray]
FEWEST_KEPT = 32
MAX_POINTS = 200_000
PLANE_POINTS = 12


def score_holdout(
    pos: ArrayLike, methods: Method | Mapping[str, Method], ratio: float = 4, seed: int = 0
) -> dict[str, Scores]:
    """Keep a random `1 / ratio` of the scan `pos [N, 3]`, upsample it back, and score against the points withheld.

    A method is `(pos, count) -> pos`. The result has a row `input` for the kept points alone, and one for each
    method, by its name (`model` for a lone callable). `CONVENTIONS` defines the keys; lengths are in the scan's units.
    NaN rows are dropped, and so are duplicates, which would leak withheld points. A scan of more than `MAX_POINTS`
    is cropped to that many around a random point, which keeps its density.
    """
    if not 1.1 <= ratio < np.inf:
        raise ValueError(f"the ratio must be at least 1.1 for a holdout, not {ratio}")
    rng = np.random.default_rng(seed)
    pos = distinct_crop(pos, rng)
    keep = rng.permutation(len(pos)) < round(len(pos) / ratio)
    kept, withheld = pos[keep], pos[~keep]
    if len(kept) < FEWEST_KEPT or len(withheld) < PLANE_POINTS:
        raise ValueError(f"a scan of {len(pos)} distinct points is too small for a holdout at ratio {ratio:g}")
    normals = plane_normals(withheld[nearest(withheld, withheld, PLANE_POINTS)[1]])

    def score(name: str, out: ArrayLike, count: int) -> Scores:
        out = as_points(out, f"the output of {name}")
        if len(out) != count:
            raise ValueError(f"{name} returned {len(out)} points instead of {count}")
        missed, (_, foot) = nearest(out, withheld)[0], nearest(withheld, out)
        return {
            "points": count,
            "missed": float(missed.mean()),
            "missed_p95": float(np.percentile(missed, 95)),
            "off_surface": float(np.abs(((out - withheld[foot]) * normals[foot]).sum(1)).mean()),
            "spacing_cv": spacing_cv(out),
        }

    named = methods if isinstance(methods, Mapping) else {"model": methods}
    rows = {name: score(name, method(kept.copy(), len(pos)), len(pos)) for name, method in named.items()}
    return {"input": score("input", kept, len(kept)), **rows}


def distinct_crop(pos: ArrayLike, rng: np.random.Generator) -> np.ndarray:
    """The distinct, finite points of a scan, or of `MAX_POINTS` around a random one."""
    pos = np.asarray(pos, np.float64)
    if pos.ndim == 2:
        pos = pos[np.isfinite(pos).all(1)]
    pos = as_points(pos, "the scan")
    if len(pos) > MAX_POINTS:
        pos = pos[np.sort(np.square(pos - rng.choice(pos)).sum(1).argpartition(MAX_POINTS)[:MAX_POINTS])]
    return pos[distinct_rows(pos)]
