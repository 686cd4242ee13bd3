"""A training run and its folder."""

import csv
from dataclasses import asdict
from pathlib import Path

import yaml
from lightning import Callback, LightningModule, Trainer, seed_everything

from relpu_pyg._atomic import atomic_path
from relpu_pyg.models import create_model, load_model, save_model, warm_start
from relpu_pyg.training.config import TrainConfig
from relpu_pyg.training.module import UpsamplingTask
from relpu_pyg.training.pairs import PairData, resolve
from relpu_pyg.training.scans import ScanData
from relpu_pyg.training.state import SafeCheckpointIO


class RunFolder(Callback):
    """After each epoch, writes the curves, the weights, and last the checkpoint that a restart resumes from."""

    def __init__(self, config: TrainConfig) -> None:
        self.config = config
        self.curves: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, list[dict[str, float]]]:
        return {"curves": self.curves}

    def load_state_dict(self, state_dict: dict[str, list[dict[str, float]]]) -> None:
        self.curves = state_dict["curves"]

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, UpsamplingTask)
        out = Path(self.config.out)
        self.curves.append({"step": trainer.global_step} | {k: float(v) for k, v in trainer.callback_metrics.items()})
        if trainer.is_global_zero:
            with atomic_path(out / "curves.csv") as scratch, scratch.open("w", newline="") as file:
                writer = csv.DictWriter(file, self.curves[-1])
                writer.writeheader()
                writer.writerows(self.curves)
            save_model(task.model, out / "weights.safetensors", {**self.config.card, "steps": trainer.global_step})
        trainer.save_checkpoint(out / "checkpoint.safetensors", weights_only=False)


def train(config: TrainConfig) -> Path:
    """Train, or resume the run in `config.out`, and return the path of the weights."""
    config = resolve(config)
    out = Path(config.out)
    if config.pairs and (out / "checkpoint.safetensors").exists():
        _check_same_run(config)
    seed_everything(config.seed, verbose=False)
    model = load_model(config.init).train() if config.init else create_model(**config.model)
    if config.warm_start:
        warm_start(model, config.warm_start)
    data = PairData(config, model) if config.pairs else ScanData(config)
    with atomic_path(out / "config.yaml") as scratch:
        scratch.write_text(yaml.safe_dump(asdict(config), sort_keys=False), "utf-8")
    trainer = Trainer(
        accelerator=config.accelerator,
        devices=config.devices,
        num_nodes=config.num_nodes,
        max_epochs=config.epochs,
        reload_dataloaders_every_n_epochs=1,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        callbacks=[RunFolder(config)],
        plugins=[SafeCheckpointIO()],
    )
    checkpoint = out / "checkpoint.safetensors"
    trainer.fit(UpsamplingTask(model, config), datamodule=data, ckpt_path=checkpoint if checkpoint.exists() else None)
    return out / "weights.safetensors"


def _check_same_run(config: TrainConfig) -> None:
    """A checkpoint must not be resumed with another network, other data or another recipe."""
    stored = yaml.safe_load((Path(config.out) / "config.yaml").read_text("utf-8"))
    free = ("out", "epochs", "scans", "test", "accelerator", "workers", "card")
    if changed := [key for key, value in asdict(config).items() if key not in free and stored.get(key, value) != value]:
        raise ValueError(f"{config.out} holds a run with another {', '.join(changed)}; set `out` to a new folder")
