"""The paper's claim, tested: how ReLPU's errors differ from its controls', on each kind of input."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from relpu_pyg.evaluation.model import Shape
from reproduction import sets
from reproduction.markdown import table
from reproduction.plan import NAMES, Run
from reproduction.results import Results

ERRORS = ("cd_raw", "p2f", "hd")
NOTE = (
    "Each cell is ReLPU's error less the control's, as a percentage of the control's, with its 95% interval. Below "
    "zero favours ReLPU, and * marks an interval that leaves out zero."
)


def effects(results: Results) -> Iterator[str]:
    """A table for each backbone, with a row for each kind of input and each control."""
    plan, even = results.plan, results.test[2048]
    kinds = {
        "Even": even,
        "Sparse": results.test[512],
        "Random": sets.with_inputs(even, plan.test, "random_2048"),
        "1% noise": [shape.noisy(0.01, seed) for seed, shape in enumerate(even)],
        "Scan lines": sets.with_inputs(even, plan.test, "lines_2048"),
        "CAD parts": results.cad,
    }
    yield f"### Where ReLPU helps\n\n{NOTE}"
    for name in plan.backbones:
        seeds = plan.seeds.get(name, 1)
        rows = [["Input", "Control", *ERRORS]]
        for kind, shapes in kinds.items():
            if not shapes:
                continue
            dataset = results.cad_train if shapes is results.cad else None
            errors = {
                variant: _errors(results, [Run(name, variant, seed) for seed in range(seeds)], shapes, dataset)
                for variant in plan.variants(name)
            }
            relpu = errors.pop("parallel")
            for variant, control in errors.items():
                rows.append([kind, Run(name, variant).label, *map(_cell, relpu, control)])
        pairs = f"{seeds} seeds" if seeds > 1 else "shapes, so without the variation between seeds"
        yield table(f"The second encoder on {NAMES.get(name, name)}: intervals over {pairs}", rows)


def paired_difference(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The mean of `a - b`, and the half-width of its 95% interval by Student's t."""
    return float(np.mean(a - b)), float(stats.t.ppf(0.975, len(a) - 1) * stats.sem(a - b))


def _errors(results: Results, runs: list[Run], shapes: Sequence[Shape], dataset: str | None) -> np.ndarray:
    """`[errors, pairs]`: the mean of each run, or with one run, each shape. A seed's variants saw the same samples."""
    scores = [results.shape_scores(run, shapes, dataset=dataset).values() for run in runs]
    values = np.array([[[row.get(key, np.nan) for row in rows] for rows in scores] for key in ERRORS])
    return values.mean(2) if len(runs) > 1 else values[:, 0]


def _cell(relpu: np.ndarray, control: np.ndarray) -> str:
    if len(relpu) < 2 or np.isnan(relpu).any():
        return "-"
    gap, half = np.array(paired_difference(relpu, control)) * 100 / control.mean()
    return f"{gap:+.1f} ± {half:.1f}" + (" *" if abs(gap) > half else "")
