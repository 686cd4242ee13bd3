"""Fine-tune weights on your own meshes or dense scans, or train a network from a recipe."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from relpu_pyg.cli._options import add_columns

if TYPE_CHECKING:
    from relpu_pyg.training import TrainConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--init", metavar="WEIGHTS", help="weights to fine-tune: relpu-surfnet, or a file")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="meshes or dense scans; subfolders are searched")
    add_columns(parser)
    parser.add_argument("--cfg", type=Path, metavar="FILE", help="a YAML recipe, in place of the fine-tuning settings")
    parser.add_argument("--smoke", action="store_true", help="take only four steps, to check the setup")
    parser.add_argument("--keys", action="store_true", help="describe every setting, and exit")
    parser.epilog = (
        "Any setting can follow, as in --out runs/mine --epochs 20. The same command resumes a run that was stopped."
    )
    parser.allow_abbrev, parse = False, parser.parse_known_args

    def keep_overrides(*args: Any) -> tuple[argparse.Namespace, list[str]]:
        """Declaring the settings here would import torch."""
        known, rest = parse(*args)
        return argparse.Namespace(**vars(known), overrides=rest), []

    parser.parse_known_args = keep_overrides  # type: ignore[assignment, method-assign]


def configure(args: argparse.Namespace) -> "TrainConfig":
    from relpu_pyg.training.arguments import read_config, settings_parser

    if args.keys:
        settings_parser().parse_args(["--help"])
    columns = [f"--columns={args.columns}"] if args.columns else []
    return read_config(args.cfg, args.init, args.data, args.smoke, [*columns, *args.overrides])


def run(args: argparse.Namespace) -> None:
    config = configure(args)

    from lightning.pytorch.utilities import rank_zero_only

    from relpu_pyg.training import train

    weights = train(config)
    rank_zero_only(print)(f"Use the weights with: relpu upsample --model {weights}")
