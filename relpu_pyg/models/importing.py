"""The authors' released PUCRN checkpoint, as one of our networks."""

import os
import pickle
import warnings
from pathlib import Path

import torch
from torch import Tensor

from relpu_pyg.models.registry import create_model
from relpu_pyg.models.relpu import ReLPU

_STAGES = ("upsampling_stage_1", "upsampling_stage_2", "refinement_stage")
#: Within a stage, our name for each layer that the release stores as we do, but as a convolution of size 1.
_LAYERS = {
    "feature_extractor.mlp_1.mlp": "encoder.local.point",
    "feature_extractor.mlp_2.mlp.0": "encoder.local.join",
    "feature_extractor.mlp_2.mlp.2": "encoder.local.mix",
    "feature_extractor.point_transformer.linear_start": "encoder.local.enter",
    "feature_extractor.point_transformer.linear_end": "encoder.local.leave",
    "feature_extractor.point_transformer.conv_query": "encoder.local.conv.query",
    "feature_extractor.point_transformer.conv_key": "encoder.local.conv.key",
    "feature_extractor.point_transformer.conv_value": "encoder.local.conv.value",
    "feature_extractor.point_transformer.pos_mlp": "encoder.local.conv.position",
    "feature_extractor.point_transformer.attn_mlp": "encoder.local.conv.attention",
    "up_unit.mlp_1.mlp": "squeeze",
    "up_unit.mlp_2.conv_2": "residual",
    "regressor.mlp": "head",
}


def import_pucrn(path: str | os.PathLike[str]) -> ReLPU:
    """The plain PUCRN in a checkpoint of https://github.com/hikvision-research/3DVision, in evaluation mode.

    Only tensors are read: nothing in the file is run.
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} is not a file")
    refusal = f"{path} is not a checkpoint of the released PUCRN at 4 times"
    try:
        with warnings.catch_warnings(action="ignore"):  # torch comments on the pickles that it then refuses.
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(f"{refusal}: it holds something other than tensors") from error
    except Exception as error:  # A damaged file fails in any part of torch's reader.
        raise ValueError(f"{refusal}: torch cannot read it") from error

    with torch.random.fork_rng(devices=[]):
        model = create_model("pucrn", "baseline")
    try:
        released = checkpoint["net_state_dict"] if isinstance(checkpoint, dict) else {}
        stages = [_convert_stage(_under(f"{stage}.", released)) for stage in _STAGES]
        for module, state in zip(model.backbone.get_submodule("stages").children(), stages, strict=True):
            module.load_state_dict(state)
    except (KeyError, AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{refusal}: its tensors are those of another network") from error
    return model.eval()


def _convert_stage(released: dict[str, Tensor]) -> dict[str, Tensor]:
    state = {}
    for theirs, ours in _LAYERS.items():
        for name, tensor in _under(f"{theirs}.", released).items():
            state[f"{ours}.{name}"] = tensor.flatten(1) if tensor.dim() > 2 else tensor

    transposed_convolution = released["up_unit.deconv_branch.weight"]  # [in, out, children]
    state["split.weight"] = transposed_convolution.permute(2, 1, 0).flatten(0, 1)

    # Our `join` is the residual block's first layer stacked on its shortcut, and reads the parent before the child.
    layers = ["up_unit.mlp_2.conv_1", "up_unit.mlp_2.conv_shortcut"]
    child, parent = torch.cat([released[f"{layer}.weight"] for layer in layers]).flatten(1).chunk(2, 1)
    state["join.weight"] = torch.cat([parent, child], 1)
    state["join.bias"] = torch.cat([released[f"{layer}.bias"] for layer in layers])
    return state


def _under(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}
