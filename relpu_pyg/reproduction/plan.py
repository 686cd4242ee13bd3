"""What a reproduction trains and scores. A YAML file has the same keys, and the command line can override them."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from relpu_pyg.models import list_models

Variant = Literal["baseline", "widened", "sequential", "parallel", "identity"]
VARIANTS: tuple[Variant, ...] = ("baseline", "widened", "sequential", "parallel")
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
_LABELS = {
    "baseline": "{}",
    "widened": "{}, widened",
    "sequential": "ReLPU- ({})",
    "parallel": "ReLPU ({})",
    "identity": "{}, identity start",
}


class Run(NamedTuple):
    """One trained network.

    `widened` is the baseline with about as many parameters as ReLPU. `identity` is PU-Net with `identity_start`.
    """

    backbone: str
    variant: Variant = "baseline"
    seed: int = 0

    @property
    def label(self) -> str:
        return _LABELS[self.variant].format(NAMES.get(self.backbone, self.backbone))


@dataclass(frozen=True)
class Budget:
    """The training of one network. The keys are those of `TrainConfig` and `PairConfig`; the defaults, the paper's."""

    epochs: int = 100
    per_epoch: int | None = None
    batch_size: int = 4
    patches: int = 8
    inputs: Literal["random", "poisson"] = "random"
    optimizer: Literal["muon", "adam"] = "adam"
    lr: float = 5e-4
    lr_decay: float | None = 0.05
    clip: float = float("inf")

    def __post_init__(self) -> None:
        if min(self.epochs, self.batch_size, self.patches, 1 if self.per_epoch is None else self.per_epoch) < 1:
            raise ValueError("a budget's epochs, per_epoch, batch_size and patches must be 1 or more")


@dataclass
class Plan:
    """A reproduction.

    Args:
        out: The folder for the runs, the tables and the figures.
        train: `pu1k`, `generated`, a folder of meshes or dense scans, or a file from `relpu prepare`.
        test: `pu1k`, `generated`, a folder of meshes, or a folder that holds `poisson_512`, `gt_2048`, `poisson_2048`,
            `gt_8192` and `meshes`.
        root: Where the benchmarks lie, and where sampled pairs are kept.
        scan: A real scan to draw where there is no ScanObjectNN.
        drawn: Another test set, whose first shape the figures draw in place of `test`'s.
        backbones: Those of the ReLPU paper's tables.
        punets: Those of PU-Net's table.
        budget: The training of each network.
        budgets: Changes to it for some backbones. All the variants of one backbone share a budget.
        seeds: The number of seeds for each backbone that gets more than one.
        noise_stride: Table 5, noise at 2,048 points, takes one test shape in this many.
        generated: The number of shapes in a generated test set. A generated training set has 16 times more.
        accelerator: Lightning's accelerator, such as `cpu` or `gpu`.
    """

    out: str = "runs/reproduction"
    train: str = "pu1k"
    test: str = "pu1k"
    root: str = "datasets"
    scan: str | None = None
    drawn: str | None = None
    backbones: list[str] = field(default_factory=lambda: ["mpu", "pugcn", "dispu", "pucrn"])
    punets: list[str] = field(default_factory=lambda: ["pointnet", "pointnet2", "pointnet2_msg", "punet"])
    budget: Budget = field(default_factory=Budget)
    budgets: dict[str, dict[str, Any]] = field(default_factory=dict)
    seeds: dict[str, int] = field(default_factory=lambda: {"mpu": 3})
    noise_stride: int = 1
    generated: int = 16
    accelerator: str = "auto"

    def __post_init__(self) -> None:
        known = [name for name in list_models() if name != "surfnet"]
        if unknown := {*self.backbones, *self.punets, *self.budgets, *self.seeds} - {*known}:
            raise ValueError(f"{min(unknown)!r} is not a patch backbone; choose from {', '.join(known)}")
        if not self.backbones or not self.punets:
            raise ValueError("backbones and punets each need one network or more")
        if min(self.noise_stride, self.generated, *self.seeds.values()) < 1:
            raise ValueError("noise_stride, generated and seeds must be 1 or more")
        for name, changes in self.budgets.items():
            if unknown := changes.keys() - Budget.__annotations__:
                raise ValueError(f"budgets.{name} has the unknown key {min(unknown)!r}")
            self.budget_of(name)

    def budget_of(self, backbone: str) -> Budget:
        return replace(self.budget, **self.budgets.get(backbone, {}))

    def punet_runs(self) -> list[Run]:
        """The rows of PU-Net's table."""
        return [*map(Run, self.punets), *[Run("punet", "identity")] * ("punet" in self.punets)]

    def runs(self) -> list[Run]:
        """Every network to train."""
        runs = [
            Run(name, variant, seed)
            for name in self.backbones
            for seed in range(self.seeds.get(name, 1))
            for variant in VARIANTS
        ]
        return list(dict.fromkeys([*runs, *self.punet_runs()]))
