"""The papers' tables as Markdown, with the published figures beside ours."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from relpu_pyg.evaluation.scores import Scores
from reproduction.effects import effects
from reproduction.markdown import table
from reproduction.plan import Plan, Run, Variant
from reproduction.published import PUBLISHED
from reproduction.results import Method, Results, label
from reproduction.runs import count_parameters, model_arguments

ERRORS = ("cd", "hd", "p2f")
#: A heading, our cell for a method, and the key of the published column, if there is one.
Column = tuple[str, Callable[[Method], str], str | None]


def tables(results: Results) -> Iterator[str]:
    """The sections of the report. Each trains and scores what it needs."""
    plan, test = results.plan, results.test
    methods: list[Method] = ["midpoints", *_runs(plan, "baseline", "widened", "parallel")]

    def main(method: Method) -> Scores:
        disks = not isinstance(method, Run) or (method.seed == 0 and method.variant != "sequential")
        return results.score(method, test[2048], disks)

    def column(title: str, keys: Sequence[str], published: str | None, scale: float = 1000) -> Column:
        return title, lambda method: _cell(main(method), keys, scale), published

    def noisy(points: int, percent: int, stride: int) -> Column:
        shapes = [shape.noisy(percent / 100, seed) for seed, shape in enumerate(test[points])][::stride]
        title = f"{percent}% noise: CD / HD"
        return title, lambda method: _cell(results.score(method, shapes), ERRORS[:2]), f"{points}, {percent}%"

    yield (
        f"Trained on `{Path(plan.train).name}`, and tested on {len(test[2048])} shapes of `{Path(plan.test).name}`. "
        "Errors are multiplied by 1,000, and CD and HD follow the PU-GCN evaluator. The columns headed Paper come "
        "from the papers' own data and budgets."
    )
    first = [Run(name) for name in dict.fromkeys([*plan.backbones, *plan.punets])]
    budget: Column = "Training", lambda method: _budget(plan, method), None
    raw = column("cd_raw", ["cd_raw"], None)
    yield _table("Budgets, and the plain networks at 2,048 points", ["repeated", "midpoints", *first], budget, raw)
    yield from effects(results)

    sparse: Column = "512: CD / HD / P2F", lambda method: _cell(results.score(method, test[512]), ERRORS), "512"
    yield _table("Table 1: 512 and 2,048 input points", methods, sparse, column("2,048: CD / HD / P2F", ERRORS, "2048"))
    keys = [f"uniformity_{percent}" for percent in (0.4, 0.6, 0.8, 1.0, 1.2)]
    uniformity = column("At 0.4 / 0.6 / 0.8 / 1.0 / 1.2%", keys, "uniformity")
    parameters: Column = "Parameters", lambda method: _parameters(plan, method), "parameters"
    yield _table("Table 2: uniformity and parameters", methods, uniformity, parameters)
    cad: Column = "CD / HD", lambda m: _cell(results.score(m, results.cad, False, results.cad_train), ERRORS[:2]), "abc"
    yield _table(f"Table 3: {results.cad_title} ({len(results.cad)} shapes of 512 points)", methods, cad)
    for number, points, stride in (4, 512, 1), (5, 2048, plan.noise_stride):
        title = f"Table {number}: noise at {points:,} points ({len(test[points][::stride])} shapes)"
        yield _table(title, methods, noisy(points, 1, stride), noisy(points, 2, stride))
    both = _runs(plan, "sequential", "parallel")
    yield _table("Table 6: ReLPU- against ReLPU at 2,048 points", both, column("CD / HD / P2F", ERRORS, "2048"))
    nuc = column("NUC at 0.2 / 0.6 / 1.0%", ["nuc_0.2", "nuc_0.6", "nuc_1.0"], "nuc", 1)
    deviation = column("Deviation x 100: mean / std", ["p2f", "p2f_std"], "deviation", 100)
    yield _table("PU-Net's table at 2,048 points", ["repeated", "midpoints", *plan.punet_runs()], nuc, deviation)


def _runs(plan: Plan, *variants: Variant) -> list[Run]:
    return [Run(name, variant) for name in plan.backbones for variant in variants if variant in plan.variants(name)]


def _cell(scores: Scores, keys: Sequence[str], scale: float = 1000) -> str:
    values = (scale * scores.get(key, math.nan) for key in keys)
    return " / ".join("-" if math.isnan(value) else f"{value:.3f}" for value in values)


def _parameters(plan: Plan, method: Method) -> str:
    return f"{count_parameters(**model_arguments(plan, method)):,}" if isinstance(method, Run) else ""


def _budget(plan: Plan, method: Method) -> str:
    if not isinstance(method, Run):
        return ""
    budget = plan.budget_of(method.backbone)
    epochs = sum(budget.stage_epochs())
    length = f"{epochs} epochs"
    if budget.per_epoch:
        length = f"{epochs * math.ceil(budget.per_epoch / budget.batch_size):,} steps"
    patches = budget.batch_size * budget.patches
    return f"{length}, {patches} patch{'es' * (patches > 1)} a step, {budget.optimizer.title()} at {budget.lr:g}"


def _table(title: str, methods: Sequence[Method], *columns: Column) -> str:
    rows = [["Model"], *([label(method)] for method in methods)]
    for heading, cell, published in columns:
        rows[0] += [heading, "Paper"] if published else [heading]
        for row, method in zip(rows[1:], methods, strict=True):
            row += [cell(method), PUBLISHED[published].get(label(method), "")] if published else [cell(method)]
    return table(title, rows)
