"""Training on Lightning."""

from relpu_pyg.training.config import TrainConfig
from relpu_pyg.training.pairs import load_test_set, resolve
from relpu_pyg.training.run import train

__all__ = ["TrainConfig", "load_test_set", "resolve", "train"]
