"""A backbone's encoder, for use in another network."""

import os
from typing import Any

from torch import nn

from relpu_pyg.models.checkpoint import list_pretrained, load_model
from relpu_pyg.models.dual_encoder import DualEncoder
from relpu_pyg.models.encoder import Encoder
from relpu_pyg.models.registry import backbone_class, create_model, list_models
from relpu_pyg.models.relpu import ReLPU


def create_encoder(
    name: str, in_channels: int = 0, pretrained: bool | str | os.PathLike[str] = False, **options: Any
) -> nn.Module:
    """A backbone's first encoder: `encoder(pos, batch=None, x=None)` gives features `[N, encoder.out_channels]`.

    Args:
        name: One of `list_models()`.
        in_channels: The width of `x`, features such as colour that go in beside the coordinates.
        pretrained: Whether to take the shipped weights; or the name or path of other weights of this backbone. The
            weights for `x` then start at zero, and so the output starts as that of the trained encoder.
        options: Those of `create_model`, for an untrained encoder.
    """
    if name in list_models(sweeps=True):
        raise ValueError(f"the encoder of {name} reads the rays of a sweep, not clouds")
    if in_channels < 0:
        raise ValueError(f"in_channels must be 0 or more, not {in_channels}")
    if pretrained and options:
        raise ValueError(f"trained weights bring their own options, so {min(options)} cannot be set")
    model = _trained(name, pretrained) if pretrained else create_model(name, "baseline", **options)
    encoder = next(module.local for module in model.modules() if isinstance(module, DualEncoder))
    if in_channels:
        if not isinstance(encoder, Encoder):
            raise ValueError(f"the encoder of {name} reads only coordinates, as it is no models.Encoder")
        encoder.add_inputs(in_channels, zero=bool(pretrained))
    return encoder.train()


def _trained(name: str, weights: bool | str | os.PathLike[str]) -> ReLPU:
    backbone_class(name)  # An unknown name gets its own message.
    if isinstance(weights, bool):
        # A plain network's encoder was trained to work alone, so it comes first.
        shipped = [choice for choice in (f"plain-{name}", f"relpu-{name}") if choice in list_pretrained()]
        if not shipped:
            raise ValueError(f"no weights of {name} are shipped; give the path of your own as pretrained")
        weights = shipped[0]
    model = load_model(weights)
    if model.config["name"] != name:
        raise ValueError(f"{weights} holds weights of {model.config['name']}, not of {name}")
    return model
