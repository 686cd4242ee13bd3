"""Turn a folder of meshes or dense scans into an HDF5 file of training pairs."""

import argparse
import sys
from pathlib import Path

from relpu_pyg.cli._options import add_columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="meshes or dense scans; subfolders are searched too")
    parser.add_argument("output", type=Path, help="the .h5 file to write")
    parser.add_argument("--points", type=int, help="points in an input (default: 2048, or 256 with --patches)")
    parser.add_argument("--ratio", type=int, default=4, help="a target has this many times more (default: 4)")
    parser.add_argument("--patches", type=int, default=0, help="cut this many patches from each shape, as PU-Net does")
    parser.add_argument("--fraction", type=float, default=0.05, help="a patch's share of the surface (default: 0.05)")
    add_columns(parser)
    parser.add_argument("--seed", type=int, default=0, help="seeds the samples (default: 0)")
    parser.add_argument("--workers", type=int, help="files to work on at once (default: one for each core)")


def run(args: argparse.Namespace) -> None:
    from relpu_pyg.datasets import Sampling, prepare

    sampling = Sampling(args.points, args.ratio, args.patches, args.fraction, args.seed)
    skipped = prepare(args.folder, args.output, sampling, args.workers, args.columns)
    for reason in skipped.values():
        print(f"relpu: skipped {reason}", file=sys.stderr)
    sparse, dense = sampling.sizes
    print(f"{args.output}: pairs of {sparse} and {dense} points; files skipped: {len(skipped)}")
