"""Each method's outputs and scores. A score is computed once and kept on disk."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from relpu_pyg._atomic import atomic_path
from relpu_pyg.evaluation import mean_scores, midpoint_upsample
from relpu_pyg.evaluation import model as scoring
from relpu_pyg.evaluation.model import Shape
from relpu_pyg.evaluation.scores import Scores
from relpu_pyg.models import ReLPU, load_model
from reproduction import sets
from reproduction.plan import Plan, Run
from reproduction.runs import trained
from reproduction.sets import RATIO

FORMAT_VERSION = 1
#: A network, or one of the two methods that need no training.
Method = Run | Literal["repeated", "midpoints"]


def label(method: Method) -> str:
    return (
        method.label
        if isinstance(method, Run)
        else {"repeated": "Input, repeated", "midpoints": "Midpoints + FPS"}[method]
    )


class Results:
    """Reads all the test data at once, so that a missing file is an error before any training."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.test = {points: sets.load_shapes(plan, plan.test, points) for points in (512, 2048)}
        self.drawn = (sets.load_shapes(plan, plan.drawn, 2048) if plan.drawn else self.test[2048])[0]
        self.cad_title, self.cad_train, self.cad = sets.cad_shapes(plan)
        self.scan = sets.real_scan(plan)
        self._models: dict[Path, ReLPU] = {}

    def model(self, run: Run, dataset: str | None = None) -> ReLPU:
        """The network, which is trained first if need be."""
        if (weights := trained(self.plan, run, dataset)) not in self._models:
            self._models[weights] = load_model(weights)
        return self._models[weights]

    def upsample(self, method: Method, pos: np.ndarray, dataset: str | None = None) -> np.ndarray:
        return self._function(method, dataset)(pos, RATIO * len(pos))

    def _function(self, method: Method, dataset: str | None) -> scoring.Method:
        if isinstance(method, Run):
            device = "cpu" if self.plan.accelerator == "cpu" else None
            return scoring.network_method(self.model(method, dataset), device)
        return midpoint_upsample if method == "midpoints" else scoring.repeat_input

    def score(self, method: Method, shapes: Sequence[Shape], disks: bool = False, dataset: str | None = None) -> Scores:
        """The summary over `shapes`."""
        return mean_scores(self.shape_scores(method, shapes, disks, dataset).values())

    def shape_scores(
        self, method: Method, shapes: Sequence[Shape], disks: bool = False, dataset: str | None = None
    ) -> dict[str, Scores]:
        """Each shape's scores, from a file that is named for the weights and the points."""
        key = hashlib.sha256(json.dumps([FORMAT_VERSION, disks, [shape.surface is None for shape in shapes]]).encode())
        for shape in shapes:
            key.update(shape.pos.tobytes() + shape.target.tobytes())
        name: str
        if isinstance(method, Run):
            weights = trained(self.plan, method, dataset)
            key.update(weights.read_bytes())
            name = weights.stem
        else:
            name = method
        path = Path(self.plan.out) / "scores" / name / f"{key.hexdigest()[:16]}.json"
        if not path.exists():
            print(f"Scoring {name} on {len(shapes)} inputs of {len(shapes[0].pos)} points", flush=True)
            rows = scoring.score_method(self._function(method, dataset), shapes, disks)
            with atomic_path(path) as scratch:
                scratch.write_text(json.dumps({"format_version": FORMAT_VERSION, "shapes": rows}, indent=1), "utf-8")
        return json.loads(path.read_text("utf-8"))["shapes"]
