"""Make a point cloud, or each one in a folder or a ROS bag, denser."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from relpu_pyg.cli._options import add_columns, add_normals, add_running

if TYPE_CHECKING:
    from relpu_pyg.inference.drives import BagReport
    from relpu_pyg.inference.folders import Report

_NAMES_SHOWN = 8
_PASSED_ON = ("ratio", "density", "spacing", "beams", "classes", "max_gap", "seed", "keep_input", "normals", "sensor")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, metavar="IN", help="a point cloud file, a folder of them, a COLMAP model or a ROS bag"
    )
    parser.add_argument("output", type=Path, metavar="OUT", help="a file, whose suffix sets the format, or a folder")

    amount = parser.add_argument_group("how many points (one of these)").add_mutually_exclusive_group()
    amount.add_argument("--ratio", type=float, default=4, metavar="R", help="times as many points (default: 4)")
    amount.add_argument("--points", type=int, metavar="M", help="the number of points to write")
    amount.add_argument(
        "--density", type=float, metavar="D", help="fill up to D points for each unit of area, in the file's units"
    )
    amount.add_argument("--spacing", type=float, metavar="S", help="fill up to one point in each S by S")
    amount.add_argument(
        "--beams", type=int, metavar="B", help="for a LiDAR sweep: what a sensor of B beams would return"
    )

    where = parser.add_argument_group("where they go")
    where.add_argument(
        "--classes", metavar="C,C", help="upsample only these classes, such as 2,6; pass the others through"
    )
    where.add_argument("--max-gap", type=float, metavar="G", help="leave any void open that is wider than G")
    where.add_argument("--keep-input", action="store_true", help="keep the measured points, unchanged, as the first")

    fields = parser.add_argument_group("fields")
    add_normals(fields)
    fields.add_argument(
        "--confidence", action="store_true", help="add the chance that real matter lies within half a spacing"
    )
    add_columns(fields)
    fields.add_argument(
        "--interpolate",
        action="append",
        default=[],
        metavar="FIELD",
        help="interpolate this field too, instead of copying it from the nearest point; may be repeated",
    )

    many = parser.add_argument_group("folders and bags")
    many.add_argument("--format", metavar="SUFFIX", help="for a folder: the outputs' format (default: each input's)")
    many.add_argument("--overwrite", action="store_true", help="for a folder: replace files that no job wrote")
    many.add_argument("--topic", metavar="NAME", help="for a bag: the topic of clouds (default: its only one)")
    add_running(parser, "relpu-raynet for a sweep, else relpu-surfnet")


def run(args: argparse.Namespace) -> int:
    source, target = args.input, args.output
    if not source.exists():
        raise FileNotFoundError(f"{source}: no such file or folder")

    from relpu_pyg import io

    is_bag = io.is_bag(source)
    if args.format and (is_bag or not source.is_dir()):
        raise ValueError("--format goes with a folder; a file's format is set by the suffix of OUT")
    if args.topic and not is_bag:
        raise ValueError("--topic goes with a ROS bag: a .bag, .mcap or .db3 file, or a ROS 2 bag's folder")

    from relpu_pyg.inference import Upsampler

    upsampler = Upsampler(args.model, args.device, args.ray, progress=not args.quiet)
    options = {name: getattr(args, name) for name in _PASSED_ON}
    options |= {
        "num_points": args.points,
        "interpolate": ",".join(args.interpolate) or (),
        "confidence": args.confidence,
    }
    status = 0
    if is_bag:
        summary = _bag_summary(upsampler.bag(source, target, args.topic, **options))
    elif source.is_dir() and (args.format or not io.is_colmap(source)):
        report = upsampler.folder(
            source, target, args.format, overwrite=args.overwrite, columns=args.columns, **options
        )
        summary, status = _folder_summary(report), 1 if report.failed else 0
    else:
        target = target / io.writable_name(source).name if target.is_dir() and source.is_file() else target
        summary = f"{upsampler.file(source, target, columns=args.columns, **options):,} points"
    if not args.quiet:
        print(f"{target}: {summary}{_models_used(upsampler.networks.used, args.model)}")
    return status


def _bag_summary(report: "BagReport") -> str:
    for cause in dict.fromkeys(report.passed.values()):
        numbers = _first_few([str(number) for number in report.passed if report.passed[number] == cause])
        print(f"relpu: warning: passed through frame {numbers} of {report.topic}: {cause}", file=sys.stderr)
    return f"{report.done:,} frames of {report.topic} upsampled, {len(report.passed):,} passed through"


def _folder_summary(report: "Report") -> str:
    for reason in dict.fromkeys(report.left_out.values()):
        paths = [str(path) for path in report.left_out if report.left_out[path] == reason]
        print(f"relpu: warning: left out, as {reason}: {_first_few(paths)}", file=sys.stderr)
    for cause in report.failed.values():
        print("relpu: error:", *cause.split(), file=sys.stderr)
    summary = f"{len(report.done)} written, {len(report.skipped)} already done, {len(report.failed)} failed"
    return summary + (f", {len(report.left_out)} left out" if report.left_out else "")


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN))


def _models_used(used: Mapping[str, int], chosen: str | None) -> str:
    """Says which of the default models did the work."""
    if chosen or not used:
        return ""
    counts = [f"{count:,} " * (len(used) > 1) + f"by relpu-{name}" for name, count in sorted(used.items())]
    return f" ({', '.join(counts)})"
