"""A `TrainConfig` from a YAML file and a command line, for `relpu train` and `experiments/run.py`."""

from collections.abc import Sequence
from pathlib import Path

from jsonargparse import ArgumentError, ArgumentParser

from relpu_pyg.models import describe_weights
from relpu_pyg.training.config import TrainConfig

#: A short, gentle run on the user's files alone.
FINE_TUNE = ["--out=runs/finetuned", "--epochs=4", "--lr=0.0005", "--weight_decay=0"]
FINE_TUNE_SCANS = ["--epoch_steps=75", "--scans.shapes=0", "--scans.validation=24"]
SMOKE = ["--out=runs/{name}-{mode}-smoke", "--epochs=2", "--batch_size=1"]
SMOKE_PAIRS = ["--pairs.dataset=generated", "--pairs.shapes=4", "--pairs.points=512", "--pairs.per_epoch=2"]
SMOKE_SCANS = ["--epoch_steps=2", "--scans.shapes=4", "--scans.validation=1"]


def read_config(
    cfg: str | Path | None = None,
    init: str | Path | None = None,
    data: str | Path | None = None,
    smoke: bool = False,
    overrides: Sequence[str] = (),
) -> TrainConfig:
    """The YAML file `cfg`, or else the settings that fine-tune `init`; then `smoke`, `data` and `overrides`, in turn.

    Args:
        data: The user's own shapes, which become `scans.meshes` or `pairs.dataset`, as the network needs.
        overrides: Arguments such as `--model.mode baseline`.
    """
    if cfg:
        if not Path(cfg).is_file():
            raise FileNotFoundError(f"{cfg} is not a file")
        args = [f"--cfg={cfg}"]
    elif init and data:
        args = FINE_TUNE + (["--pairs.dataset=generated"] if describe_weights(init)["patch_size"] else FINE_TUNE_SCANS)
    else:
        raise ValueError(
            "give --init WEIGHTS and --data FOLDER to fine-tune, or --cfg FILE to train from a recipe, "
            "such as those in experiments/configs"
        )
    paired = _parse(args).pairs is not None
    if smoke:
        args += SMOKE + (SMOKE_PAIRS if paired else SMOKE_SCANS)
    if data:
        args.append(f"--{'pairs.dataset' if paired else 'scans.meshes'}={Path(data).absolute()}")
    if init:
        args.append(f"--init={init}")
    return _parse([*args, *overrides])


def settings_parser() -> ArgumentParser:
    """A parser whose help describes every key."""
    parser = ArgumentParser(usage="--KEY VALUE, or the same keys in a YAML file", exit_on_error=False)
    parser.add_argument("--cfg", action="config", help="a YAML file")
    parser.add_class_arguments(TrainConfig)
    return parser


def _parse(args: list[str]) -> TrainConfig:
    parser = settings_parser()
    try:
        settings = parser.instantiate(parser.parse_args(args))
    except ArgumentError as error:
        raise ValueError(" ".join(str(error).split())) from error
    return TrainConfig(**{key: value for key, value in vars(settings).items() if key in TrainConfig.__annotations__})
