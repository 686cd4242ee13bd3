"""Training on Lightning."""

from relpu_pyg.training.config import TrainConfig
from relpu_pyg.training.run import train

__all__ = ["TrainConfig", "train"]
