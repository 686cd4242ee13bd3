"""Make a point cloud, or each one in a folder, denser."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="a point cloud file, or a folder of them")
    parser.add_argument("output", type=Path, metavar="OUT", help="a file, whose suffix sets the format, or a folder")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--ratio", type=float, default=4, metavar="R", help="times as many points (default: 4)")
    size.add_argument("--points", type=int, metavar="M", help="the number of points to write")
    parser.add_argument("--keep-input", action="store_true", help="keep the measured points, unchanged, as the first")
    parser.add_argument("--normals", action="store_true", help="add normals, if the input has none")
    parser.add_argument("--format", metavar="SUFFIX", help="for a folder: the outputs' format (default: each input's)")
    parser.add_argument(
        "--model", default="relpu-surfnet", metavar="NAME_OR_FILE", help="the weights (default: relpu-surfnet)"
    )
    parser.add_argument("--device", metavar="D", help="such as cpu or cuda (default: cuda, if there is one)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="the same seed gives the same points")
    parser.add_argument("--ray", metavar="ADDRESS", help="work on this Ray cluster: HOST:PORT, auto or local")
    parser.add_argument("--quiet", action="store_true", help="print only warnings and errors")


def run(args: argparse.Namespace) -> int:
    source, target = args.input, args.output
    if not source.exists():
        raise FileNotFoundError(f"{source}: no such file or folder")
    if args.format and not source.is_dir():
        raise ValueError("--format goes with a folder; a file's format is set by the suffix of OUT")

    from relpu_pyg import Upsampler

    upsampler = Upsampler(args.model, args.device, args.ray, progress=not args.quiet)
    options = {name: getattr(args, name) for name in ("ratio", "seed", "keep_input", "normals")}
    if source.is_dir():
        report = upsampler.folder(source, target, args.format, num_points=args.points, **options)
        for cause in report.failed.values():
            print("relpu: error:", *cause.split(), file=sys.stderr)
        summary = f"{len(report.done)} written, {len(report.skipped)} already done, {len(report.failed)} failed"
        status = 1 if report.failed else 0
    else:
        target = target / source.name if target.is_dir() else target
        summary, status = f"{upsampler.file(source, target, num_points=args.points, **options):,} points", 0
    if not args.quiet:
        print(f"{target}: {summary}")
    return status
