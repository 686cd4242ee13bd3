"""A training run."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from relpu_pyg.models import ReLPU, SweepBackbone, create_model, load_model, warm_start
from relpu_pyg.training.config import TrainConfig
from relpu_pyg.training.epochs import EpochData
from relpu_pyg.training.folder import RunFolder
from relpu_pyg.training.hardware import choose_accelerator
from relpu_pyg.training.module import UpsamplingTask
from relpu_pyg.training.pairs import PatchData, resolve
from relpu_pyg.training.progress import Progress, say
from relpu_pyg.training.scans import ScanData
from relpu_pyg.training.state import SafeCheckpointIO
from relpu_pyg.training.sweeps import SweepData


def train(config: TrainConfig) -> Path:
    """Train, or resume the run in `config.out`, and return the path of the weights."""
    config = resolve(config)
    folder = RunFolder(config)
    resumed = folder.checkpoint if folder.checkpoint.exists() else None
    start = config.warm_start
    if config.sequential_first and config.model.get("mode", "parallel") == "parallel":
        start = start or (None if resumed or config.init else str(_train_sequential(config)))
    seed_everything(config.seed, verbose=False)
    model = _model(replace(config, warm_start=start), folder.weights if resumed else None)
    data = _data(config, model)
    with _lightning():
        trainer = Trainer(
            accelerator=choose_accelerator(config.accelerator),
            devices=config.devices,
            num_nodes=config.num_nodes,
            max_epochs=config.epochs,
            accumulate_grad_batches=config.accumulate,
            reload_dataloaders_every_n_epochs=1,
            num_sanity_val_steps=-1 if config.init and not resumed else 0,  # The figure to beat.
            logger=_logger(config) if config.tensorboard else False,
            log_every_n_steps=1,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
            callbacks=[folder, Progress(data)],
            plugins=[SafeCheckpointIO()],
        )
        trainer.fit(UpsamplingTask(model, config), datamodule=data, ckpt_path=resumed)
    return folder.weights


def _train_sequential(config: TrainConfig) -> Path:
    """ReLPU- with the same settings, in a folder within the run's."""
    say("ReLPU- is trained first. ReLPU is then fine-tuned from it, which takes as long again.")
    model = config.model | {"mode": "sequential"}
    return train(replace(config, model=model, out=str(Path(config.out) / "sequential")))


def _model(config: TrainConfig, resumed_weights: Path | None) -> ReLPU:
    if resumed_weights and resumed_weights.exists():  # The file knows the defaults that the run began with.
        return load_model(resumed_weights).train()
    try:
        model = load_model(config.init).train() if config.init else create_model(**config.model)
    except TypeError as error:
        raise ValueError(f"model {config.model} cannot be built: {error}") from error
    if config.warm_start:
        warm_start(model, config.warm_start)
    return model


def _data(config: TrainConfig, model: ReLPU) -> EpochData:
    if isinstance(model.backbone, SweepBackbone):
        if config.pairs or config.scans.meshes:
            raise ValueError(f"{model.config['name']} trains on LiDAR sweeps: set sweeps.folder, not pairs or scans")
        return SweepData(config)
    if config.sweeps:
        raise ValueError(f"{model.config['name']} does not train on LiDAR sweeps: remove `sweeps`")
    return PatchData(config, model) if config.pairs else ScanData(config, model)


def _logger(config: TrainConfig) -> TensorBoardLogger:
    try:
        return TensorBoardLogger(config.out, name="", version="tensorboard", default_hp_metric=False)
    except ModuleNotFoundError as error:
        raise ImportError('TensorBoard logs need the extra: pip install "relpu-pyg[tensorboard]"') from error


@contextmanager
def _lightning() -> Iterator[None]:
    """Keeps Lightning's banners and tips out of the output, and makes its ways of stopping ordinary ones."""
    logger = logging.getLogger("lightning.pytorch")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(does not have many workers|LeafSpec)")
            yield
    except MisconfigurationException as error:
        raise ValueError(str(error)) from error
    except SIGTERMException:
        sys.exit(143)  # Lightning's own exit status is 0, as if the run had finished.
    finally:
        logger.setLevel(level)
