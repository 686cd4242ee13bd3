"""Train a network, score it, and write both to a run folder: `python experiments/run.py --cfg pucrn.yaml`.

Any key of the YAML file can be overridden, as in `--model.mode baseline`. The same command resumes a killed run.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from jsonargparse import ArgumentParser
from lightning.pytorch.utilities import rank_zero_only

from relpu_pyg import evaluation
from relpu_pyg._atomic import atomic_path
from relpu_pyg.evaluation.model import score_model
from relpu_pyg.models import load_model
from relpu_pyg.training import TrainConfig, load_test_set, resolve, train

CONFIGS = Path(__file__).with_name("configs")
SMOKE = ["--out=runs/{name}-{mode}-smoke", "--epochs=2", "--batch_size=1"]
SMOKE_PAIRS = ["--pairs.dataset=generated", "--pairs.shapes=4", "--pairs.points=512", "--pairs.per_epoch=2"]
SMOKE_SCANS = ["--epoch_steps=2", "--scans.shapes=4", "--scans.validation=1"]


def parse(argv: Sequence[str] | None) -> TrainConfig:
    """The YAML file, then the smoke settings, then the command line's overrides."""
    first = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    first.add_argument("--cfg", type=Path)
    first.add_argument("--smoke", action="store_true")
    known, overrides = first.parse_known_args(argv)
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cfg", action="config", help="a YAML file: a path, or a name in experiments/configs")
    parser.add_argument("--smoke", action="store_true", help="four steps on generated shapes, to check the setup")
    parser.add_class_arguments(TrainConfig)
    args = [f"--cfg={known.cfg if known.cfg.is_file() else CONFIGS / known.cfg}"] if known.cfg else []
    if known.smoke:
        args += SMOKE + (SMOKE_PAIRS if parser.parse_args(args).pairs else SMOKE_SCANS)
    settings = parser.instantiate(parser.parse_args(args + overrides))
    if not known.cfg:
        parser.error(f"--cfg is required: one of {', '.join(sorted(path.name for path in CONFIGS.glob('*.yaml')))}")
    return TrainConfig(**{key: value for key, value in vars(settings).items() if key in TrainConfig.__annotations__})


def run(config: TrainConfig) -> None:
    config = resolve(config)
    title, test_set = load_test_set(config, config.model.get("ratio", 4))  # A missing test set fails before training.
    weights = train(config)
    if rank_zero_only.rank:
        return
    model = load_model(weights).to("cuda" if config.accelerator != "cpu" and torch.cuda.is_available() else "cpu")
    rows, repeated = score_model(model, test_set, config.test.noise, config.test.disks)
    mean = evaluation.mean_scores(rows.values())
    report = evaluation.to_json(rows, mean, test_set=title, noise=config.test.noise, input_cd_raw=repeated)
    with atomic_path(weights.with_name("metrics.json")) as scratch:
        scratch.write_text(report, "utf-8")
    print(f"\n{title} ({len(rows)})\n{evaluation.to_table({'mean': mean})}")
    print(f"\nThe input, repeated, has a cd_raw x 1,000 of {1000 * repeated:.3f}. The run is in {config.out}")


def main(argv: Sequence[str] | None = None) -> None:
    try:
        run(parse(argv))
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
