"""The training queue: each network's stages, trained once and kept as weights files."""

import hashlib
import json
import time
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from relpu_pyg.models import create_model, describe_weights, list_pretrained, load_model, save_model
from relpu_pyg.models.checkpoint import weights_path
from relpu_pyg.training import TrainConfig, train
from relpu_pyg.training.config import PairConfig
from reproduction.plan import STAGES, Plan, Run


class Stage(NamedTuple):
    """One of a run's `STAGES`, numbered from 0. Runs share the stages in which their networks are still the same."""

    run: Run
    number: int

    def previous(self) -> "Stage | None":
        """The stage that this one continues. The first is plain for all, and ReLPU is ReLPU- until the last."""
        if self.number == 0:
            return None
        run = self.run
        if run.variant == "parallel":
            run = run._replace(variant="sequential")
        elif run.variant == "sequential" and self.number == 1:
            run = run._replace(variant="baseline")
        return Stage(run, self.number - 1)


def count_parameters(**model: Any) -> int:
    """The size of `create_model(**model)`."""
    return sum(parameter.numel() for parameter in create_model(**model).parameters())


@cache
def matching_width(backbone: str) -> float:
    """The `width` at which the baseline's parameter count is nearest to ReLPU's."""
    goal = count_parameters(name=backbone, mode="parallel")

    def excess(thousandths: int) -> int:
        return count_parameters(name=backbone, mode="baseline", width=thousandths / 1000) - goal

    low, high = 1000, 2000
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if excess(middle) < 0 else (low, middle)
    return min(low, high, key=lambda width: abs(excess(width))) / 1000


def model_arguments(plan: Plan, run: Run) -> dict[str, Any]:
    """The arguments of `create_model` for the run."""
    options = plan.budget_of(run.backbone).model
    if run.variant == "widened":
        return {"name": run.backbone, "mode": "baseline", "width": matching_width(run.backbone), **options}
    return {"name": run.backbone, "mode": run.variant, **options}


def trained(plan: Plan, run: Run, dataset: str | None = None) -> Path:
    """The run's final weights on `dataset`, by default the plan's. What is missing is trained or resumed."""
    return _trained(replace(plan, train=dataset or plan.train), Stage(run, STAGES - 1))


def _trained(plan: Plan, stage: Stage) -> Path:
    recipe = _recipe(plan, stage)
    for shipped in list_pretrained():
        if describe_weights(shipped)["card"].get("recipe") == recipe:
            return weights_path(shipped)
    run = stage.run
    name = f"{run.backbone}-{run.variant}-seed{run.seed}-stage{stage.number + 1}-{recipe}"
    kept = Path(plan.weights or Path(plan.out) / "weights") / f"{name}.safetensors"
    if kept.exists():
        return kept

    previous = stage.previous()
    start = _trained(plan, previous) if previous else None
    out = Path(plan.out) / "runs" / name
    config = replace(_config(plan, stage), out=str(out), warm_start=str(start) if start else None)
    print(f"Training {run.label}, seed {run.seed}, stage {stage.number + 1} of {STAGES}, on {plan.train}", flush=True)
    weights, seconds = _train_and_time(config)

    before = describe_weights(start)["card"] if start else {"steps": 0, "cpu_seconds": 0}
    card = plan.card | {
        "recipe": recipe,
        "steps": before["steps"] + describe_weights(weights)["card"]["steps"],
        "cpu_seconds": before["cpu_seconds"] + round(seconds),
    }
    save_model(load_model(weights), kept, card, half=True)
    return kept


def _train_and_time(config: TrainConfig) -> tuple[Path, float]:
    """The weights, and the processor time of all the attempts at this run."""
    clock = Path(config.out) / "cpu_seconds.txt"
    earlier = float(clock.read_text()) if clock.exists() else 0.0
    began = time.process_time()
    try:
        weights = train(config)
    finally:
        seconds = earlier + time.process_time() - began
        if clock.parent.exists():
            clock.write_text(str(seconds))
    return weights, seconds


def _config(plan: Plan, stage: Stage) -> TrainConfig:
    """The stages make one schedule: the rate holds, or goes on decaying, and cools down only in the last."""
    budget = plan.budget_of(stage.run.backbone)
    epochs = budget.stage_epochs()
    pairs = PairConfig(
        plan.train,
        plan.root,
        shapes=16 * plan.generated,
        inputs=budget.inputs,
        patches=budget.patches,
        per_epoch=budget.per_epoch,
        **plan.pairs,
    )
    return TrainConfig(
        model=model_arguments(plan, stage.run),
        pairs=pairs,
        epochs=epochs[stage.number],
        batch_size=budget.batch_size,
        precision=budget.precision,
        optimizer=budget.optimizer,
        lr=budget.lr * (1 - (budget.lr_decay or 0)) ** sum(epochs[: stage.number]),
        cooldown=1.0 if stage.number == STAGES - 1 else 0.0,
        lr_decay=budget.lr_decay,
        weight_decay=budget.weight_decay,
        clip=budget.clip,
        plane_weight=budget.plane_weight if stage.number else 0.0,
        seed=STAGES * stage.run.seed + stage.number,  # The variants of one seed see the same samples.
        accelerator=plan.accelerator,
    )


def _recipe(plan: Plan, stage: Stage) -> str:
    """A short name for all that decides a stage's weights, so that other settings never pick them up."""
    budget = asdict(plan.budget_of(stage.run.backbone))
    if stage.number == 0:
        del budget["plane_weight"]
    settings = [stage, budget, plan.pairs, _describe_data(plan)]
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]


def _describe_data(plan: Plan) -> Any:
    """What tells training sets apart, wherever they lie."""
    if plan.train == "generated":
        return plan.generated
    source = Path(plan.train)
    return _content_digest(source) if source.exists() else plan.train


@cache
def _content_digest(source: Path) -> str:
    digest = hashlib.sha256()
    for path in [source] if source.is_file() else sorted(source.rglob("*")):
        if path.is_file():
            digest.update(path.relative_to(source).as_posix().encode(errors="replace") + path.read_bytes())
    return digest.hexdigest()
