"""`experiments/run.py`, and training on stored pairs."""

import csv
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import trimesh
import yaml
from safetensors.torch import load_file

from relpu_pyg import list_models
from relpu_pyg.datasets import Sampling, prepare, pu1k
from relpu_pyg.models import load_model
from relpu_pyg.training import train
from relpu_pyg.training.module import UpsamplingTask
from relpu_pyg.training.state import SafeCheckpointIO

SCRIPT = Path(__file__).parents[2] / "experiments" / "run.py"
script = runpy.run_path(str(SCRIPT))
main, parse = script["main"], script["parse"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The arguments of a run of four steps an epoch, on four boxes, with a fifth held out."""
    folder = tmp_path_factory.mktemp("boxes")
    for size in range(1, 6):
        trimesh.creation.box((1, 2, size)).export(folder / f"{size}.off")
    prepare(folder, folder / "pairs.h5", Sampling(300))
    settings = "--cfg=mpu.yaml --model.width=0.25 --batch_size=1 --pairs.patches=1 --accelerator=cpu"
    settings += " --sequential_first=false"
    return [*settings.split(), f"--pairs.dataset={folder / 'pairs.h5'}"]


def curves(out):
    return list(csv.DictReader((Path(out) / "curves.csv").read_text().splitlines()))


@pytest.mark.parametrize("name", sorted(set(list_models()) - {"surfnet"}))
def test_every_backbone_has_the_papers_recipe(name):
    Path("datasets/PU1K").mkdir(parents=True)
    config = parse([f"--cfg={name}.yaml", "--model.mode", "sequential"])
    assert config.model == {"name": name, "mode": "sequential", "ratio": 4}
    patches = config.batch_size * config.pairs.points // 256
    assert (config.epochs, patches, config.lr, config.lr_decay) == (100, 32, 5e-4, 0.05)


def test_smoke_run_on_a_fresh_clone():
    main(["--cfg", "pucrn.yaml", "--smoke", "--model.width=0.125"])
    out = Path("runs/pucrn-parallel-smoke")
    assert yaml.safe_load((out / "config.yaml").read_text())["pairs"]["dataset"] == "generated"
    assert [row["step"] for row in curves(out)] == ["2", "4"]
    assert load_model(out / "weights.safetensors").config["width"] == 0.125
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["mean"]["points"] == 2048
    assert 0 < metrics["input_cd_raw"] < metrics["mean"]["cd_raw"] < 0.1


def test_without_pu1k_it_says_so_and_runs_on_generated_shapes(capsys):
    main(["--cfg=mpu.yaml", "--model.width=0.25", "--epochs=1", "--pairs.shapes=2", "--pairs.points=256"])
    assert capsys.readouterr().err.count("no PU1K") == 1
    assert "validation shapes of generated" in Path("runs/mpu-parallel/metrics.json").read_text()


def test_without_pu1k_relpu_grows_from_the_shipped_plain_weights(capsys):
    config = parse(["--cfg=mpu.yaml"])
    assert (config.warm_start, config.model["mode"], config.pairs.dataset) == ("plain-mpu", "parallel", "generated")
    assert config.epochs * config.pairs.per_epoch / config.batch_size == 200
    main(["--cfg=mpu.yaml", "--epochs=1", "--lr=0", "--pairs.per_epoch=1", "--pairs.shapes=2", "--pairs.points=512"])
    rows = {words[0]: words[1:] for words in map(str.split, capsys.readouterr().out.splitlines()) if words}
    assert list(map(float, rows["trained"])) == pytest.approx(list(map(float, rows["plain-mpu"])), rel=0.02)
    assert rows["midpoints"] != rows["trained"]


def test_the_stored_config_repeats_the_run(tiny):
    config = parse([*tiny, "--epochs=1", "--out=first"])
    train(config)
    assert parse(["--cfg=first/config.yaml"]) == config


def test_a_killed_run_resumes_to_the_same_weights(tiny, monkeypatch):
    unbroken = load_file(train(parse([*tiny, "--epochs=3", "--out=unbroken"])))
    config, step, seen = parse([*tiny, "--epochs=3", "--out=broken"]), UpsamplingTask.training_step, []

    def failing(self, batch, index):
        seen.append(self.global_step)
        if len(seen) == 7:
            raise MemoryError
        return step(self, batch, index)

    monkeypatch.setattr(UpsamplingTask, "training_step", failing)
    with pytest.raises(MemoryError):
        train(config)
    torch.testing.assert_close(load_file(train(config)), unbroken, rtol=0, atol=0)
    assert seen == [*range(7), *range(4, 12)]
    assert curves("broken") == curves("unbroken")
    state = SafeCheckpointIO().load_checkpoint("broken/checkpoint.safetensors")
    assert state["optimizer_states"][0]["param_groups"][0]["lr"] == pytest.approx(5e-4 * 0.95**3)
    with pytest.raises(ValueError, match="a run with another model"):
        train(parse([*tiny, "--out=broken", "--model.mode=baseline"]))


def test_warm_start_from_a_sequential_run(tiny):
    first = train(parse([*tiny, "--epochs=1", "--model.mode=sequential"]))
    second = train(parse([*tiny, "--epochs=1", "--lr=0", f"--warm_start={first}"]))
    key = "backbone.encoder.{}.stem.weight"
    assert torch.equal(load_file(second)[key.format("segment")], load_file(first)[key.format("local")])


def test_the_official_patch_file_trains_only_baselines(tiny):
    path = Path("datasets/PU1K/train") / pu1k.PATCH_FILE
    path.parent.mkdir(parents=True)
    with h5py.File(path, "w") as file:
        file["poisson_1024"] = np.random.default_rng(0).random((3, 1024, 3))
        file["poisson_256"] = file["poisson_1024"][:, :256]
    args = [*tiny, "--epochs=1", "--pairs.dataset=pu1k-patches"]
    assert curves(train(parse([*args, "--model.mode=baseline"])).parent)[0]["step"] == "2"
    with pytest.raises(ValueError, match=f"{pu1k.PATCH_FILE} holds only patches.*meshes"):
        train(parse(args))
    with pytest.raises(SystemExit, match="input_2048 is missing"):
        main(args)


def test_two_cpu_ranks_share_an_epoch(tiny):
    """Two ranks with one shape each make the same steps as one process with two."""
    args = [*tiny, "--epochs=1", "--model.mode=baseline"]
    command = [sys.executable, SCRIPT, *args, "--devices=2", "--out=ddp"]
    subprocess.run(command, check=True, timeout=300, env=os.environ | {"OMP_NUM_THREADS": "1"})
    train(parse([*args, "--batch_size=2", "--out=single"]))
    ((ddp,), (single,)) = curves("ddp"), curves("single")
    assert ddp["step"] == single["step"] == "2"
    for key in ("train_loss", "val_loss"):
        assert float(ddp[key]) == pytest.approx(float(single[key]), rel=1e-3)
    assert Path("ddp/metrics.json").exists()


def test_relpu_is_fine_tuned_from_relpu_minus(tiny, capsys):
    weights = load_file(train(parse([*tiny, "--epochs=1", "--sequential_first=true"])))
    first = load_model("runs/mpu-parallel/sequential/weights.safetensors")
    assert first.mode == "sequential"
    gap = weights["backbone.encoder.segment.stem.weight"] - first.backbone.encoder.local.stem.weight
    assert 0 < gap.abs().max() < 4e-3  # Four steps of Adam at 5e-4.
    assert capsys.readouterr().out.count("Estimated time: a minute or less") == 2


def test_accumulated_batches_make_the_steps_of_one_large_batch(tiny):
    args = [*tiny, "--epochs=1", "--model.mode=baseline"]
    accumulated = load_file(train(parse([*args, "--accumulate=2", "--out=small"])))
    large = load_file(train(parse([*args, "--batch_size=2", "--out=large"])))
    torch.testing.assert_close(accumulated, large, atol=1e-4, rtol=0)
    assert curves("small")[0]["step"] == "2"


@pytest.mark.parametrize("native", [True, False])
def test_bfloat16_is_used_only_where_the_hardware_has_it(tiny, monkeypatch, native):
    monkeypatch.setattr("relpu_pyg.training.module.has_bfloat16", lambda _: native)
    for precision in ("float32", "bfloat16"):
        train(parse([*tiny, "--epochs=1", f"--precision={precision}", f"--out={precision}"]))
    exact, mixed = (float(curves(out)[0]["train_loss"]) for out in ("float32", "bfloat16"))
    assert mixed == pytest.approx(exact, rel=0.05) and (mixed != exact) == native


def test_training_never_chooses_apples_accelerator(tiny, monkeypatch):
    monkeypatch.setattr("lightning.pytorch.accelerators.MPSAccelerator.is_available", lambda *_: True)
    assert curves(train(parse([*tiny, "--epochs=1", "--accelerator=auto"])).parent)[0]["step"] == "4"


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mapped files")
def test_a_resumed_run_maps_no_file_that_it_replaces(tiny, monkeypatch):
    train(parse([*tiny, "--epochs=1"]))
    step, mapped = UpsamplingTask.training_step, []

    def looking(self, batch, index):
        mapped.append(str(Path("runs").resolve()) in Path("/proc/self/maps").read_text())
        return step(self, batch, index)

    monkeypatch.setattr(UpsamplingTask, "training_step", looking)
    train(parse([*tiny, "--epochs=2"]))
    assert mapped == [False] * 4
