"""The shapes that a reproduction is scored on and drawn with."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

from relpu_pyg import datasets, ops
from relpu_pyg.evaluation import Surface
from relpu_pyg.evaluation.files import read_scan
from relpu_pyg.evaluation.model import Shape, read_shapes
from relpu_pyg.geometry.points import distinct_rows
from relpu_pyg.geometry.sampling import poisson_sample
from reproduction.inputs import FOLDERS
from reproduction.plan import Plan

RATIO = 4
TEST_SEED, CAD_SEED = 3, 5  # Generated training shapes have even seeds.


def load_shapes(plan: Plan, source: str, points: int) -> list[Shape]:
    """Inputs of `points` points from `source`, which is any of the values that `plan.test` takes."""
    folder = Path(source)
    if source == "pu1k":
        return read_shapes(datasets.PU1K(plan.root, "test", points))
    if source == "generated":
        return _sampled(iter(datasets.ProceduralShapes(plan.generated, TEST_SEED)), points)
    if (inputs := folder / f"poisson_{points}").is_dir():
        return read_shapes(datasets.CloudFolders(inputs, folder / f"gt_{RATIO * points}", folder / "meshes"))
    return _sampled(iter(datasets.MeshFolder(folder)), points)


def with_inputs(shapes: list[Shape], source: str, folder: str) -> list[Shape]:
    """The shapes with another kind of input: the test set's `folder`, or else ones made from the true surfaces."""
    changed = []
    for number, shape in enumerate(shapes):
        stored = Path(source) / folder / f"{shape.name}.xyz"
        if stored.exists():
            changed.append(shape._replace(pos=read_scan(stored).pos))
        elif surface := shape.surface:
            pos = FOLDERS[folder](surface.vertices, surface.faces, np.random.default_rng(number), count=len(shape.pos))
            changed.append(shape._replace(pos=pos))
    return changed


def cad_shapes(plan: Plan) -> tuple[str, str, list[Shape]]:
    """A title, the data to train on, and the test shapes: ABC, or a stand-in for it."""
    if (Path(plan.root) / "ABC" / "models").exists():
        return "ABC", "abc", read_shapes(datasets.ABC(plan.root, "test"))
    shapes = _sampled(iter(datasets.ProceduralShapes(plan.generated, CAD_SEED, "cad")), 512)
    return "generated CAD-like shapes, standing in for ABC", plan.train, shapes


def real_scan(plan: Plan) -> tuple[str, np.ndarray] | None:
    """A title and up to 2,048 points of an object from ScanObjectNN or of `plan.scan`, if there is either."""
    if (Path(plan.root) / "ScanObjectNN").exists():
        return "ScanObjectNN", datasets.ScanObjectNN(plan.root)[0].pos.numpy()
    if plan.scan is None:
        return None
    pos = read_scan(plan.scan).pos
    points = torch.from_numpy(pos[distinct_rows(pos)] - pos.mean(0))
    rows = ops.poisson_disk(points, min(2048, len(points)))
    return "A scan, standing in for ScanObjectNN", points[rows].float().numpy()


def _sampled(meshes: Iterable[Data], points: int) -> list[Shape]:
    shapes = []
    for number, mesh in enumerate(meshes):
        vertices, faces, rng = mesh.pos.numpy(), mesh.face.T.numpy(), np.random.default_rng([points, number])
        pos, target = (poisson_sample(vertices, faces, count, rng) for count in (points, RATIO * points))
        shapes.append(Shape(mesh.name, pos, target, Surface(vertices, faces)))
    return shapes
