"""The paper's claim, tested: how ReLPU's errors differ from its controls', on each kind of input."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from relpu_pyg.evaluation.model import Shape
from reproduction import sets
from reproduction.markdown import table
from reproduction.plan import Run
from reproduction.results import Results

ERRORS = ("cd_raw", "p2f", "hd")
NOTE = (
    "Each cell is ReLPU's error less that of a control on the same backbone, as a percentage of the control's, with "
    "its 95% interval. Below zero favours ReLPU, and * marks an interval that leaves out zero. An interval over "
    "shapes leaves out the variation between seeds."
)


def effects(results: Results) -> Iterator[str]:
    """A table for each error, with a row for each control and a column for each kind of input."""
    plan, even = results.plan, results.test[2048]
    kinds = {
        "Even": even,
        "Sparse": results.test[512],
        "Random": sets.with_inputs(even, plan.test, "random_2048"),
        "1% noise": [shape.noisy(0.01, seed) for seed, shape in enumerate(even)],
        "Scan lines": sets.with_inputs(even, plan.test, "lines_2048"),
        "CAD parts": results.cad,
    }
    kinds = {kind: shapes for kind, shapes in kinds.items() if shapes}
    yield f"### Where ReLPU helps\n\n{NOTE}"
    tables = {error: [["Control", "Interval over", *kinds]] for error in ERRORS}
    for name in plan.backbones:
        seeds = plan.seeds.get(name, 1)
        runs = [Run(name, variant) for variant in plan.variants(name)]
        errors = {run: [_errors(results, run, seeds, shapes) for shapes in kinds.values()] for run in runs}
        relpu = errors.pop(Run(name, "parallel"))
        for control, theirs in errors.items():
            for error, rows in tables.items():
                cells = [_cell(a[error], b[error]) for a, b in zip(relpu, theirs, strict=True)]
                rows.append([control.label, f"{seeds} seeds" if seeds > 1 else "shapes", *cells])
    for error, rows in tables.items():
        yield table(f"Change in {error}", rows)


def paired_difference(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The mean of `a - b`, and the half-width of its 95% interval by Student's t."""
    return float(np.mean(a - b)), float(stats.t.ppf(0.975, len(a) - 1) * stats.sem(a - b))


def _errors(results: Results, run: Run, seeds: int, shapes: Sequence[Shape]) -> dict[str, np.ndarray]:
    """Each error's mean for each seed, or with one seed, for each shape. A seed's variants saw the same samples."""
    dataset = results.cad_train if shapes is results.cad else None
    scores = [results.shape_scores(run._replace(seed=seed), shapes, dataset=dataset).values() for seed in range(seeds)]
    values = np.array([[[row.get(key, np.nan) for row in rows] for rows in scores] for key in ERRORS])
    return dict(zip(ERRORS, values.mean(2) if seeds > 1 else values[:, 0], strict=True))


def _cell(relpu: np.ndarray, control: np.ndarray) -> str:
    if len(relpu) < 2 or np.isnan(relpu).any():
        return "-"
    gap, half = np.array(paired_difference(relpu, control)) * 100 / control.mean()
    return f"{gap:+.1f} ± {half:.1f}" + (" *" if abs(gap) > half else "")
