"""The Lightning module."""

from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from torch_geometric.data import Batch

from relpu_pyg.models import ReLPU
from relpu_pyg.training.config import TrainConfig
from relpu_pyg.training.hardware import has_bfloat16
from relpu_pyg.training.optim import Muon

WARMUP_STEPS = 50


def make_optimizer(model: ReLPU, config: TrainConfig) -> torch.optim.Optimizer:
    if config.optimizer == "muon":
        return Muon(model, config.lr, config.weight_decay)
    return torch.optim.AdamW(model.parameters(), config.lr, weight_decay=config.weight_decay)


class UpsamplingTask(LightningModule):
    """Minimises the model's own `loss`."""

    def __init__(self, model: ReLPU, config: TrainConfig) -> None:
        super().__init__()
        self.model, self.config = model, config
        model.backbone.plane_weight = config.plane_weight

    def on_train_batch_start(self, batch: Batch, index: int) -> None:
        # A resumed run then draws what an unbroken one would have. Lightning skips its first on_train_epoch_start.
        torch.manual_seed(hash((self.config.seed, self._batch_number(index), self.global_rank)) % 2**63)

    def _batch_number(self, index: int) -> int:
        """A number of its own for each batch of the run, from its `index` in the epoch."""
        return self.global_step * self.config.accumulate + index % self.config.accumulate

    def on_validation_start(self) -> None:
        torch.manual_seed(0)  # A loss that draws random numbers is then comparable between epochs.

    def autocast(self) -> torch.autocast:
        """The precision of a training step's forward pass."""
        mixed = self.config.precision == "bfloat16" and has_bfloat16(self.device)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=mixed)

    def training_step(self, batch: Batch, index: int) -> Tensor:
        with self.autocast():
            return self._step(batch, "train", self._batch_number(index))

    def validation_step(self, batch: Batch, index: int) -> Tensor:
        return self._step(batch, "val", 0)

    def _step(self, batch: Batch, split: str, seed: int) -> Tensor:
        terms = self.model.loss(batch, seed)
        for name, value in terms.items():
            self.log(
                f"{split}_{name}",
                value,
                on_step=False,
                on_epoch=True,
                sync_dist=True,
                batch_size=len(batch),
            )
        return terms["loss"]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        norm = torch.nn.utils.clip_grad_norm_(self.parameters(), self.config.clip, foreach=True)
        if not norm.isfinite():  # One degenerate cloud must not ruin a long run.
            optimizer.zero_grad()

    def configure_optimizers(self) -> Any:
        config, steps = self.config, self.trainer.estimated_stepping_batches
        optimizer = make_optimizer(self.model, config)

        def factor(step: int) -> float:
            if config.lr_decay is not None:
                return (1 - config.lr_decay) ** (step * config.epochs // steps)
            warming = (step + 1) / WARMUP_STEPS
            cooling = (1 - step / steps) / config.cooldown if config.cooldown else 1
            return max(0, min(warming, 1, cooling))

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
