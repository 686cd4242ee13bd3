"""What a reproduction trains and scores. A YAML file has the same keys, and the command line can override them."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from relpu_pyg.models import list_models
from relpu_pyg.training.config import InputKind, PairConfig

Variant = Literal["baseline", "widened", "sequential", "parallel"]
VARIANTS: tuple[Variant, ...] = ("baseline", "widened", "sequential", "parallel")
#: A network trains as the plain one, then as ReLPU-, then as ReLPU, or stays at the mode that it is to end in.
STAGES = 3
NAMES = {
    "mpu": "MPU",
    "pugcn": "PU-GCN",
    "dispu": "Dis-PU",
    "pucrn": "PUCRN",
    "punet": "PU-Net",
    "pointnet": "PointNet",
    "pointnet2": "PointNet++",
    "pointnet2_msg": "PointNet++ MSG",
}
_PAIR_KEYS = {"generated", "shares", "noise", "noisy", "validation"}
_LABELS = {
    "baseline": "{}",
    "widened": "{}, widened",
    "sequential": "ReLPU- ({})",
    "parallel": "ReLPU ({})",
}


class Run(NamedTuple):
    """One trained network. `widened` is the baseline with about as many parameters as ReLPU."""

    backbone: str
    variant: Variant = "baseline"
    seed: int = 0

    @property
    def label(self) -> str:
        return _LABELS[self.variant].format(NAMES.get(self.backbone, self.backbone))


@dataclass(frozen=True)
class Budget:
    """The training of one network. The keys are those of `TrainConfig` and `PairConfig`; the defaults, the paper's.

    Args:
        stages: How the epochs are shared between the three stages. Each gets one at least.
        plane_weight: It counts from the second stage on, when the points are near the surface.
        model: Further arguments of `create_model`.
    """

    epochs: int = 100
    stages: tuple[int, int, int] = (4, 1, 2)
    per_epoch: int | None = None
    batch_size: int = 4
    patches: int = 8
    inputs: InputKind | dict[str, float] = "random"
    precision: Literal["float32", "bfloat16"] = "float32"
    optimizer: Literal["muon", "adam"] = "adam"
    lr: float = 5e-4
    lr_decay: float | None = 0.05
    weight_decay: float = 0.0
    clip: float = float("inf")
    plane_weight: float = 0.0
    model: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        counts = [self.epochs, *self.stages, self.per_epoch, self.batch_size, self.patches]
        if any(count is not None and count < 1 for count in counts):
            raise ValueError("a budget's epochs, stages, per_epoch, batch_size and patches must be 1 or more")

    def stage_epochs(self) -> list[int]:
        return [max(1, round(self.epochs * share / sum(self.stages))) for share in self.stages]


@dataclass
class Plan:
    """A reproduction.

    Args:
        out: The folder for the runs, the tables and the figures.
        weights: The folder that keeps each finished stage's weights; by default, `out/weights`.
        train: `pu1k`, `generated`, a folder of meshes or dense scans, or a file from `relpu prepare`.
        test: `pu1k`, `generated`, a folder of meshes, or a folder that holds `poisson_512`, `gt_2048`, `poisson_2048`,
            `gt_8192` and `meshes`.
        root: Where the benchmarks lie, and where sampled pairs are kept.
        scan: A real scan to draw where there is no ScanObjectNN.
        drawn: Another test set, whose first shape the figures draw in place of `test`'s.
        backbones: Those of the ReLPU paper's tables.
        widened: Those of them that get the widened control too.
        punets: Those of PU-Net's table.
        pairs: Further keys of `PairConfig`: the mix of shapes, the noise, and how many shapes are held out.
        card: Facts to store with the weights, such as the data's credits.
        budget: The training of each network.
        budgets: Changes to it for some backbones. All the variants of one backbone share a budget.
        seeds: The number of seeds for each backbone that gets more than one.
        noise_stride: Table 5, noise at 2,048 points, takes one test shape in this many.
        generated: The number of shapes in a generated test set. A generated training set has 16 times more.
        accelerator: Lightning's accelerator, such as `cpu` or `gpu`.
    """

    out: str = "runs/reproduction"
    weights: str | None = None
    train: str = "pu1k"
    test: str = "pu1k"
    root: str = "datasets"
    scan: str | None = None
    drawn: str | None = None
    backbones: list[str] = field(default_factory=lambda: ["mpu", "pugcn", "dispu", "pucrn"])
    widened: list[str] = field(default_factory=lambda: ["mpu"])
    punets: list[str] = field(default_factory=lambda: ["pointnet", "pointnet2", "pointnet2_msg", "punet"])
    pairs: dict[str, Any] = field(default_factory=dict)
    card: dict[str, Any] = field(default_factory=dict)
    budget: Budget = field(default_factory=Budget)
    budgets: dict[str, dict[str, Any]] = field(default_factory=dict)
    seeds: dict[str, int] = field(default_factory=lambda: {"mpu": 3})
    noise_stride: int = 1
    generated: int = 16
    accelerator: str = "auto"

    def __post_init__(self) -> None:
        known = [name for name in list_models() if name != "surfnet"]
        if unknown := {*self.backbones, *self.widened, *self.punets, *self.budgets, *self.seeds} - {*known}:
            raise ValueError(f"{min(unknown)!r} is not a patch backbone; choose from {', '.join(known)}")
        if unknown := self.pairs.keys() - _PAIR_KEYS:
            raise ValueError(f"pairs has the unknown key {min(unknown)!r}; choose from {', '.join(sorted(_PAIR_KEYS))}")
        PairConfig(**self.pairs)
        if min(self.noise_stride, self.generated, *self.seeds.values()) < 1:
            raise ValueError("noise_stride, generated and seeds must be 1 or more")
        for name, changes in self.budgets.items():
            if unknown := changes.keys() - Budget.__annotations__:
                raise ValueError(f"budgets.{name} has the unknown key {min(unknown)!r}")
            self.budget_of(name)

    def budget_of(self, backbone: str) -> Budget:
        return replace(self.budget, **self.budgets.get(backbone, {}))

    def variants(self, backbone: str) -> list[Variant]:
        return [variant for variant in VARIANTS if variant != "widened" or backbone in self.widened]

    def punet_runs(self) -> list[Run]:
        """The rows of PU-Net's table."""
        return [Run(name) for name in self.punets]

    def runs(self) -> list[Run]:
        """Every network to train. The plain ones and ReLPU come first, and the controls and further seeds after."""
        runs = [
            Run(name, variant, seed)
            for name in self.backbones
            for seed in range(self.seeds.get(name, 1))
            for variant in self.variants(name)
        ]
        runs.sort(key=lambda run: (run.seed, run.variant not in ("baseline", "parallel")))
        return list(dict.fromkeys([*runs, *self.punet_runs()]))
