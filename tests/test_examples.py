import runpy
from pathlib import Path

import pytest
import torch

from relpu_pyg.models import create_model, registry, save_model


def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))["main"]


def test_classifier_beats_chance():
    assert example("classify")() > 0.75


def test_custom_backbone_learns_in_every_mode(monkeypatch):
    monkeypatch.setattr(registry, "_BACKBONES", {})
    curves = example("custom_backbone")()
    assert len(curves) == 3
    assert all(curve[-1] < curve[0] / 2 for curve in curves.values())


def test_segment_graph_reaches_further(tmp_path):
    local, segment = example("graphs")(str(tmp_path / "graphs.png"))
    assert segment / local == pytest.approx(8**0.5, rel=0.2)
    assert (tmp_path / "graphs.png").read_bytes().startswith(b"\x89PNG")


def test_fine_tuning_gains_on_new_shapes(tmp_path):
    torch.manual_seed(0)
    save_model(create_model("surfnet", channels=16, hidden=16, depth=1, fits=1), tmp_path / "start.safetensors")
    settings = "--epochs=1 --epoch_steps=300 --batch_size=1 --lr=0.02 --scans.validation=1 --scans.sensor.points=300"
    scores = example("finetune")(str(tmp_path / "start.safetensors"), *settings.split())
    assert scores["after"]["p2f"] < 0.9 * scores["before"]["p2f"]


def test_segmentation_beats_chance_from_both_starts():
    results = example("segment")(seeds=1, steps=15)
    assert min(results["random"] + results["pretrained"]) > 0.45
    assert results["random"] != results["pretrained"]
