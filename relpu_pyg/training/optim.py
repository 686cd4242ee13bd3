"""Muon for weight matrices, with AdamW for the rest, as one optimiser."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024): momentum, orthogonalised, and scaled to the size of an AdamW step.

    Matrices with both sides of 16 or more take it. `torch.optim.Muon` works in bfloat16, which most CPUs only emulate,
    and one matrix at a time; this one stacks matrices of one shape, in float32.
    """

    def __init__(self, model: nn.Module, lr: float, weight_decay: float = 0.0) -> None:
        matrices = [p for p in model.parameters() if p.dim() == 2 and min(p.shape) >= 16]
        others = [p for p in model.parameters() if p.dim() != 2 or min(p.shape) < 16]
        groups = [{"params": others, "weight_decay": 0.0}, {"params": matrices, "weight_decay": weight_decay}]
        super().__init__(groups, lr, betas=(0.9, 0.98), fused=True)

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        group = self.param_groups.pop()
        try:
            super().step()
        finally:
            self.param_groups.append(group)
        by_shape = defaultdict(list)
        with torch.no_grad():
            for p in (p for p in group["params"] if p.grad is not None):
                state = self.state[p] = self.state[p] or {"step": torch.zeros(()), "momentum": torch.zeros_like(p)}
                update = p.grad.lerp(state["momentum"].lerp_(p.grad, 0.05), 0.95)
                tall = p.shape[0] > p.shape[1]
                by_shape[tuple(sorted(p.shape))].append((p.T, update.T) if tall else (p, update))
            for (_, width), pairs in by_shape.items():
                for (p, _), update in zip(pairs, _orthogonalize(torch.stack([u for _, u in pairs])), strict=True):
                    p.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"] * 0.2 * width**0.5)
        return loss


def _orthogonalize(x: Tensor) -> Tensor:
    """Five Newton-Schulz steps push the singular values of wide matrices `[B, M, N]` towards one."""
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x
