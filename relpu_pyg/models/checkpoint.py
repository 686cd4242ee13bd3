"""Weights as self-describing safetensors files."""

import inspect
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save

from relpu_pyg._atomic import atomic_path
from relpu_pyg.models.registry import backbone_class, create_model
from relpu_pyg.models.relpu import ReLPU

#: Version 2 records the options that version 1 leaves to `Backbone.unrecorded_options`.
FORMAT_VERSION = 2
_SHIPPED = Path(__file__).with_name("weights")


def list_pretrained() -> list[str]:
    """The names of the weights that come with the package."""
    return sorted(path.stem for path in _SHIPPED.glob("*.safetensors"))


def weights_path(source: str | os.PathLike[str]) -> Path:
    """The file for the name of shipped weights, or for a path."""
    if source in list_pretrained():
        return _SHIPPED / f"{source}.safetensors"
    if not Path(source).is_file():
        raise ValueError(f"model '{source}' is neither a weights file nor one of: {', '.join(list_pretrained())}")
    return Path(source)


def save_model(
    model: ReLPU, path: str | os.PathLike[str], card: Mapping[str, Any] | None = None, half: bool = False
) -> None:
    """Write the weights with all that rebuilds the network. `card` records training data, licence and the like.

    With `half`, the parameters are stored as float16, which halves the file. They load as float32.
    """
    patch_size = model.backbone.patch_size
    # The defaults are recorded too, so that the file keeps its meaning if they change.
    options = inspect.signature(type(model.backbone)).parameters.values()
    defaults = {option.name: option.default for option in options if isinstance(option.default, int | float | str)}
    description = {
        "format_version": FORMAT_VERSION,
        "model": defaults | model.config | model.backbone.resolved_options(),
        "patch_size": patch_size,
        "normalization": "unit ball of each patch" if patch_size else "local spacing",
        "card": dict(card or {}),
    }
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in model.state_dict().items()}
    if half:
        tensors |= {name: tensors[name].half() for name, _ in model.named_parameters()}
    with atomic_path(path) as scratch:
        scratch.write_bytes(save(tensors, {"relpu_pyg": json.dumps(description)}))


def describe_weights(source: str | os.PathLike[str]) -> dict[str, Any]:
    """What `save_model` recorded beside the weights."""
    try:
        with safe_open(weights_path(source), "pt") as file:
            description = json.loads((file.metadata() or {})["relpu_pyg"])
    except (SafetensorError, KeyError) as error:
        raise ValueError(f"{source} is not a relpu-pyg .safetensors weights file") from error
    if description["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{source} was written by a later relpu-pyg; upgrade the package to read it")
    return description


def load_model(source: str | os.PathLike[str]) -> ReLPU:
    """A trained network in evaluation mode, from the name of shipped weights or from a file."""
    arguments = describe_weights(source)["model"]
    arguments = {**backbone_class(arguments["name"]).unrecorded_options, **arguments}
    with torch.random.fork_rng(devices=[]):  # Initial weights are thrown away, so they must not use up the user's seed.
        model = create_model(**arguments)
    try:
        model.load_state_dict(load(weights_path(source).read_bytes()))
    except RuntimeError as error:
        raise ValueError(f"the weights in {source} do not fit the network that it names") from error
    return model.eval()
