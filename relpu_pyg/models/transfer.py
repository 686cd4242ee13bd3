"""Trained weights carried from the plain network to ReLPU-, and from either to ReLPU."""

import os
from typing import get_args

import torch
from torch import Tensor

from relpu_pyg.models.checkpoint import load_model
from relpu_pyg.models.dual_encoder import DualEncoder, Mode
from relpu_pyg.models.relpu import ReLPU


def warm_start(model: ReLPU, source: ReLPU | str | os.PathLike[str]) -> None:
    """Start `model` from trained weights of its own mode or of a simpler one, so that it gives the same output.

    A second encoder starts as a copy of the first. Columns that read features which `source` lacks start at zero.
    """
    trained = source if isinstance(source, ReLPU) else load_model(source)
    added = tuple(f"backbone.{part}." for part in model.backbone.added_parts)
    state = {name: value for name, value in model.state_dict().items() if name.startswith(added)} | trained.state_dict()
    if trained.mode == "baseline" and model.mode != "baseline":
        state |= _widened_readers(trained)
    if trained.mode != "parallel" and model.mode == "parallel":
        state |= _second_encoders(trained)
    modes = get_args(Mode)
    if modes.index(trained.mode) > modes.index(model.mode) or _shapes(state) != _shapes(model.state_dict()):
        raise ValueError(f"cannot start {model.config} from the weights of {trained.config}")
    model.load_state_dict(state)


def _widened_readers(plain: ReLPU) -> dict[str, Tensor]:
    """The weights of the layers that read an encoder, with zero columns where the segments' features will come in."""
    names = {module: name for name, module in plain.named_modules()}
    widened = {}
    for encoder in _dual_encoders(plain).values():
        for layer, column in encoder.readers:
            weight = layer.weight.detach()
            zeros = weight.new_zeros(len(weight), encoder.out_channels)
            widened[f"{names[layer]}.weight"] = torch.cat([weight[:, :column], zeros, weight[:, column:]], 1)
    return widened


def _second_encoders(model: ReLPU) -> dict[str, Tensor]:
    copies: dict[str, Tensor] = {}
    for name, encoder in _dual_encoders(model).items():
        copies |= encoder.local.state_dict(prefix=f"{name}.segment.")
    return copies


def _dual_encoders(model: ReLPU) -> dict[str, DualEncoder]:
    return {name: module for name, module in model.named_modules() if isinstance(module, DualEncoder)}


def _shapes(state: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in state.items()}
