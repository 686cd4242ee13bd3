"""Networks by name."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, TypeVar

from relpu_pyg.models.backbone import Backbone, SweepBackbone
from relpu_pyg.models.dual_encoder import Mode
from relpu_pyg.models.relpu import ReLPU
from relpu_pyg.models.views import Fusion

B = TypeVar("B", bound=type[Backbone])
_BACKBONES: dict[str, type[Backbone]] = {}
#: An installed package offers a backbone under this group, as `name = "its.module:Class"`.
ENTRY_POINTS = "relpu_pyg.backbones"


def register_backbone(name: str) -> Callable[[B], B]:
    """A class decorator that makes a `Backbone` available, in every mode, under `name`."""

    def register(backbone: B) -> B:
        if name in _BACKBONES:
            raise ValueError(f"a backbone named {name!r} is already registered")
        _BACKBONES[name] = backbone
        return backbone

    return register


def list_models(sweeps: bool = False) -> list[str]:
    """The backbones of any cloud, for `create_model` and `create_encoder`; or with `sweeps`, those of LiDAR sweeps."""
    of_sweeps = {name for name, backbone in _BACKBONES.items() if issubclass(backbone, SweepBackbone)}
    return sorted(of_sweeps if sweeps else {*_BACKBONES, *entry_points(group=ENTRY_POINTS).names} - of_sweeps)


def backbone_class(name: str) -> type[Backbone]:
    """The class that is registered under `name`, or that an installed package offers under it."""
    if name not in _BACKBONES:
        for entry in entry_points(group=ENTRY_POINTS, name=name):
            offered = entry.load()  # Importing it may register it.
            if isinstance(offered, type) and issubclass(offered, Backbone):
                _BACKBONES.setdefault(name, offered)
    if name not in _BACKBONES:
        raise ValueError(f"unknown backbone {name!r}; choose from {', '.join(list_models() + list_models(True))}")
    return _BACKBONES[name]


def create_model(name: str, mode: Mode = "parallel", ratio: int = 4, fusion: Fusion = "point", **options: Any) -> ReLPU:
    """An untrained network: plain (`baseline`), ReLPU- (`sequential`) or ReLPU (`parallel`).

    `options` go to the backbone's constructor. `load_model` gives trained networks.
    """
    return ReLPU(backbone_class(name), name, mode, ratio, fusion, **options)
