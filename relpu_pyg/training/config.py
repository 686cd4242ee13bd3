"""What a training run is made of. A YAML file has the same keys, and the command line can override any of them."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from relpu_pyg.datasets.sensor import Sensor
from relpu_pyg.datasets.thinning import THINNING

InputKind = Literal["random", "even", "poisson"]


@dataclass
class ScanConfig:
    """Simulated scans, which `surfnet` trains on.

    Args:
        meshes: A folder of meshes or dense scans. Of 8 files or more, one in 16 is held out for validation.
        mesh_shares: The share of scans taken from the files whose names match each pattern.
        shape_shares: The share taken from each kind of generated shape.
        shapes: The number of generated shapes of all kinds.
        sensor: The scans' size, patterns and noise.
        thinning: The range of a dense scan's points for each point of an input that is cut from it.
        validation: The number of validation scans.
    """

    meshes: str | None = None
    mesh_shares: dict[str, float] = field(default_factory=lambda: {"*": 0.5})
    shape_shares: dict[str, float] = field(default_factory=lambda: {"organic": 0.3, "cad": 0.16, "scene": 0.04})
    shapes: int = 800
    sensor: Sensor = field(default_factory=Sensor)
    thinning: tuple[int, int] = THINNING
    validation: int = 48

    def __post_init__(self) -> None:
        if min(self.shapes, self.validation, *self.mesh_shares.values(), *self.shape_shares.values()) < 0:
            raise ValueError("scans.shapes, validation and the shares must be 0 or more")
        if not 2 <= self.thinning[0] <= self.thinning[1]:
            raise ValueError("scans.thinning must be a range that starts at 2 or more")


@dataclass
class PairConfig:
    """Stored pairs of sparse and dense clouds, which the published backbones train on.

    Args:
        dataset: `pu1k` (its meshes), `pu1k-patches` (the official file), `abc`, `abc-patches`, `generated`, a folder
            of meshes or dense scans, or a file from `relpu prepare`.
        root: Where the benchmarks lie, and where sampled pairs are kept.
        points: Points in the input of a shape that is sampled here.
        shapes: The number of generated shapes.
        generated: The number of generated shapes to add to another data set. They are named `generated_0` and so on.
        shares: The share of the samples taken from the shapes whose names match each pattern. By default, each shape
            is taken once in a pass.
        inputs: `random` and `even` draw a fresh subset of the target each time; `poisson` takes the stored input. Or
            the share of each of those, as in `{even: 0.8, random: 0.2}`.
        patches: Patches cut from a shape in one step. By default, one for each 256 points.
        noise: Gaussian noise on the inputs, as a share of their radius; or a range from which that is drawn.
        noisy: The share of the inputs that get the noise.
        per_epoch: Shapes in an epoch. By default, all of them.
        validation: Shapes held out for validation; an eighth at most.
    """

    dataset: str = "pu1k"
    root: str = "datasets"
    points: int = 2048
    shapes: int = 256
    inputs: InputKind | dict[str, float] = "random"
    patches: int | None = None
    noise: float | tuple[float, float] = 0.0
    per_epoch: int | None = None
    validation: int = 16
    generated: int = 0
    shares: dict[str, float] = field(default_factory=dict)
    noisy: float = 1.0

    def __post_init__(self) -> None:
        if self.validation < 0 or any(n is not None and n < 1 for n in (self.shapes, self.patches, self.per_epoch)):
            raise ValueError("pairs.shapes, patches and per_epoch must be 1 or more, and validation 0 or more")
        if self.generated < 0 or not 0 <= self.noisy <= 1:
            raise ValueError("pairs.generated must be 0 or more, and noisy from 0 to 1")
        if not self.input_shares or not self.input_shares.keys() <= set(get_args(InputKind)):
            raise ValueError(f"the kinds of pairs.inputs are {', '.join(get_args(InputKind))}")
        if min([*self.shares.values(), *self.input_shares.values()]) <= 0:
            raise ValueError("the shares in pairs.shares and pairs.inputs must be above 0")

    @property
    def input_shares(self) -> dict[str, float]:
        return {self.inputs: 1.0} if isinstance(self.inputs, str) else self.inputs


@dataclass
class SweepConfig:
    """LiDAR sweeps with some rings withheld, which `raynet` trains on.

    Args:
        folder: Files of one sweep each. One in 8 is held out for validation. Without any, all are simulated.
        simulated: The share of the samples that come from generated streets, rooms and fields.
        validation: The number of validation samples.
    """

    folder: str | None = None
    simulated: float = 0.5
    validation: int = 48

    def __post_init__(self) -> None:
        if not 0 <= self.simulated <= 1 or self.validation < 0:
            raise ValueError("sweeps.simulated must be from 0 to 1, and validation 0 or more")


@dataclass
class ScoreConfig:
    """What `experiments/run.py` scores the weights on. By default, the data set's test split or validation shapes.

    Args:
        inputs: A folder of sparse clouds.
        truths: A folder of dense clouds of the same names.
        meshes: A folder of meshes of the same names, for P2F.
        points: The size of PU1K's test inputs.
        noise: Gaussian noise on the inputs, as a share of their radius.
        disks: Whether to add uniformity and NUC, which are slow and need meshes.
    """

    inputs: str | None = None
    truths: str | None = None
    meshes: str | None = None
    points: int = 2048
    noise: float = 0.0
    disks: bool = False


@dataclass
class TrainConfig:
    """A training run.

    Args:
        out: The run folder. Training resumes from the checkpoint in it, if there is one. `{name}` and `{mode}` stand
            for the model's.
        model: The arguments of `create_model`.
        init: Weights to start from, by name or path. They bring their own network, in place of `model`.
        warm_start: Weights to copy into `model`, of its own mode or a simpler one. The output stays the same.
        sequential_first: Whether ReLPU, given no weights to start from, is fine-tuned from a run of ReLPU- with the
            same settings, as in the paper.
        scans: The data, unless `pairs` is set.
        pairs: The data of a published backbone.
        sweeps: The data of a backbone of LiDAR sweeps.
        columns: The layout of the tables among the data's files, such as `x,y,z,intensity`.
        test: The data that is scored after training.
        epochs: The number of epochs. Validation and a checkpoint follow each.
        epoch_steps: Steps in an epoch of simulated scans, or of sweeps.
        batch_size: Clouds in a batch.
        accumulate: Batches whose gradients are averaged for one step. It divides a step's memory by as much.
        precision: `float32`, or `bfloat16` for the matrix products on hardware that computes in it. The weights, the
            searches and validation stay in float32.
        optimizer: `muon` or `adam`.
        lr: The peak learning rate. It warms up over 50 steps.
        cooldown: The last share of the run, over which the rate falls linearly to zero.
        lr_decay: If set, the rate instead starts at `lr`, and loses this share after each epoch.
        weight_decay: Decoupled weight decay.
        plane_weight: For a backbone with the Chamfer loss, the weight of the distance from the target's local planes.
        clip: The limit on the gradient's norm.
        seed: Seeds the weights and the data.
        accelerator: Lightning's accelerator, such as `cpu` or `gpu`. `auto` is CUDA if there is any, else the CPU.
        devices: Devices on each machine. With more than one in all, each takes `batch_size` clouds, under DDP.
        num_nodes: The number of machines.
        workers: Processes that prepare data beside the training process.
        tensorboard: Whether to write the curves to `out/tensorboard` too. Needs the `tensorboard` extra.
        card: Facts to store with the weights, such as the data's credits and a licence.
    """

    out: str = "runs/surfnet"
    model: dict[str, Any] = field(default_factory=lambda: {"name": "surfnet"})
    init: str | None = None
    warm_start: str | None = None
    scans: ScanConfig = field(default_factory=ScanConfig)
    pairs: PairConfig | None = None
    test: ScoreConfig = field(default_factory=ScoreConfig)
    epochs: int = 10
    epoch_steps: int = 250
    batch_size: int = 3
    optimizer: Literal["muon", "adam"] = "muon"
    lr: float = 3e-3
    lr_decay: float | None = None
    weight_decay: float = 0.02
    clip: float = 1.0
    seed: int = 0
    accelerator: str = "auto"
    devices: int = 1
    num_nodes: int = 1
    workers: int = 0
    tensorboard: bool = False
    card: dict[str, Any] = field(default_factory=dict)
    sequential_first: bool = False
    accumulate: int = 1
    precision: Literal["float32", "bfloat16"] = "float32"
    cooldown: float = 0.7
    columns: str | None = None
    plane_weight: float = 0.0
    sweeps: SweepConfig | None = None

    def __post_init__(self) -> None:
        if min(self.epochs, self.epoch_steps, self.batch_size, self.accumulate, self.devices, self.num_nodes) < 1:
            raise ValueError("epochs, epoch_steps, batch_size, accumulate, devices and num_nodes must be 1 or more")
        if not (min(self.lr, self.weight_decay, self.plane_weight, self.seed, self.workers) >= 0 and self.clip > 0):
            raise ValueError("lr, weight_decay, plane_weight, seed and workers must be 0 or more, and clip above 0")
        if not 0 <= self.cooldown <= 1:
            raise ValueError("cooldown is a share of the run: from 0 to 1")
        if not 0 <= (self.lr_decay or 0) < 1:
            raise ValueError("lr_decay is the share that the rate loses in an epoch: from 0 to under 1")
