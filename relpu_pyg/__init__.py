"""Point cloud upsampling on PyTorch Geometric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from relpu_pyg import datasets, evaluation, io, nn, ops, transforms, visualization
    from relpu_pyg.inference import Upsampler, clean, upsample
    from relpu_pyg.models import create_encoder, create_model, list_models, register_backbone

__version__ = "0.1.0"
__all__ = [
    "Upsampler",
    "clean",
    "create_encoder",
    "create_model",
    "datasets",
    "evaluation",
    "io",
    "list_models",
    "nn",
    "ops",
    "register_backbone",
    "transforms",
    "upsample",
    "visualization",
]

_HOMES = {
    "Upsampler": "inference",
    "upsample": "inference",
    "clean": "inference",
    "create_encoder": "models",
    "create_model": "models",
    "list_models": "models",
    "register_backbone": "models",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `relpu --help` does not wait for torch."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
