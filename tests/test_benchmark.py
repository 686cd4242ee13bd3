"""The benchmark's baseline must compute what our layers do, or its times would say nothing."""

import copy

import pytest
import torch

import benchmark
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
