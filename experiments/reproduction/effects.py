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
    for error in ERRORS:
        rows = [["Control", "Interval over", *kinds]]
        for name in plan.backbones:
            seeds = plan.seeds.get(name, 1)
            relpu = Run(name, "parallel")
            for control in (Run(name, variant) for variant in plan.variants(name) if variant != "parallel"):
                cells = [
                    _cell(_errors(results, relpu, shapes, error), _errors(results, control, shapes, error))
                    for shapes in kinds.values()
                ]
                rows.append([control.label, f"{seeds} seeds" if seeds > 1 else "shapes", *cells])
        yield table(f"Change in {error}", rows)


def paired_difference(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The mean of `a - b`, and the half-width of its 95% interval by Student's t."""
    return float(np.mean(a - b)), float(stats.t.ppf(0.975, len(a) - 1) * stats.sem(a - b))


def _errors(results: Results, run: Run, shapes: Sequence[Shape], error: str) -> np.ndarray:
    """The mean error of each of the run's seeds, or with one, each shape's. A seed's variants saw the same samples."""
    dataset = results.cad_train if shapes is results.cad else None
    runs = [run._replace(seed=seed) for seed in range(results.plan.seeds.get(run.backbone, 1))]
    scores = [results.shape_scores(seeded, shapes, dataset=dataset).values() for seeded in runs]
    values = np.array([[row.get(error, np.nan) for row in rows] for rows in scores])
    return values.mean(1) if len(runs) > 1 else values[0]


def _cell(relpu: np.ndarray, control: np.ndarray) -> str:
    if len(relpu) < 2 or np.isnan(relpu).any():
        return "-"
    gap, half = np.array(paired_difference(relpu, control)) * 100 / control.mean()
    return f"{gap:+.1f} ± {half:.1f}" + (" *" if abs(gap) > half else "")
