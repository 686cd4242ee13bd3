"""Networks by name."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import nn

from relpu_pyg.models.relpu import Backbone, DualEncoder, Mode, ReLPU
from relpu_pyg.models.views import Fusion

B = TypeVar("B", bound=type[Backbone])
_BACKBONES: dict[str, type[Backbone]] = {}


def register_backbone(name: str) -> Callable[[B], B]:
    """A class decorator that makes a `Backbone` available, in every mode, under `name`."""

    def register(backbone: B) -> B:
        if name in _BACKBONES:
            raise ValueError(f"a backbone named {name!r} is already registered")
        _BACKBONES[name] = backbone
        return backbone

    return register


def list_models() -> list[str]:
    """The names that `create_model` and `create_encoder` take."""
    return sorted(_BACKBONES)


def backbone_class(name: str) -> type[Backbone]:
    """The class that is registered under `name`."""
    if name not in _BACKBONES:
        raise ValueError(f"unknown backbone {name!r}; choose from {', '.join(list_models())}")
    return _BACKBONES[name]


def create_model(name: str, mode: Mode = "parallel", ratio: int = 4, fusion: Fusion = "point", **options: Any) -> ReLPU:
    """An untrained network: plain (`baseline`), ReLPU- (`sequential`) or ReLPU (`parallel`).

    `options` go to the backbone's constructor. `load_model` gives trained networks.
    """
    return ReLPU(backbone_class(name), name, mode, ratio, fusion, **options)


def create_encoder(name: str, **options: Any) -> nn.Module:
    """A backbone's first encoder, untrained: `encoder(pos, batch)` gives `[N, encoder.out_channels]`."""
    model = create_model(name, "baseline", **options)
    return next(module.local for module in model.modules() if isinstance(module, DualEncoder))
