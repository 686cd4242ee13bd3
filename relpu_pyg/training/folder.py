"""A run's folder."""

import csv
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

import yaml
from lightning import Callback, LightningModule, Trainer

from relpu_pyg._atomic import atomic_path
from relpu_pyg.models import describe_weights, save_model
from relpu_pyg.training.config import TrainConfig
from relpu_pyg.training.module import UpsamplingTask
from relpu_pyg.training.progress import say

#: What may differ when a run is resumed.
FREE = ("out", "epochs", "test", "accelerator", "workers", "tensorboard", "card")


class RunFolder(Callback):
    """After each epoch, writes the curves, the weights, and last the checkpoint that a restart resumes from.

    A folder that holds the results of another network, other data or another recipe is refused.
    """

    def __init__(self, config: TrainConfig) -> None:
        self.config, self.out = config, Path(config.out)
        self.weights, self.checkpoint = self.out / "weights.safetensors", self.out / "checkpoint.safetensors"
        self.curves: list[dict[str, float]] = []
        self.card = config.card | ({"fine_tuned_from": describe_weights(config.init)["card"]} if config.init else {})
        if self.weights.exists() or self.checkpoint.exists():
            if changed := [key for key in _changes(config, self._stored()) if key.split(".")[0] not in FREE]:
                raise ValueError(f"{self.out} holds a run with another {', '.join(changed)}; set --out to a new folder")
        elif (self.out / "config.yaml").exists():
            self._stored()

    def _stored(self) -> dict[str, Any]:
        path = self.out / "config.yaml"
        text = path.read_text("utf-8", "replace") if path.is_file() else ""
        try:
            stored = yaml.safe_load(text)
        except yaml.YAMLError:
            stored = None
        if not isinstance(stored, dict) or not {"warm_start", "num_nodes", "card"} <= stored.keys():
            raise ValueError(f"{self.out} holds files that a run would overwrite; set --out to a new folder")
        return stored

    def state_dict(self) -> dict[str, list[dict[str, float]]]:
        return {"curves": self.curves}

    def load_state_dict(self, state_dict: dict[str, list[dict[str, float]]]) -> None:
        self.curves = state_dict["curves"]

    def on_fit_start(self, trainer: Trainer, task: LightningModule) -> None:
        if (done := sum(row["step"] > 0 for row in self.curves)) > self.config.epochs:
            raise ValueError(f"{self.out} has already trained for {done} epochs; set --out to a new folder")
        if done == self.config.epochs:
            say(f"The run in {self.out} is finished. To train again, raise --epochs or set --out to a new folder.")
        elif done:
            say(f"Resuming {self.out} after epoch {done}.")
        if trainer.is_global_zero:
            with atomic_path(self.out / "config.yaml") as scratch:
                scratch.write_text(yaml.safe_dump(asdict(self.config), sort_keys=False), "utf-8")

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        if trainer.sanity_checking:
            self._record(trainer, "before training")

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, UpsamplingTask)
        self._record(trainer, f"epoch {trainer.current_epoch + 1} of {self.config.epochs}")
        if trainer.is_global_zero:
            with atomic_path(self.out / "curves.csv") as scratch, scratch.open("w", newline="") as file:
                writer = csv.DictWriter(file, self.curves[-1])
                writer.writeheader()
                writer.writerows(self.curves)
            save_model(task.model, self.weights, {**self.card, "steps": trainer.global_step})
        trainer.save_checkpoint(self.checkpoint, weights_only=False)

    def _record(self, trainer: Trainer, title: str) -> None:
        row = {key: float(value) for key, value in trainer.callback_metrics.items()}
        self.curves.append({"step": trainer.global_step} | row)
        shown = (f"{key} {row[key]:.4g}" for key in ("train_loss", "val_loss", "val_distance") if key in row)
        say(f"{title}: {', '.join(shown)}")


def _changes(config: Any, stored: dict[str, Any]) -> list[str]:
    """The dotted keys that differ. One that an earlier release did not store does not count."""
    changed = []
    for key in (field.name for field in fields(config) if field.name in stored):
        value = getattr(config, key)
        if is_dataclass(value) and isinstance(stored[key], dict):
            changed += [f"{key}.{inner}" for inner in _changes(value, stored[key])]
        elif is_dataclass(value) or yaml.safe_load(yaml.safe_dump(value)) != stored[key]:
            changed.append(key)
    return changed
