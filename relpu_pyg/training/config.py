"""What a training run is made of. A YAML file has the same keys, and the command line can override any of them."""

from dataclasses import dataclass, field
from typing import Any, Literal

from relpu_pyg.transforms.sensor import Sensor


@dataclass
class ScanConfig:
    """Simulated scans, which `surfnet` trains on.

    Args:
        meshes: A folder of meshes. One in 16 is held out for validation.
        mesh_shares: The share of scans taken from the meshes whose names match each pattern.
        shape_shares: The share taken from each kind of generated shape.
        shapes: The number of generated shapes of all kinds.
        sensor: The scans' size, patterns and noise.
        validation: The number of validation scans.
    """

    meshes: str | None = None
    mesh_shares: dict[str, float] = field(default_factory=lambda: {"*": 0.5})
    shape_shares: dict[str, float] = field(default_factory=lambda: {"organic": 0.3, "cad": 0.16, "scene": 0.04})
    shapes: int = 800
    sensor: Sensor = field(default_factory=Sensor)
    validation: int = 48


@dataclass
class TrainConfig:
    """A training run.

    Args:
        out: The run folder. Training resumes from the checkpoint in it, if there is one.
        model: The arguments of `create_model`.
        init: Weights to start from, by name or path. They bring their own network, in place of `model`.
        scans: The data.
        epochs: The number of epochs. Validation and a checkpoint follow each.
        epoch_steps: Steps in an epoch of simulated scans.
        batch_size: Clouds in a step.
        optimizer: `muon` or `adam`.
        lr: The peak learning rate. It warms up over 50 steps, and falls linearly to zero over the last 70%.
        weight_decay: Decoupled weight decay.
        clip: The limit on the gradient's norm.
        seed: Seeds the weights and the data.
        accelerator: Lightning's accelerator, such as `cpu` or `gpu`.
        workers: Processes that prepare data beside the training process.
        card: Facts to store with the weights, such as the data's credits and a licence.
    """

    out: str = "runs/surfnet"
    model: dict[str, Any] = field(default_factory=lambda: {"name": "surfnet"})
    init: str | None = None
    scans: ScanConfig = field(default_factory=ScanConfig)
    epochs: int = 10
    epoch_steps: int = 250
    batch_size: int = 3
    optimizer: Literal["muon", "adam"] = "muon"
    lr: float = 3e-3
    weight_decay: float = 0.02
    clip: float = 1.0
    seed: int = 0
    accelerator: str = "auto"
    workers: int = 0
    card: dict[str, Any] = field(default_factory=dict)
