import copy

import torch
from torch import nn

from relpu_pyg.training.optim import Muon


def test_muon_follows_torchs_muon_on_matrices_and_adamw_on_the_rest():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(16, 48), nn.Linear(48, 16), nn.Linear(16, 3))
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    matrices = [theirs[0].weight, theirs[1].weight]
    optimizers = [
        Muon(ours, 0.01, 0.1),
        torch.optim.Muon(matrices, 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([theirs[2].weight, *(layer.bias for layer in theirs)], 0.01, (0.9, 0.98), weight_decay=0),
    ]
    for _ in range(3):
        for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for a, b, first in zip(ours.parameters(), theirs.parameters(), start.parameters(), strict=True):
        assert (a - b).norm() < 0.03 * (b - first).norm()  # torch's works in bfloat16.
