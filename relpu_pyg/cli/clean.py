"""Move each point of a cloud onto the estimated surface, and add none."""

import argparse
from pathlib import Path

from relpu_pyg.cli._options import add_columns, add_normals, add_running


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="a point cloud file, or a COLMAP model")
    parser.add_argument("output", type=Path, metavar="OUT", help="a file, whose suffix sets the format")
    parser.add_argument("--remove-outliers", action="store_true", help="leave out the points that are on no surface")
    add_normals(parser)
    add_columns(parser)
    add_running(parser, "relpu-surfnet")


def run(args: argparse.Namespace) -> None:
    if not args.input.exists():
        raise FileNotFoundError(f"{args.input}: no such file or folder")

    from relpu_pyg.inference import Upsampler

    upsampler = Upsampler(args.model, args.device, args.ray, progress=not args.quiet)
    options = {name: getattr(args, name) for name in ("columns", "normals", "remove_outliers", "sensor", "seed")}
    report = upsampler.clean_file(args.input, args.output, **options)
    if not args.quiet:
        removed = f"; removed {report.removed:,} outliers" if args.remove_outliers else ""
        print(f"{args.output}: {report.points:,} points{removed}")
