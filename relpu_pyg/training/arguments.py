"""A `TrainConfig` from a YAML file and a command line, for `relpu train` and `experiments/run.py`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from jsonargparse import ArgumentError, ArgumentParser

from relpu_pyg.models import describe_weights, list_models, list_pretrained
from relpu_pyg.training.config import TrainConfig
from relpu_pyg.training.pairs import lacks_pu1k

#: A short, gentle run on the user's files alone.
FINE_TUNE = ["--out=runs/finetuned", "--epochs=4", "--lr=0.0005", "--weight_decay=0"]
FINE_TUNE_DATA = {
    "pairs.dataset": ["--pairs.dataset=generated"],
    "scans.meshes": ["--epoch_steps=75", "--scans.shapes=0", "--scans.validation=24"],
    # The user's sweeps teach only gaps wider than their own. Simulated ones keep up the narrower.
    "sweeps.folder": ["--epoch_steps=250", "--batch_size=4", "--sweeps.simulated=0.2"],
}
#: In place of the paper's recipe where there is no PU1K. ReLPU around PUCRN, the dearest, takes under 15 minutes.
SHORT = [
    *("--pairs.dataset=generated", "--pairs.shapes=128", "--pairs.validation=8", "--pairs.inputs=poisson"),
    *("--epochs=4", "--pairs.per_epoch=50", "--batch_size=1", "--sequential_first=false"),
    *("--optimizer=muon", "--lr=0.002", "--lr_decay=null", "--precision=bfloat16"),
]
#: Trained weights go on at a tenth of the rate, under the loss that the shipped ones ended with.
SHORT_FROM_TRAINED = ["--lr=0.0002", "--plane_weight=0.05"]
SMOKE = ["--out=runs/{name}-{mode}-smoke", "--epochs=2", "--batch_size=1", "--sequential_first=false"]
SMOKE_DATA = {
    "pairs.dataset": ["--pairs.dataset=generated", "--pairs.shapes=4", "--pairs.points=512", "--pairs.per_epoch=2"],
    "scans.meshes": ["--epoch_steps=2", "--scans.shapes=4", "--scans.validation=1"],
    "sweeps.folder": ["--epoch_steps=2", "--sweeps.validation=1"],
}


def read_config(
    cfg: str | Path | None = None,
    init: str | Path | None = None,
    data: str | Path | None = None,
    smoke: bool = False,
    overrides: Sequence[str] = (),
) -> TrainConfig:
    """The YAML file `cfg`, or else the settings that fine-tune `init`; then `smoke`, `data` and `overrides`, in turn.

    Args:
        data: The user's own shapes, which become `scans.meshes`, `pairs.dataset` or `sweeps.folder`.
        overrides: Arguments such as `--model.mode baseline`.
    """
    if cfg:
        if not Path(cfg).is_file():
            raise FileNotFoundError(f"{cfg} is not a file")
        args = [f"--cfg={cfg}"]
    elif init and data:
        args = FINE_TUNE + FINE_TUNE_DATA[_data_key(init)]
    else:
        raise ValueError(
            "give --init WEIGHTS and --data FOLDER to fine-tune, or --cfg FILE to train from a recipe, "
            "such as those in experiments/configs"
        )
    recipe = _parse(args)
    key = "pairs.dataset" if recipe.pairs else "sweeps.folder" if recipe.sweeps else "scans.meshes"
    given = []
    if smoke:
        given += SMOKE + SMOKE_DATA[key]
    if data:
        given.append(f"--{key}={Path(data).absolute()}")
    if init:
        given.append(f"--init={init}")
    given += overrides
    config = _parse([*args, *given])
    if config.pairs and lacks_pu1k(config.pairs):
        return _parse([*args, *_short_run(config), *given, "--pairs.dataset=generated"])
    return config


def _data_key(weights: str | Path) -> str:
    """The setting that names the data which the weights' network trains on."""
    stored = describe_weights(weights)
    if stored["patch_size"]:
        return "pairs.dataset"
    return "sweeps.folder" if stored["model"]["name"] in list_models(sweeps=True) else "scans.meshes"


def _short_run(config: TrainConfig) -> list[str]:
    """Says that there is no PU1K, and gives the settings of a short run, from shipped plain weights if any fit."""
    assert config.pairs
    plain = f"plain-{config.model.get('name')}"
    grows = not (config.init or config.warm_start) and _can_start(config, plain)
    message = f"There is no PU1K in {Path(config.pairs.root) / 'PU1K'}, so this is a short run on generated shapes"
    print(f"{message}{f', from {plain}' if grows else ''}. See datasets/PU1K.md.", file=sys.stderr)
    settings = [*SHORT, f"--warm_start={plain}"] if grows else SHORT
    return settings + SHORT_FROM_TRAINED if grows or config.init or config.warm_start else settings


def _can_start(config: TrainConfig, weights: str) -> bool:
    if weights not in list_pretrained():
        return False
    stored = describe_weights(weights)["model"]
    return all(stored.get(key) == value for key, value in config.model.items() if key not in ("mode", "fusion"))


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
