"""Write a sparse cloud of a generated shape, to try the other commands on."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", type=Path, metavar="OUT", help="the file to write, such as sparse.ply")
    parser.add_argument("--points", type=int, default=2048, help="its number of points (default: 2048)")
    parser.add_argument("--shape", type=int, default=33, help="even numbers are organic, odd are machine parts")


def run(args: argparse.Namespace) -> None:
    if not 1 <= args.points <= 2_000_000 or args.shape < 0:
        raise ValueError("--points must be from 1 to 2,000,000, and --shape must not be negative")

    import numpy as np

    from relpu_pyg import io
    from relpu_pyg.datasets import ProceduralShapes
    from relpu_pyg.geometry.sampling import poisson_sample

    io.check_writable(args.output)
    mesh = ProceduralShapes(args.shape + 1, seed=7)[args.shape]  # Training draws its shapes from even seeds.
    pos = poisson_sample(mesh.pos.numpy(), mesh.face.T.numpy(), args.points, np.random.default_rng(0))
    io.write(args.output, io.Cloud(pos))
    print(f"{args.output}: {len(pos):,} points")
