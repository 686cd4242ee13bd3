"""How reliable `surfnet`'s confidence is on a folder of dense scans, and weights that are calibrated on them.

    python experiments/calibrate.py WEIGHTS SCANS                   # the table of reliability
    python experiments/calibrate.py WEIGHTS SCANS --out NEW.safetensors

With `--out`, only the strip of each scan that training holds out is used. A scale and a shift of the log odds are
fitted there, and folded into the network's last layer.
"""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_expit, logit

from relpu_pyg import Upsampler, io
from relpu_pyg.datasets import MeshFolder
from relpu_pyg.evaluation.scene_holdout import INVENTED, PARTS, in_spacings
from relpu_pyg.models import ReLPU, describe_weights, load_model, save_model
from relpu_pyg.training.scans import split_scan

EDGES = (0, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
#: A strip is small, so it is thinned this many times.
DRAWS = 4


class Judged(NamedTuple):
    """Each new point's `confidence`, and whether it `is_real`: near a withheld point."""

    confidence: np.ndarray
    is_real: np.ndarray


def judge(model: ReLPU, scan: np.ndarray, draws: int) -> Judged:
    """By the protocol of `evaluation.score_scene`."""
    parts, upsampler = [], Upsampler(model)
    for seed in range(draws):
        pos = np.random.default_rng(seed).permutation(scan.astype(float))
        kept, truth = pos[: len(pos) // PARTS], pos[2 * len(pos) // PARTS :]
        dense = upsampler(io.Cloud(kept), confidence=True)
        parts.append((dense.fields["confidence"].astype(float), in_spacings(dense.pos, truth, kept) <= INVENTED))
    return Judged(*map(np.concatenate, zip(*parts, strict=True)))


def fit(scans: list[Judged]) -> tuple[float, float]:
    """The scale and the shift of the least cross entropy. Each scan counts the same, and certain points not at all."""

    def cross_entropy(line: np.ndarray, scan: Judged) -> float:
        odds = line[0] * logit(scan.confidence[scan.confidence < 1]) + line[1]
        return -log_expit(np.where(scan.is_real[scan.confidence < 1], odds, -odds)).mean()

    scale, shift = minimize(lambda line: sum(cross_entropy(line, scan) for scan in scans), [1.0, 0.0]).x
    return scale, shift


def table(scans: list[Judged]) -> Iterator[str]:
    confidence, is_real = map(np.concatenate, zip(*scans, strict=True))
    weight = np.concatenate([np.full(len(scan.is_real), 1 / len(scan.is_real) / len(scans)) for scan in scans])
    place = np.searchsorted(EDGES[1:-1], confidence, "right")
    yield "| Confidence | Share of the points | Its mean | Near real matter |\n|---|---:|---:|---:|"
    for number, (low, high) in enumerate(pairwise(EDGES)):
        if (rows := place == number).any():
            said, found = (np.average(values[rows], weights=weight[rows]) for values in (confidence, is_real))
            yield f"| {low:g} to {high:g} | {weight[rows].sum():.1%} | {said:.3f} | {found:.3f} |"
    invented = [~scan.is_real[scan.confidence.argsort()] for scan in scans]
    shares = [ranked[: len(ranked) // 5].sum() / ranked.sum() for ranked in invented if ranked.any()]
    yield f"\nOf a scan's invented points, {np.mean(shares):.0%} are in its least sure fifth, on average."


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("weights")
    parser.add_argument("scans", type=Path)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args(argv)
    model, draws = load_model(args.weights), DRAWS if args.out else 1
    scans = [scan for scan in iter(MeshFolder(args.scans, scans=True)) if "face" not in scan]
    clouds = [(split_scan(scan)[1] if args.out else scan).pos.numpy() for scan in scans]
    if args.out:
        scale, shift = fit([judge(model, cloud, draws) for cloud in clouds])
        last = model.get_submodule("backbone.project.confidence.2")
        with torch.no_grad():
            last.get_parameter("weight").mul_(scale)
            last.get_parameter("bias").mul_(scale).add_(shift)
        save_model(model, args.out, describe_weights(args.weights)["card"])
        print(f"The log odds were scaled by {scale:.3f} and shifted by {shift:+.3f}.\n")
    print("\n".join(table([judge(model, cloud, draws) for cloud in clouds])))


if __name__ == "__main__":
    main()
