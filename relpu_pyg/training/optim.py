"""Muon for weight matrices, with AdamW for the rest, as one optimiser."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

#: A thinner matrix, such as one that reads or gives coordinates, is left to AdamW.
MIN_SIDE = 16
#: Nesterov momentum, as Muon's authors use it.
MOMENTUM = 0.95
#: The root mean square of a usual AdamW step, in units of the rate. Muon's are scaled to it, so one rate serves both.
ADAM_STEP = 0.2
#: The authors' polynomial a s + b s³ + c s⁵, whose five-fold repetition takes any singular value s to about 1.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.7750, 2.0315


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024): momentum, orthogonalised, and scaled to the size of an AdamW step.

    Matrices with both sides of 16 or more take it. `torch.optim.Muon` works in bfloat16, which most CPUs only emulate,
    and one matrix at a time; this one stacks matrices of one shape, in float32.
    """

    def __init__(self, model: nn.Module, lr: float, weight_decay: float = 0.0) -> None:
        matrices = [p for p in model.parameters() if p.dim() == 2 and min(p.shape) >= MIN_SIDE]
        others = [p for p in model.parameters() if p.dim() != 2 or min(p.shape) < MIN_SIDE]
        groups = [{"params": others, "weight_decay": 0.0}, {"params": matrices, "weight_decay": weight_decay}]
        super().__init__(groups, lr, betas=(0.9, 0.98), fused=True)

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        matrices = self.param_groups.pop()  # Hidden from AdamW's step.
        try:
            super().step()
        finally:
            self.param_groups.append(matrices)
        self._step_matrices(matrices)
        return loss

    @torch.no_grad()
    def _step_matrices(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if not self.state[weight]:
                self.state[weight] = {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            update = weight.grad.lerp(momentum, MOMENTUM)
            if weight.shape[0] > weight.shape[1]:
                weight, update = weight.T, update.T
            by_shape[weight.shape].append((weight, update))
        for (_, width), pairs in by_shape.items():
            updates = _orthogonalize(torch.stack([update for _, update in pairs]))
            size = group["lr"] * ADAM_STEP * width**0.5  # An orthogonal matrix's entries are about 1 / √width.
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=size)


def _orthogonalize(x: Tensor) -> Tensor:
    """Five Newton-Schulz steps push the singular values of wide matrices `[B, M, N]` towards one."""
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        higher_terms = torch.baddbmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        x = torch.baddbmm(x, higher_terms, x, beta=LINEAR)
    return x
