"""`relpu train`, and training on simulated scans."""

import csv
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
import yaml
from safetensors.torch import load_file

from relpu_pyg import create_model
from relpu_pyg.cli import main
from relpu_pyg.models import describe_weights, save_model
from relpu_pyg.training import TrainConfig, train
from relpu_pyg.training.arguments import read_config
from relpu_pyg.training.config import ScanConfig
from relpu_pyg.training.module import UpsamplingTask
from relpu_pyg.training.scans import ScanData
from relpu_pyg.training.state import SafeCheckpointIO

RECIPE = Path(__file__).parents[2] / "experiments/configs/surfnet.yaml"
SMALL = {"channels": 16, "hidden": 16, "depth": 1, "fits": 1}
SHORT = [
    *("--epochs=2", "--epoch_steps=3", "--batch_size=1", "--accelerator=cpu"),
    *("--scans.validation=2", "--scans.sensor.points=128", "--scans.sensor.whole=[200,400]"),
]
TUNE = ["train", "--init=start.safetensors", "--data=mine", *SHORT]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Small weights, and a folder with one mesh."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    save_model(create_model("surfnet", **SMALL), "start.safetensors", {"data": "credits"})
    Path("mine").mkdir()
    trimesh.creation.icosphere(2).export("mine/ball.stl")


def curves(out="runs/finetuned"):
    return list(csv.DictReader((Path(out) / "curves.csv").read_text().splitlines()))


@pytest.mark.parametrize("kind", ["mesh", "scan"])
def test_fine_tunes_on_one_file_and_lists_the_broken_ones(kind, capsys):
    if kind == "scan":
        np.savetxt("mine/ball.xyz", trimesh.creation.icosphere(5).vertices + np.array([5e5, 4e6, 0]))
        Path("mine/ball.stl").unlink()
    Path("mine/cut.off").write_text("OFF\n8 12 0\n0 0")
    Path("mine/line.obj").write_text("v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n")
    np.savetxt("mine/same.xyz", np.ones((3000, 3)))
    assert main([*TUNE, "--epoch_steps=25", "--lr=0.005"]) == 0
    skipped = capsys.readouterr().err.splitlines()
    assert all(name in line for name, line in zip(("cut.off", "line.obj", "same.xyz"), skipped, strict=True))
    before, _, after = curves()
    assert (before["step"], after["step"]) == ("0", "50")
    assert float(after["val_loss"]) < 0.95 * float(before["val_loss"])
    assert describe_weights("runs/finetuned/weights.safetensors")["card"]["fine_tuned_from"] == {"data": "credits"}


def test_fine_tuning_starts_from_the_weights():
    assert main([*TUNE, "--lr=0"]) == 0
    torch.testing.assert_close(load_file("runs/finetuned/weights.safetensors"), load_file("start.safetensors"))
    assert len({row["val_loss"] for row in curves()}) == 1


def test_fine_tunes_a_published_backbone():
    save_model(create_model("mpu", ratio=2, width=0.25), "mpu.safetensors")
    assert main(["train", "--init=mpu.safetensors", "--data=mine", "--pairs.points=300", "--out=runs/{name}"]) == 0
    assert describe_weights("runs/mpu/weights.safetensors")["model"]["ratio"] == 2


def test_a_terminated_run_resumes_with_muons_state(monkeypatch, capsys):
    def run(out):
        return train(read_config(None, "start.safetensors", "mine", overrides=[*SHORT, f"--out={out}"]))

    unbroken, step, seen = load_file(run("unbroken")), UpsamplingTask.training_step, []

    def terminated(self, batch, index):
        seen.append(self.global_step)
        if len(seen) == 5:
            signal.raise_signal(signal.SIGTERM)
        return step(self, batch, index)

    monkeypatch.setattr(UpsamplingTask, "training_step", terminated)
    with pytest.raises(SystemExit, match="143"):
        run("broken")
    state = SafeCheckpointIO().load_checkpoint("broken/checkpoint.safetensors")["optimizer_states"][0]
    assert any(state["state"][key]["momentum"].any() for key in state["param_groups"][1]["params"])
    for _ in range(2):  # The second time there is nothing left to do.
        torch.testing.assert_close(load_file(run("broken")), unbroken, rtol=0, atol=0)
    assert seen == [*range(5), *range(3, 6)]
    assert curves("broken") == curves("unbroken")
    assert "is finished" in capsys.readouterr().out


def test_only_a_longer_run_may_resume(capsys):
    assert main(TUNE) == 0
    before = {path: path.read_bytes() for path in Path("runs/finetuned").iterdir()}
    for change, message in [
        ("--lr=0.1", "another lr;"),
        ("--scans.sensor.noise=[0,1]", "another scans.sensor.noise;"),
        ('--scans.mesh_shares={"b*": 1}', "another scans.mesh_shares;"),
        ("--data=.", "another scans.meshes;"),
        ("--init=runs/finetuned/weights.safetensors", "another init;"),
        ("--epochs=1", "already trained for 2 epochs"),
    ]:
        assert main([*TUNE, change]) == 1
        assert message in capsys.readouterr().err
    assert all(path.read_bytes() == content for path, content in before.items())
    assert main([*TUNE, "--epochs=3"]) == 0
    assert [row["step"] for row in curves()] == ["0", "3", "6", "9"]


@pytest.mark.parametrize("name", ["config.yaml", "weights.safetensors"])
def test_other_files_are_not_overwritten(name):
    Path(name).write_text("lr: 1")
    assert main([*TUNE, "--out=."]) == 1
    assert Path(name).read_text() == "lr: 1"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["train", "--data=mine"], "give --init"),
        (["train", "--cfg=none.yaml"], "none.yaml is not a file"),
        (["train", "--init=nothing", "--data=mine"], "neither a weights file"),
        (["train", f"--cfg={RECIPE}", "--model.depht=1"], "depht"),
        (["train", f"--cfg={RECIPE}", "--model.name=mpu"], "stored pairs"),
        ([*TUNE, "--data=nowhere"], "nowhere is not a folder"),
        ([*TUNE, "--epohcs=1"], "epohcs"),
        ([*TUNE, "--epochs=0"], "1 or more"),
        ([*TUNE, "--lr=fast"], "lr"),
        ([*TUNE, "--scans.thinning=[1,4]"], "thinning"),
        ([*TUNE, "--accelerator=abacus"], "abacus"),
    ],
)
def test_bad_input_gets_one_line(args, message, capsys):
    assert main(args) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("runs").exists()


def test_the_shipped_recipe_runs_on_any_folder(capsys):
    recipe, config = yaml.safe_load(RECIPE.read_text()), read_config(RECIPE, data="mine")
    assert (config.lr, config.epochs) == (recipe["lr"], recipe["epochs"])
    assert config.scans.mesh_shares == recipe["scans"]["mesh_shares"]
    assert main(["train", f"--cfg={RECIPE}", "--data=mine", "--smoke", "--out=smoke"]) == 0
    assert "all are drawn alike" in capsys.readouterr().err
    assert [row["step"] for row in curves("smoke")] == ["2", "4"]


def test_validation_files_are_held_out_when_there_are_enough(monkeypatch):
    for size in range(1, 8):
        trimesh.creation.box((1, 2, size)).export(f"mine/{size}.off")
    sources = []
    monkeypatch.setattr("relpu_pyg.training.scans.SimulatedScans", lambda given, *_: sources.append(given) or [])
    ScanData(TrainConfig(scans=ScanConfig("mine", shapes=0)), create_model("surfnet", **SMALL))
    trained, held = ({data.name for shapes, _ in given for data in shapes} for given in sources)
    assert (len(trained), len(held), trained & held) == (7, 1, set())


def test_tensorboard_switch(capsys):
    status = main([*TUNE, "--tensorboard=true"])
    if not (find_spec("tensorboard") or find_spec("tensorboardX")):
        assert status == 1
        assert "relpu-pyg[tensorboard]" in capsys.readouterr().err
        return
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    logged = events.EventAccumulator("runs/finetuned/tensorboard").Reload().Scalars("val_loss")
    assert [event.value for event in logged] == pytest.approx([float(row["val_loss"]) for row in curves()[1:]])


def test_help_does_not_import_torch():
    code = "import sys; from relpu_pyg.cli import build_parser; build_parser(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
