"""Score upsampled clouds against ground truths and meshes, or test a model on part of your own scan."""

import argparse
from pathlib import Path

from relpu_pyg.cli._options import add_columns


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
    holdout.add_argument("--model", help="a model's name or weights file (default: relpu-surfnet)")
    holdout.add_argument("--ratio", type=float, help="keep one point in this many (default: 4)")
    holdout.add_argument("--device", help="where the model runs, such as cpu or cuda")
    add_columns(parser)
    parser.add_argument("--seed", type=int, default=0, help="places the disks, or draws the holdout (default: 0)")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print unscaled values as JSON")
    form.add_argument("--csv", action="store_true", help="print unscaled values as CSV")


def run(args: argparse.Namespace) -> None:
    from relpu_pyg import evaluation
    from relpu_pyg.evaluation.distances import THRESHOLD
    from relpu_pyg.evaluation.files import read_surface_points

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
        from relpu_pyg.inference import upsample  # Only this branch needs torch.

        scan, model = read_surface_points(args.holdout, args.columns)[1], args.model or "relpu-surfnet"
        ratio = 4 if args.ratio is None else args.ratio
        methods = {
            "model": lambda pos, count: upsample(
                pos, num_points=count, model=model, device=args.device, seed=args.seed
            ),
            "midpoint": evaluation.midpoint_upsample,
        }
        rows = evaluation.score_holdout(scan, methods, ratio, args.seed)
        mean, group, settings = None, "methods", {"model": model, "ratio": ratio, "scan_points": len(scan)}
        note = (
            f"\n{model} saw {rows['input']['points']:,} of {rows['model']['points']:,} distinct points tested; "
            f"the scan has {len(scan):,}. Lengths are in the scan's units, and lower is better."
        )

    if args.json:
        print(evaluation.to_json(rows, mean, group, seed=args.seed, **settings))
    elif args.csv:
        print(evaluation.to_csv(rows, mean))
    else:
        print(f"{evaluation.to_table(rows, mean)}\n{note}".rstrip())
