"""`relpu import-weights`, against the release's own arithmetic on a checkpoint of random weights in its layout."""

import pickle
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from relpu_pyg.cli import main
from relpu_pyg.models import load_model

STAGES = {"upsampling_stage_1": 2, "upsampling_stage_2": 2, "refinement_stage": 1}
ENCODER, ATTENTION = "feature_extractor.", "feature_extractor.point_transformer."
CONVOLUTIONS = {
    f"{ENCODER}mlp_1.mlp.0": (64, 3, 1),
    f"{ENCODER}mlp_1.mlp.2": (128, 64, 1),
    f"{ENCODER}mlp_2.mlp.0": (256, 256, 1),
    f"{ENCODER}mlp_2.mlp.2": (128, 256, 1),
    **{f"{ATTENTION}conv_{name}": (64, 64, 1) for name in ("key", "query", "value")},
    f"{ATTENTION}pos_mlp.0": (64, 3, 1, 1),
    f"{ATTENTION}pos_mlp.3": (64, 64, 1, 1),
    f"{ATTENTION}attn_mlp.0": (256, 64, 1, 1),
    f"{ATTENTION}attn_mlp.3": (64, 256, 1, 1),
    f"{ATTENTION}linear_start": (64, 128, 1),
    f"{ATTENTION}linear_end": (128, 64, 1),
    "up_unit.mlp_1.mlp.0": (64, 128, 1),
    "up_unit.mlp_1.mlp.2": (32, 64, 1),
    "up_unit.mlp_2.conv_1": (128, 256, 1),
    "up_unit.mlp_2.conv_2": (128, 128, 1),
    "up_unit.mlp_2.conv_shortcut": (128, 256, 1),
    "regressor.mlp.0": (64, 128, 1),
    "regressor.mlp.2": (3, 64, 1),
}


def random_stage(children):
    state = {"up_unit.deconv_branch.weight": torch.randn(32, 128, children) / 6}
    for name, shape in CONVOLUTIONS.items():
        state |= {f"{name}.weight": torch.randn(shape) / shape[1] ** 0.5, f"{name}.bias": torch.randn(shape[0]) / 10}
    for name, width in ("pos_mlp.1", 64), ("attn_mlp.1", 256):
        state |= {f"{ATTENTION}{name}.{key}": torch.rand(width) + 0.5 for key in ("weight", "running_var")}
        state |= {f"{ATTENTION}{name}.{key}": torch.randn(width) / 10 for key in ("bias", "running_mean")}
        state[f"{ATTENTION}{name}.num_batches_tracked"] = torch.tensor(5)
    return state


def run_stage(state, pos):
    def layer(name, x):
        return x @ state[f"{name}.weight"].flatten(1).T + state[f"{name}.bias"]

    def two_layers(name, x):
        return layer(f"{name}.mlp.2", layer(f"{name}.mlp.0", x).relu())

    def normed(name, x):
        norm = [state[f"{ATTENTION}{name}.1.{key}"] for key in ("running_mean", "running_var", "weight", "bias")]
        return layer(f"{ATTENTION}{name}.3", F.batch_norm(layer(f"{ATTENTION}{name}.0", x).mT, *norm).mT.relu())

    x = two_layers(f"{ENCODER}mlp_1", pos)
    x = two_layers(f"{ENCODER}mlp_2", torch.cat([x, x.amax(0).expand_as(x)], 1))
    narrow, near = layer(f"{ATTENTION}linear_start", x), torch.cdist(pos, pos).topk(16, largest=False).indices
    query, key, value = (layer(f"{ATTENTION}conv_{name}", narrow) for name in ("query", "key", "value"))
    code = normed("pos_mlp", pos[:, None] - pos[near])
    weight = normed("attn_mlp", query[:, None] - key[near] + code).softmax(1)
    x = x + layer(f"{ATTENTION}linear_end", (weight * (value[:, None] + code)).sum(1))

    children = (kernel := state["up_unit.deconv_branch.weight"]).shape[2]
    split = F.conv_transpose1d(two_layers("up_unit.mlp_1", x).T, kernel, stride=children).T
    x = torch.cat([split, x.repeat_interleave(children, 0)], 1)
    x = layer("up_unit.mlp_2.conv_2", layer("up_unit.mlp_2.conv_1", x).relu()) + layer("up_unit.mlp_2.conv_shortcut", x)
    return pos.repeat_interleave(children, 0) + two_layers("regressor", x.relu()).tanh()


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_imported_network_computes_what_the_checkpoint_does():
    torch.manual_seed(0)
    stages = {name: random_stage(children) for name, children in STAGES.items()}
    state = {f"{stage}.{name}": tensor for stage in stages for name, tensor in stages[stage].items()}
    torch.save({"net_state_dict": state}, "model.pth")
    assert main(["import-weights", "model.pth", "pucrn.safetensors"]) == 0
    pos = torch.randn(40, 3).double()
    expected = pos = (pos - pos.mean(0)) / (pos - pos.mean(0)).norm(dim=1).max()
    for stage in stages.values():
        expected = run_stage({name: tensor.double() for name, tensor in stage.items()}, expected)
    torch.testing.assert_close(load_model("pucrn.safetensors").double()(pos).pos, expected)


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: torch.save({"net_state_dict": LeavesAMark()}, path),
        lambda path: path.write_bytes(pickle.dumps(LeavesAMark())),
        lambda path: torch.save({"net_state_dict": {"weight": torch.ones(3)}}, path),
        lambda path: torch.save(torch.ones(3), path),
        lambda path: path.write_text("x y z"),
        lambda path: path.touch(),
    ],
)
def test_any_other_file_is_refused_by_name_and_never_run(write, capsys):
    write(Path("other.pth"))
    assert main(["import-weights", "other.pth", "out.safetensors"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "other.pth is not a checkpoint of the released PUCRN" in line
    assert [path.name for path in Path().iterdir()] == ["other.pth"]
