"""How long a run will take, and how far it has got."""

import copy
import sys
import time
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import rank_zero_only
from tqdm import tqdm

from relpu_pyg.training.epochs import EpochData
from relpu_pyg.training.module import UpsamplingTask, make_optimizer

#: A time below this is not worth stating exactly.
SHORT_SECONDS = 90


class Progress(Callback):
    """States the estimated time before the first step, and on a terminal shows one bar for the whole run."""

    def __init__(self, data: EpochData) -> None:
        self.data = data
        self.bar: tqdm | None = None
        self.epoch_began = 0.0

    @rank_zero_only
    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, UpsamplingTask)
        batches, epochs = int(trainer.num_training_batches), task.config.epochs
        left = epochs - trainer.current_epoch
        if left > 0:
            seconds = left * self._time_one_epoch(task, batches)
            say(f"Estimated time: {duration(seconds)}, for {left * batches:,} batches on {task.device}.")
            self.bar = tqdm(desc="training", total=epochs * batches, initial=(epochs - left) * batches, disable=None)
            self.epoch_began = time.perf_counter()  # Lightning skips on_train_epoch_start when it resumes.

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if self.bar is not None:
            self.bar.update()

    def on_train_epoch_start(self, *_: Any) -> None:
        self.epoch_began = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        """A log has no bar, so it gets the time that is left, as the last epoch took it."""
        assert isinstance(task, UpsamplingTask)
        left = task.config.epochs - trainer.current_epoch - 1
        seconds = left * (time.perf_counter() - self.epoch_began)
        if self.bar is not None and self.bar.disable and seconds > SHORT_SECONDS:
            say(f"Time left: {duration(seconds)}.")

    def on_train_end(self, *_: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    def _time_one_epoch(self, task: UpsamplingTask, batches: int) -> float:
        """From two steps on a copy of the model. The first compiles the kernels, so only the second counts."""
        model, config = copy.deepcopy(task.model), task.config
        optimizer = make_optimizer(model, config)
        for _ in range(2):
            start = self._clock(task)
            batch = self.data.first_batch().to(task.device)
            with task.autocast():
                loss = model.loss(batch)["loss"]
            after_forward = self._clock(task)
            loss.backward()
            optimizer.step()
            end = self._clock(task)
        validation_batches = len(self.data.val) / config.batch_size
        return batches * (end - start) + validation_batches * (after_forward - start)

    @staticmethod
    def _clock(task: UpsamplingTask) -> float:
        if task.device.type == "cuda":
            torch.cuda.synchronize(task.device)
        return time.perf_counter()


def duration(seconds: float) -> str:
    """A time in words, no more exact than an estimate is."""
    minutes = seconds / 60
    if seconds < SHORT_SECONDS:
        return "a minute or less"
    return f"about {minutes:.0f} minutes" if minutes < 90 else f"about {minutes / 60:.0f} hours"


@rank_zero_only
def say(line: str) -> None:
    """Print a line above any progress bar."""
    tqdm.write(line)
    sys.stdout.flush()
