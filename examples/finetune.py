"""Fine-tune on an unusual family of shapes: `python examples/finetune.py [WEIGHTS]`.

The shapes are clusters of equal beads, each a few input points across. Settings of `relpu train` can follow WEIGHTS.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from manifold3d import Manifold, OpType

import relpu_pyg
from relpu_pyg import cli, evaluation
from relpu_pyg.geometry.sampling import poisson_sample


def cluster(rng: np.random.Generator, beads: int = 120) -> trimesh.Trimesh:
    """Each new bead sinks a little into an earlier one. The cluster fills the unit ball."""
    centers = np.zeros((1, 3))
    while len(centers) < beads:
        step = rng.normal(size=3)
        center = rng.choice(centers) + 1.5 * step / np.linalg.norm(step)
        if np.linalg.norm(centers - center, axis=1).min() > 1.49:
            centers = np.vstack([centers, center])
    parts = [Manifold.sphere(1, 20).translate(center) for center in centers - centers.mean(0)]
    mesh = Manifold.batch_boolean(parts, OpType.Add).to_mesh()
    vertices = mesh.vert_properties[:, :3]
    return trimesh.Trimesh(vertices / np.linalg.norm(vertices, axis=1).max(), mesh.tri_verts)


def score(weights: str, meshes: list[trimesh.Trimesh]) -> dict[str, float]:
    """Upsample 2,048 points of each mesh to 8,192, and compare those with the mesh."""
    rng, rows = np.random.default_rng(1), []
    for mesh in meshes:
        sparse, dense = (poisson_sample(mesh.vertices, mesh.faces, count, rng) for count in (2048, 8192))
        output = relpu_pyg.upsample(sparse, ratio=4, model=weights)
        rows.append(evaluation.score_shape(output, dense, evaluation.Surface(mesh.vertices, mesh.faces), disks=False))
    return evaluation.mean_scores(rows)


def main(init: str = "relpu-surfnet", *settings: str) -> dict[str, dict[str, float]]:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(4):
            cluster(rng).export(Path(folder) / f"{number}.ply")
        if status := cli.main(["train", "--init", init, "--data", folder, "--out", f"{folder}/run", *settings]):
            sys.exit(status)
        unseen = [cluster(rng) for _ in range(4)]
        scores = {"before": score(init, unseen), "after": score(f"{folder}/run/weights.safetensors", unseen)}
    print("\nOn four new clusters, x 1,000:")
    for name, row in scores.items():
        print(f"{name:>6}:", ", ".join(f"{key} {1000 * row[key]:.3f}" for key in ("p2f", "cd", "hd")))
    return scores


if __name__ == "__main__":
    main(*sys.argv[1:])
