"""Score upsampled clouds against ground truths and meshes, or test a model on part of your own scan."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from relpu_pyg.cli._options import add_columns

#: A sweep of up to this many rings keeps every second by default, since every fourth would be unlike any sensor.
_FEW_RINGS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--pred", type=Path, metavar="DIR", help="predicted clouds: a folder, or one file")
    source.add_argument("--holdout", type=Path, metavar="SCAN", help="withhold part of a scan and score its recovery")
    pred = parser.add_argument_group("with --pred")
    pred.add_argument("--gt", type=Path, metavar="DIR", help="ground-truth clouds of the same names")
    pred.add_argument("--mesh", type=Path, metavar="DIR", help="meshes of the same names")
    pred.add_argument("--no-disks", action="store_true", default=None, help="skip uniformity and NUC, the slow metrics")
    pred.add_argument("--threshold", type=float, help="the F-score's, in ground-truth radii (default: 0.01)")
    holdout = parser.add_argument_group("with --holdout")
    holdout.add_argument("--model", help="a model's name or weights file (default: as for relpu upsample)")
    holdout.add_argument(
        "--ratio", type=float, help="keep one point, or one ring, in this many (default: 4, or 2 rings)"
    )
    holdout.add_argument("--device", help="where the model runs, such as cpu or cuda")
    add_columns(parser)
    parser.add_argument("--seed", type=int, default=0, help="places the disks, or draws the holdout (default: 0)")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print unscaled values as JSON")
    form.add_argument("--csv", action="store_true", help="print unscaled values as CSV")


def run(args: argparse.Namespace) -> None:
    from relpu_pyg import evaluation
    from relpu_pyg.evaluation.distances import THRESHOLD

    for option in ("model", "ratio", "device") if args.pred else ("gt", "mesh", "no_disks", "threshold"):
        if getattr(args, option) is not None:
            raise ValueError(f"--{option.replace('_', '-')} goes with {'--holdout' if args.pred else '--pred'}")
    if args.seed < 0:
        raise ValueError("--seed must not be negative")

    if args.pred:
        threshold = THRESHOLD if args.threshold is None else args.threshold
        rows = evaluation.score_folder(
            args.pred,
            args.gt,
            args.mesh,
            disks=not args.no_disks,
            threshold=threshold,
            seed=args.seed,
            columns=args.columns,
        )
        mean, group, settings = evaluation.mean_scores(rows.values()), "shapes", {"threshold": threshold}
        note = f"threshold: {threshold:g}" if args.gt else ""
    else:
        rows, settings, note = _holdout(args)
        mean, group = None, "methods"

    if args.json:
        print(evaluation.to_json(rows, mean, group, seed=args.seed, **settings))
    elif args.csv:
        print(evaluation.to_csv(rows, mean))
    else:
        print(f"{evaluation.to_table(rows, mean)}\n{note}".rstrip())


def _holdout(args: argparse.Namespace) -> tuple[dict[str, dict[str, float]], dict[str, Any], str]:
    """The scores, the settings, and a note for the table. A sweep loses whole rings, and other scans points."""
    from relpu_pyg import evaluation, io
    from relpu_pyg.evaluation.files import read_surface_points
    from relpu_pyg.geometry.sweeps import find_sweep
    from relpu_pyg.inference import upsample
    from relpu_pyg.inference.networks import SURFACE_MODEL, SWEEP_MODEL

    cloud, scan = read_surface_points(args.holdout, args.columns)
    sweep = find_sweep(cloud)
    model = args.model or (SWEEP_MODEL if sweep else SURFACE_MODEL)
    run = partial(upsample, model=model, device=args.device, seed=args.seed)
    if sweep:
        rings = len(sweep.grid.reach)
        ratio = args.ratio if args.ratio is not None else 4 if rings > _FEW_RINGS else 2
        methods = {
            "model": lambda pos, ring, factor: run(io.Cloud(pos, {"ring": ring}), factor).pos,
            "interpolation": evaluation.interpolate_rings,
        }
        rows = evaluation.score_ring_holdout(sweep.to_sensor(cloud.pos), sweep.ring, methods, ratio)
        seen = f"one ring in {ratio:g} of a sweep of {rings}"
    else:
        ratio = 4 if args.ratio is None else args.ratio
        rivals = {"model": lambda pos, count: run(pos, num_points=count), "midpoint": evaluation.midpoint_upsample}
        rows = evaluation.score_holdout(scan, rivals, ratio, args.seed)
        rows = {name: rows[name] | more for name, more in evaluation.score_scene(scan, rivals, args.seed).items()}
        seen = f"{rows['input']['points']:,} of {rows['model']['points']:,} distinct points tested"
    note = f"\n{model} saw {seen}; the scan has {len(scan):,}. Lengths are in the scan's units, and lower is better."
    return rows, {"model": model, "ratio": ratio, "scan_points": len(scan)}, note
