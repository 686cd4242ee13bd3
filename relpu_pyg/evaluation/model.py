"""Scoring a network on a test set. Unlike the rest of the package, this imports torch."""

import torch
from torch_geometric.data import Dataset
from tqdm import tqdm

from relpu_pyg.evaluation.distances import cloud_distances
from relpu_pyg.evaluation.files import read_surface
from relpu_pyg.evaluation.scores import Scores, score_shape
from relpu_pyg.inference.patches import upsample_patches
from relpu_pyg.models import ReLPU
from relpu_pyg.transforms import Noise


@torch.no_grad()
def score_model(
    model: ReLPU, pairs: Dataset, noise: float = 0, disks: bool = False, seed: int = 0
) -> tuple[dict[str, Scores], float]:
    """`score_shape` of the model's output for each `Data(pos, target, name[, mesh])`, by name; and the figure to beat.

    That is the mean `cd_raw` of the inputs, and so of any repetition of them. `noise` is the inputs' `Noise` level.
    """
    device, repeated = next(model.parameters()).device, []
    rows: dict[str, Scores] = {}
    for number, data in enumerate(tqdm(pairs, "scoring", leave=False, disable=None)):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(hash((seed, number)) % 2**63)
            pos = Noise(noise)(data).pos
        if model.backbone.patch_size:
            dense = upsample_patches(model, pos.to(device), len(data.target), seed)
        else:
            dense = model(pos.to(device), seed=seed).pos
        mesh, truth = read_surface(data.mesh) if "mesh" in data else None, data.target.numpy()
        scores = score_shape(dense.cpu().numpy(), truth, mesh, disks=disks, seed=seed)
        repeated.append(cloud_distances(pos.numpy(), truth)["cd_raw"])
        rows[f"{data.name} ({number})" if data.name in rows else data.name] = scores
    return rows, sum(repeated) / len(repeated)
