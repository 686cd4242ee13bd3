"""Files as release 0.1.0 wrote them, in `released/`. `outputs.npz` holds what that release made of its `input`."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from relpu_pyg import datasets, upsample
from relpu_pyg.models import create_model, describe_weights, load_model, save_model, warm_start
from relpu_pyg.models.surfnet.spreading import Spreading
from relpu_pyg.training.state import SafeCheckpointIO

RELEASED = Path(__file__).with_name("released")
OUTPUTS = dict(np.load(RELEASED / "outputs.npz"))
run_experiment = runpy.run_path(str(Path(__file__).parents[1] / "experiments" / "run.py"))["main"]


@pytest.mark.parametrize("name", ["mpu", "pucrn", "punet"])
def test_weights_of_a_published_backbone_give_what_they_gave(name):
    model = load_model(RELEASED / f"{name}.safetensors")
    np.testing.assert_allclose(model(torch.from_numpy(OUTPUTS["input"])).pos.detach(), OUTPUTS[name], atol=1e-5)


def test_weights_of_surfnet_give_what_they_gave_whatever_the_defaults_become(monkeypatch, tmp_path):
    monkeypatch.setattr(Spreading.__init__, "__defaults__", (2,) * len(Spreading.__init__.__defaults__))
    save_model(load_model(RELEASED / "surfnet.safetensors"), tmp_path / "again.safetensors")
    assert describe_weights(tmp_path / "again.safetensors")["model"]["spreading"]["overlap"] == 1.4
    # At a higher ratio, siblings start at equal distances, and rounding decides which of them are neighbours.
    for path in RELEASED / "surfnet.safetensors", tmp_path / "again.safetensors":
        np.testing.assert_allclose(upsample(OUTPUTS["input"], 1.5, model=path), OUTPUTS["surfnet"], atol=1e-4)


def test_surfnet_gains_its_parts_for_scenes_and_gives_what_it_gave():
    model = create_model(**load_model(RELEASED / "surfnet.safetensors").config | {"scenes": True})
    warm_start(model, RELEASED / "surfnet.safetensors")
    assert model.backbone.judges
    np.testing.assert_allclose(upsample(OUTPUTS["input"], 1.5, model=model), OUTPUTS["surfnet"], atol=1e-4)


def test_prepared_data_opens_whole():
    pairs = datasets.Prepared(RELEASED / "pairs.h5")
    assert [data.name for data in pairs] == ["box1", "box2", "box3"]
    for height, data in enumerate(pairs, 1):
        corner = torch.tensor([1, 2, height]) / (5 + height**2) ** 0.5
        for points, count in (data.pos, 64), (data.target, 256):
            torch.testing.assert_close((points.abs() / corner).amax(1), torch.ones(count))


@pytest.fixture
def run(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return Path("run")


def test_a_run_resumes_with_its_curves_and_its_optimiser(run):
    curves, weights = (run / "curves.csv").read_text(), load_file(RELEASED / run / "weights.safetensors")
    run_experiment(["--cfg=run/config.yaml", "--epochs=2"])
    assert (run / "curves.csv").read_text().startswith(curves)
    state = SafeCheckpointIO().load_checkpoint(run / "checkpoint.safetensors")
    assert state["global_step"] == state["optimizer_states"][0]["state"][0]["step"] == 4
    moved = [(new - weights[name]).abs().max() for name, new in load_file(run / "weights.safetensors").items()]
    assert 0 < max(moved) < 2e-3  # Two steps of Adam at 5e-4.


def test_metrics_keep_their_keys_and_their_meaning(run):
    stored = json.loads((run / "metrics.json").read_text())
    run_experiment(["--cfg=run/config.yaml"])
    again = json.loads((run / "metrics.json").read_text())
    assert again.keys() == stored.keys() and again["convention"] == stored["convention"]
    assert again["format_version"] == 1
    assert again["input_cd_raw"] == pytest.approx(stored["input_cd_raw"])
    assert again["shapes"]["box1"] == pytest.approx(stored["shapes"]["box1"], rel=0.02)


def test_the_examples_mesh_sampler_is_where_it_was():
    from relpu_pyg.transforms.surface import poisson_sample

    pos = poisson_sample(np.eye(3), np.array([[0, 1, 2]]), 20, np.random.default_rng(0))
    assert pos.sum(1) == pytest.approx(np.ones(20))
