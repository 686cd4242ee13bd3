"""What `raynet` predicts for a new ray, and how that is judged against a withheld ring."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch_geometric.data import Data

from relpu_pyg import ops

#: The narrowest spread of a candidate, in log reach. It is about a good sensor's noise at 10 m.
MIN_SPREAD = 0.001
#: Distances count up to this many of a sample's usual gaps, so that one return on the horizon does not lead a step.
MAX_COST = 30.0
#: A point that is this far in front of all that the rays around it met, in median reaches, is a phantom obstacle.
PHANTOM_MARGIN = 0.015
#: A phantom's cost, in usual gaps.
PHANTOM_COST = 3.0
#: The likelihood teaches faster than the distances do, but those are the aim.
LIKELIHOOD_WEIGHT = 0.1
#: Of a missed return, where a stray point has 1. On validation sweeps 1 and 1.8 did alike, and 0.6 did worse.
MISSED_WEIGHT = 1.4
#: A wrong guess of whether a ray returns costs about this many usual gaps.
RETURNS_WEIGHT = 0.5


class Guesses(NamedTuple):
    """For each of C candidates of each new ray, `[C, Q, W]`, and for the ray itself, `[Q, W]`.

    Attributes:
        depth: Each candidate's log reach.
        choice: The logits by which one is chosen.
        weight: The logits of the mixture of all of them.
        spread: Each one's log scale in that mixture.
        returns: As in `Hits`.
        known: 1 where anything near the ray was measured, and else 0.
    """

    depth: Tensor
    choice: Tensor
    weight: Tensor
    spread: Tensor
    returns: Tensor
    known: Tensor


def ray_losses(guesses: Guesses, data: Data) -> dict[str, Tensor]:
    """The objective on a batch of `datasets.ThinnedSweeps`. `error` is the expected Chamfer distance, in usual gaps."""
    returned, known = (data.true_reach > 0).float(), guesses.known
    stray, missed, phantom = _costs(guesses.depth.exp(), data)
    cost = (guesses.choice.softmax(0) * (stray + MISSED_WEIGHT * missed + PHANTOM_COST * phantom)).sum(0)
    # A ray that will get no point need not choose well.
    kept = torch.maximum(guesses.returns.detach().sigmoid(), returned)
    terms = {
        "error": _mean(cost * kept, known),
        "returns": _mean(F.binary_cross_entropy_with_logits(guesses.returns, returned, reduction="none"), known),
        "likelihood": _mean(_surprise(guesses, data.true_reach.clamp(min=1e-6).log()), known * returned),
    }
    loss = terms["error"] + RETURNS_WEIGHT * terms["returns"] + LIKELIHOOD_WEIGHT * terms["likelihood"]
    return {"loss": loss, **terms}


def _costs(reach: Tensor, data: Data) -> tuple[Tensor, Tensor, Tensor]:
    """For each candidate: how far it strays, how far the true return is missed, and whether it is a phantom."""
    sweep = data.batch[data.below_index]
    azimuth = torch.arange(reach.shape[2], device=reach.device) * data.step[data.below_index, None]
    direction = torch.stack([azimuth.cos(), azimuth.sin(), data.true_slope], 2)
    points = (reach[..., None] * direction).permute(1, 2, 0, 3).flatten(0, 2)  # By ring, so that `batch` is sorted.
    batch = sweep.repeat_interleave(len(points) // len(sweep))
    nearest = ops.knn(data.target, 1, data.target_batch, points.detach(), batch).index[:, 0]
    stray = (points - data.target[nearest]).norm(dim=1).view(*reach.shape[1:], -1).permute(2, 0, 1)
    missed = torch.minimum((reach - data.true_reach).abs() * direction.norm(dim=2), data.true_gap)
    stray, missed = ((distance / data.usual_gap[:, None]).clamp(max=MAX_COST) for distance in (stray, missed))
    return stray, missed, (reach < data.true_clear - PHANTOM_MARGIN).float()


def _surprise(guesses: Guesses, depth: Tensor) -> Tensor:
    """The negative log-likelihood under a mixture of Student's t with two degrees of freedom, up to a constant."""
    spread = MIN_SPREAD * (1 + guesses.spread.clamp(max=8).exp())
    density = -1.5 * (2 + ((depth - guesses.depth) / spread).square()).log() - (spread / MIN_SPREAD).log()
    return -(guesses.weight.log_softmax(0) + density).logsumexp(0)


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
