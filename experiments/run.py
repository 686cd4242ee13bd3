"""Train a network, score it, and write both to a run folder: `python experiments/run.py --cfg pucrn.yaml`.

Any key of the YAML file can be overridden, as in `--model.mode baseline`. The same command resumes a killed run.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

from relpu_pyg import evaluation
from relpu_pyg._atomic import atomic_path
from relpu_pyg.cli import train as command
from relpu_pyg.evaluation.model import Method, Shape, network_method, read_shapes, score_method
from relpu_pyg.models import load_model
from relpu_pyg.training import TrainConfig, load_test_set, resolve, train

CONFIGS = Path(__file__).with_name("configs")


def parse(argv: Sequence[str] | None) -> TrainConfig:
    """The arguments of `relpu train`, where `--cfg` may also be the name of a file in experiments/configs."""
    parser = argparse.ArgumentParser(description=__doc__)
    command.add_arguments(parser)
    args = parser.parse_args(argv)
    if args.cfg and not args.cfg.is_file():
        if not (CONFIGS / args.cfg).is_file():
            names = sorted(path.name for path in CONFIGS.glob("*.yaml"))
            raise ValueError(f"{args.cfg} is neither a file nor one of {', '.join(names)}")
        args.cfg = CONFIGS / args.cfg
    return command.configure(args)


def run(config: TrainConfig) -> None:
    config = resolve(config)
    title, test_set = load_test_set(config, config.model.get("ratio", 4))  # A missing test set fails before training.
    weights = train(config)
    shapes = [shape.noisy(config.test.noise, seed) for seed, shape in enumerate(read_shapes(test_set))]
    score(config, weights, title, shapes)


@rank_zero_only
def score(config: TrainConfig, weights: Path, title: str, shapes: list[Shape]) -> None:
    """Store the trained network's scores, and show them beside those of midpoints and of the first weights."""
    device = "cpu" if config.accelerator == "cpu" else None
    methods: dict[str, Method] = {"midpoints": evaluation.midpoint_upsample}
    if start := config.warm_start or config.init:
        methods[Path(start).stem] = network_method(load_model(start), device)
    methods["trained"] = network_method(load_model(weights), device)
    rows = {name: score_method(method, shapes, config.test.disks) for name, method in methods.items()}
    means = {name: evaluation.mean_scores(scores.values()) for name, scores in rows.items()}

    repeated = sum(evaluation.cloud_distances(shape.pos, shape.target)["cd_raw"] for shape in shapes) / len(shapes)
    facts: dict[str, Any] = {"test_set": title, "noise": config.test.noise, "input_cd_raw": repeated}
    with atomic_path(weights.with_name("metrics.json")) as scratch:
        scratch.write_text(evaluation.to_json(rows["trained"], means["trained"], **facts), "utf-8")
    print(f"\n{title} ({len(shapes)})\n{evaluation.to_table(means)}")
    print(f"\nThe input, repeated, has a cd_raw x 1,000 of {1000 * repeated:.3f}. The run is in {config.out}")


def main(argv: Sequence[str] | None = None) -> None:
    try:
        run(parse(argv))
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
