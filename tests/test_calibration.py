import numpy as np
import pytest
import torch
from scipy.special import expit

import calibrate
from relpu_pyg import io
from relpu_pyg.datasets.clutter import cluttered_scan
from relpu_pyg.models import load_model, save_model


def test_the_fit_finds_the_line_that_made_the_outcomes():
    rng = np.random.default_rng(0)
    odds = rng.normal(2, 2, 50_000)
    scan = calibrate.Judged(expit(odds), rng.random(len(odds)) < expit(0.6 * odds + 0.5))
    assert calibrate.fit([scan]) == pytest.approx((0.6, 0.5), abs=0.05)


def test_weights_that_are_too_unsure_are_set_right(tmp_path, monkeypatch):
    monkeypatch.setattr(calibrate, "DRAWS", 1)
    scan = np.random.default_rng(0).permutation(cluttered_scan(np.random.default_rng(5)))[:16_000]
    (tmp_path / "scans").mkdir()
    io.write(tmp_path / "scans" / "scan.ply", io.Cloud(scan))
    model = load_model("relpu-surfnet-fast")
    with torch.no_grad():
        model.backbone.project.confidence[2].bias -= 3
    save_model(model, tmp_path / "unsure.safetensors")
    calibrate.main([str(tmp_path / "unsure.safetensors"), str(tmp_path / "scans"), f"--out={tmp_path}/new.safetensors"])
    before, after = (calibrate.judge(net, scan, 1) for net in (model, load_model(tmp_path / "new.safetensors")))
    assert before.confidence.mean() < before.is_real.mean() - 0.1
    assert after.confidence.mean() == pytest.approx(after.is_real.mean(), abs=0.01)
