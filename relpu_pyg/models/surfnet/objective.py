"""The objective of `surfnet` on a batch that mixes scans of meshes with thinned real ones."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from relpu_pyg.geometry.sampling import SAMPLES_PER_POINT
from relpu_pyg.models.surfnet.fit import Fit
from relpu_pyg.models.surfnet.loss import Surface, surface_losses
from relpu_pyg.models.surfnet.matter_loss import Fill, confidence_loss, matter_losses
from relpu_pyg.models.surfnet.projection import SurfaceProjection
from relpu_pyg.models.surfnet.surfels import Surfels

#: `distance`, `invented` and `holes` are what is scored. The others guide them, and likelihoods are large by nature.
WEIGHTS = {
    "distance": 1,
    "drift": 0.4,
    "cover": 0.6,
    "fit": 0.3,
    "area": 0.08,
    "shape": 0.015,
    "invented": 1.3,
    "holes": 2.1,
    "confidence": 0.05,
    "noise": 0.12,
}
#: A cloud with more noise than this, in spacings, only teaches the estimate of noise. Inference thins such a one.
MAX_NOISE = 1.5
#: The confidence learns from one in this many new points: on a mesh nearly all are sure.
SURFACE_STRIDE, MATTER_STRIDE = 6, 3


def objective(
    surfels: Surfels,
    fits: list[Fit],
    noise: Tensor | None,
    batch: Tensor,
    data: Data,
    project: SurfaceProjection,
    fill: Fill,
) -> dict[str, Tensor]:
    """The terms of `WEIGHTS`, each as a mean over all the batch's points, and their weighted sum as `loss`."""
    spacing, clouds = SAMPLES_PER_POINT**0.5, len(batch.bincount())
    surfels = surfels._replace(pos=surfels.pos / spacing, spacing=surfels.spacing / spacing)
    area = data.target_area if "target_area" in data else torch.ones_like(data.target[:, 0])
    truth = Surface(data.target / spacing, data.target_normal, data.target_batch, area / SAMPLES_PER_POINT)
    true_noise = data.noise if "noise" in data else area.new_zeros(clouds)
    is_thinned = data.is_thinned if "is_thinned" in data else area.new_zeros(clouds).bool()

    terms = dict.fromkeys(WEIGHTS, area.new_zeros(()))
    is_usable = true_noise <= MAX_NOISE
    if noise is None or not is_usable.any():
        is_usable = torch.ones_like(is_usable)
    if noise is not None:  # Even where the truth is unknown: DDP needs a gradient for every parameter.
        terms["noise"] = (noise - true_noise[batch]).abs().mean() * ("noise" in data)
    for thinned in (False, True):
        chosen = is_usable & (is_thinned == thinned)
        if not chosen.any():
            continue
        rows, number = chosen[batch].nonzero()[:, 0], chosen.cumsum(0) - 1  # Each use of a mask would wait for a GPU.
        part, part_batch, part_fits = surfels.at(rows), number[batch[rows]], [fit.at(rows) for fit in fits]
        part_truth = truth.at(chosen[truth.batch].nonzero()[:, 0])
        part_truth = part_truth._replace(batch=number[part_truth.batch])
        if thinned:
            found, new, new_batch = matter_losses(part, part_fits, part_batch, fill, part_truth)
        else:
            found, new, new_batch = surface_losses(part, part_fits, part_batch, project, part_truth)
        if project.confidence is not None:
            every = slice(None, None, MATTER_STRIDE if thinned else SURFACE_STRIDE)
            query, query_batch = new.detach()[every], new_batch[every]
            logit = project.logit(part, query, project.anchors(part, query, part_batch, query_batch))
            found["confidence"] = confidence_loss(logit, query, query_batch, part.pos, part_batch, part_truth)
        terms |= {name: terms[name] + value * len(rows) / len(batch) for name, value in found.items()}
    return {"loss": torch.stack([weight * terms[name] for name, weight in WEIGHTS.items()]).sum(), **terms}
