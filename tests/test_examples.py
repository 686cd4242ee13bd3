import runpy
from pathlib import Path

import pytest

from relpu_pyg.models import registry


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
