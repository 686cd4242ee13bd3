"""Colour a cloud by how much a network's error depends on each point."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from relpu_pyg.cli._options import add_columns

if TYPE_CHECKING:
    import numpy as np

MAX_POINTS = 4096  # The gradient holds every patch's activations at once.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cloud", type=Path, help="a sparse cloud; without --gt, a dense one to take the input from")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder for the clouds and the pictures")
    add_columns(parser)
    parser.add_argument("--gt", type=Path, help="the dense ground truth")
    parser.add_argument("--model", default="relpu-surfnet", help="weights, by name or path (default: %(default)s)")
    parser.add_argument("--baseline", help="other weights for the patch and segment inputs, such as the plain backbone")
    parser.add_argument("--score", choices=["algorithm", "radial"], default="algorithm", help="default: %(default)s")
    parser.add_argument("--alpha", type=float, default=1, help="the radial score's exponent (default: 1)")
    parser.add_argument("--points", type=int, default=2048, help="thin the input to this many (default: 2048)")
    parser.add_argument("--check", type=int, default=0, metavar="N", help="compare with leaving out each of N points")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")


def run(args: argparse.Namespace) -> None:
    if not 64 <= args.points <= MAX_POINTS:
        raise ValueError(f"--points must be from 64 to {MAX_POINTS}, not {args.points}")
    if args.check < 0 or args.check in (1, 2) or args.seed < 0:
        raise ValueError("--check must be 0, or 3 or more, and --seed 0 or more")
    if args.output.exists() and not args.output.is_dir():
        raise ValueError(f"{args.output} is a file, and the output is a folder")

    import numpy as np
    from scipy.stats import spearmanr

    from relpu_pyg import io
    from relpu_pyg._atomic import atomic_path
    from relpu_pyg.evaluation import draw_panels
    from relpu_pyg.evaluation.files import check_output
    from relpu_pyg.evaluation.saliency import INPUTS, Probe
    from relpu_pyg.models import load_model
    from relpu_pyg.visualization.saliency import LABELS, draw_regressions, rank_panel, regress

    for given in INPUTS:
        check_output(args.output / f"{given}.ply", [args.cloud, args.gt], (".ply",))
    model = load_model(args.model)
    plain = load_model(args.baseline) if args.baseline else model
    pos, target, scale = _read_pair(args, model.ratio)
    checked = np.random.default_rng(args.seed).permutation(len(pos))[: args.check]

    panels, groups, lines = [], {}, []
    for given in INPUTS:
        probe = Probe(model if given == "whole" else plain, pos, target, given, args.seed)
        found = probe.saliency()
        scores = {"algorithm": found.algorithm(), "radial": found.radial(args.alpha)}
        name: str = "ReLPU" if given == "whole" and model.mode == "parallel" else given
        panels.append(rank_panel(f"{name} input", pos, scores[args.score]))
        groups[name] = scores[args.score], found.size
        fields = {"saliency": scores[args.score], "gradient": found.size, "radius": found.radius}
        fields["color"] = (255 * panels[-1].colors((0, 1))).round().astype(np.uint8)
        args.output.mkdir(parents=True, exist_ok=True)
        io.write(args.output / f"{given}.ply", io.Cloud(pos / scale, fields))
        line = regress(found.radius, scores[args.score])
        lines.append(f"{name:8}{line.slope:11.2e}{line.intercept:11.2e}{line.r2:7.2f}{found.size.mean():12.2e}")
        if args.check:
            rise = probe.leave_one_out(checked)
            lines[-1] += "".join(f"{spearmanr(score[checked], rise).statistic:11.2f}" for score in scores.values())

    figures = {
        "saliency.png": draw_panels([panels], label=LABELS[args.score], limits=(0, 1)),
        "regression.png": draw_regressions(found.radius, {args.cloud.name: groups}, f"{args.score} score"),
    }
    for name, figure in figures.items():
        with io.writing(args.output / name), atomic_path(args.output / name) as scratch:
            figure.savefig(scratch)
    print(f"The {args.score} score against the radius, for {len(pos):,} points and {len(target):,} true ones")
    print("input         slope  intercept     R2  |gradient|" + "  algorithm     radial" * bool(args.check))
    print(*lines, sep="\n")
    if args.check:
        print(
            f"The last two columns: rank correlation with the rise in loss, leaving out each of {len(checked)} points"
        )
    print(args.output)


def _read_pair(args: argparse.Namespace, ratio: int) -> tuple["np.ndarray", "np.ndarray", "np.ndarray"]:
    """The input, its target, and the factors that brought the input's axes to one unit.

    Without a ground truth, both come from the cloud, and they share no point.
    """
    import torch

    from relpu_pyg import io, ops
    from relpu_pyg.evaluation.files import read_surface_points
    from relpu_pyg.geometry.points import distinct_rows

    def spread(pos: "np.ndarray", count: int) -> "np.ndarray":
        """A mask of `count` evenly spread points, or of all if there are fewer."""
        mask = torch.zeros(len(pos), dtype=torch.bool)
        mask[ops.poisson_disk(torch.from_numpy(pos - pos.mean(0)), min(count, len(pos)))] = True
        return mask.numpy()

    columns = io.shared_layout(args.columns) if args.gt else args.columns
    cloud, pos = read_surface_points(args.cloud, columns)
    scale = io.axis_scale(cloud).astype(pos.dtype)
    pos = pos[distinct_rows(pos)]
    if args.gt:
        return pos[spread(pos, args.points)], read_surface_points(args.gt, columns)[1], scale
    if len(pos) < 64 * (ratio + 1):
        raise ValueError(f"{args.cloud}: without --gt it needs {64 * (ratio + 1)} distinct points, not {len(pos)}")
    kept = spread(pos, min(args.points, len(pos) // (ratio + 1)))
    sparse, rest = pos[kept], pos[~kept]
    return sparse, rest[spread(rest, ratio * len(sparse))], scale
