"""Training what is missing."""

import hashlib
import json
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from relpu_pyg.models import create_model
from relpu_pyg.reproduction.plan import Plan, Run
from relpu_pyg.training import TrainConfig, train
from relpu_pyg.training.config import PairConfig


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


def model_arguments(run: Run) -> dict[str, Any]:
    if run.variant == "widened":
        return {"name": run.backbone, "mode": "baseline", "width": matching_width(run.backbone)}
    if run.variant == "identity":
        return {"name": run.backbone, "mode": "baseline", "identity_start": True}
    return {"name": run.backbone, "mode": run.variant}


def digest(*settings: Any) -> str:
    """A short name for settings. Results are stored under it, so that other settings never pick them up."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest()[:8]


def trained(plan: Plan, run: Run, dataset: str | None = None) -> Path:
    """The run's weights on `dataset`, by default the plan's. It is trained or resumed unless it has finished."""
    dataset, budget, model = dataset or plan.train, asdict(plan.budget_of(run.backbone)), model_arguments(run)
    shapes = 16 * plan.generated
    source = (
        (dataset, shapes) if dataset == "generated" else Path(dataset).resolve() if Path(dataset).exists() else dataset
    )
    out = Path(plan.out) / "runs" / f"{run.backbone}-{run.variant}-{run.seed}-{digest(source, budget, model)}"
    if not (out / "finished").exists():
        print(f"Training {run.label}, seed {run.seed}, on {dataset}", flush=True)
        data = {key: budget.pop(key) for key in ("per_epoch", "patches", "inputs")}
        pairs = PairConfig(dataset, plan.root, shapes=shapes, validation=6, **data)
        train(
            TrainConfig(
                str(out), model, pairs=pairs, weight_decay=0, seed=run.seed, accelerator=plan.accelerator, **budget
            )
        )
        (out / "finished").touch()
    return out / "weights.safetensors"
