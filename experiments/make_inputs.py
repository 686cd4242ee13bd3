"""Make a test set from a folder of meshes: `python experiments/make_inputs.py meshes/ test/`.

Each mesh is scaled to the unit ball. Its inputs and its ground truths are sampled independently of one another.
"""

import argparse
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from relpu_pyg import datasets, evaluation, io
from reproduction.inputs import FOLDERS


def make_inputs(meshes: Path, out: Path, seed: int) -> None:
    if out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty; choose a new folder")
    for mesh in iter(datasets.MeshFolder(meshes)):
        vertices, faces = mesh.pos.double().numpy(), mesh.face.T.numpy()
        evaluation.write_mesh(out / "meshes" / f"{mesh.name}.off", vertices, faces)
        for folder, sample in FOLDERS.items():
            rng = np.random.default_rng([seed, zlib.crc32(f"{folder}/{mesh.name}".encode(errors="replace"))])
            path = out / folder / f"{mesh.name}.xyz"
            path.parent.mkdir(parents=True, exist_ok=True)
            io.write(path, io.Cloud(sample(vertices, faces, rng)))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path)
    parser.add_argument("out", type=Path, help=f"gets the folders meshes, {', '.join(FOLDERS)}")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    try:
        make_inputs(args.meshes, args.out, args.seed)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
