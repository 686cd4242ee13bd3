"""Make a point cloud, or each one in a folder, denser."""

import argparse
import sys
from pathlib import Path

from relpu_pyg.cli._options import add_columns

_PATHS_SHOWN = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="a point cloud file, or a folder of them")
    parser.add_argument("output", type=Path, metavar="OUT", help="a file, whose suffix sets the format, or a folder")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--ratio", type=float, default=4, metavar="R", help="times as many points (default: 4)")
    size.add_argument("--points", type=int, metavar="M", help="the number of points to write")
    parser.add_argument("--keep-input", action="store_true", help="keep the measured points, unchanged, as the first")
    parser.add_argument("--normals", action="store_true", help="add normals, if the input has none")
    parser.add_argument(
        "--sensor",
        type=float,
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="where the cloud was measured from, for normals to face (default: what the file or a sweep's rings show)",
    )
    add_columns(parser)
    parser.add_argument(
        "--interpolate",
        action="append",
        default=[],
        metavar="FIELD",
        help="interpolate this field too, instead of copying it from the nearest point; may be repeated",
    )
    parser.add_argument("--overwrite", action="store_true", help="for a folder: replace files that no job wrote")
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

    from relpu_pyg import io
    from relpu_pyg.inference import Upsampler

    upsampler = Upsampler(args.model, args.device, args.ray, progress=not args.quiet)
    options = {name: getattr(args, name) for name in ("ratio", "seed", "keep_input", "normals", "sensor", "columns")}
    options |= {"num_points": args.points, "interpolate": ",".join(args.interpolate) or ()}
    if source.is_dir():
        report = upsampler.folder(source, target, args.format, overwrite=args.overwrite, **options)
        _list_left_out(report.left_out)
        for cause in report.failed.values():
            print("relpu: error:", *cause.split(), file=sys.stderr)
        summary = f"{len(report.done)} written, {len(report.skipped)} already done, {len(report.failed)} failed"
        summary += f", {len(report.left_out)} left out" if report.left_out else ""
        status = 1 if report.failed else 0
    else:
        target = target / io.writable_name(source).name if target.is_dir() else target
        summary, status = f"{upsampler.file(source, target, **options):,} points", 0
    if not args.quiet:
        print(f"{target}: {summary}")
    return status


def _list_left_out(left_out: dict[Path, str]) -> None:
    """One line for each reason, with the first few paths."""
    for reason in dict.fromkeys(left_out.values()):
        paths = [str(path) for path in left_out if left_out[path] == reason]
        more = f" and {len(paths) - _PATHS_SHOWN:,} more" if len(paths) > _PATHS_SHOWN else ""
        print(f"relpu: warning: left out, as {reason}: {', '.join(paths[:_PATHS_SHOWN])}{more}", file=sys.stderr)
