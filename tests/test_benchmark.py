"""The benchmark's baseline must compute what our layers do, or its times would say nothing."""

import copy
import json

import numpy as np
import pytest
import torch

import benchmark
import gpu_check
from relpu_pyg import create_model


@pytest.mark.parametrize("name", ["mpu", "pugcn", "dispu", "pucrn", "punet"])
def test_plain_pyg_gives_our_points_and_gradients(name):
    torch.manual_seed(0)
    pos, ours = torch.rand(96, 3).double(), create_model(name, "baseline", width=0.25).double()
    plain = copy.deepcopy(ours)
    benchmark.make_plain(plain)
    assert any("forward" in vars(module) for module in plain.modules())
    found, expected = ours(pos).pos, plain(pos).pos
    torch.testing.assert_close(found, expected)
    pairs = (found, ours), (expected, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.sin().sum(), list(model.parameters())) for out, model in pairs)
    )


def test_a_case_runs():
    assert benchmark.cases()["ops knn lidar 2048"](None)().index.shape == (2048, 16)


def test_the_gpu_check_reports_a_wrong_result_and_goes_on(tmp_path, monkeypatch):
    answers, out = iter([np.ones(3), np.zeros(3) + 2, np.zeros(3) + 2]), tmp_path / "check.json"
    monkeypatch.setattr(gpu_check, "sample", lambda device: next(answers))
    assert gpu_check.main(["fps", "knn small", "--device=cpu", f"--out={out}"]) == 1
    passed = {name: result["passed"] for name, result in json.loads(out.read_text())["results"].items()}
    assert passed == {"knn small, triton": True, "knn small, torch": True, "fps, triton": False, "fps, torch": True}
