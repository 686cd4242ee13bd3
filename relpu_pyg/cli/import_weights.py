"""Convert the released PUCRN checkpoint to a weights file."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="model.pth, from github.com/hikvision-research/3DVision")
    parser.add_argument("output", type=Path, help="the .safetensors file to write")


def run(args: argparse.Namespace) -> None:
    if args.output.suffix != ".safetensors":
        raise ValueError(f"{args.output}: a weights file's name ends in .safetensors")

    from relpu_pyg.models import import_pucrn, save_model

    card = {"imported_from": args.checkpoint.name, "license": "that of the checkpoint"}
    save_model(import_pucrn(args.checkpoint), args.output, card)
    print(f"Use the weights with: relpu upsample --model {args.output}")
