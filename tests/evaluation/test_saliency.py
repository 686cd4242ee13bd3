import subprocess
import sys

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from scipy.spatial.distance import cdist

from relpu_pyg import io, ops
from relpu_pyg.cli import main
from relpu_pyg.evaluation.saliency import INPUTS, Probe, Saliency
from relpu_pyg.models import create_model, list_models, save_model
from relpu_pyg.visualization.saliency import ranks, regress

UTM = np.array([494_000, 4_877_000, 130])


def egg(count, seed=0):
    pos = np.random.default_rng(seed).normal(size=(count, 3))
    return pos / np.linalg.norm(pos, axis=1, keepdims=True) * [1, 0.7, 0.4]


def network(name, mode="parallel"):
    torch.manual_seed(0)
    model = create_model(name, mode, **({} if name == "surfnet" else {"width": 0.125})).double().eval()
    with torch.no_grad():  # Zero biases put ReLUs exactly on their kinks, where there is no derivative.
        for parameter in model.parameters():
            parameter += 0.01 * torch.randn_like(parameter)
    return model


def repeater():
    """A network whose children all lie on their parent."""
    model = network("mpu", "baseline")
    for parameter in model.backbone.head[-1].parameters():
        parameter.data.zero_()
    return model


@pytest.mark.parametrize(
    ("name", "given"),
    [*((name, "whole") for name in list_models()), *((n, g) for n in ("mpu", "surfnet") for g in ("patch", "segment"))],
)
def test_the_gradient_matches_finite_differences_with_the_graphs_held(name, given):
    probe, graphs = Probe(network(name), egg(270), egg(1080, 1), given), []
    with ops.hold_graphs(graphs):
        gradient = probe.saliency().gradient
    for seed in range(2):
        direction, losses = egg(270, 2 + seed), []
        for step in 1e-7, -1e-7:
            with ops.hold_graphs(graphs), torch.no_grad():
                losses.append(float(probe.loss(probe.pos + step * torch.from_numpy(direction))))
        assert (losses[0] - losses[1]) / 2e-7 == pytest.approx((gradient * direction).sum(), rel=1e-3)


def test_both_scores_on_numbers_worked_by_hand():
    found = Saliency(np.array([[2.0, 0, 0], [0, 0, 0]]), np.array([[3.0, 4, 0], [1, 1, 1]]))
    assert found.algorithm().tolist() == [-10, 0]
    assert found.radial(0).tolist() == [-6, 0]  # dL/dr is 3
    assert found.radial(2).tolist() == [-24, 0]
    with pytest.raises(ValueError, match="alpha"):
        found.radial(-1)


@pytest.mark.parametrize("given", INPUTS)
def test_leave_one_out_against_brute_force(given):
    probe = Probe(repeater(), egg(100), egg(400, 1), given)
    squared = cdist(probe.pos, probe.target, "sqeuclidean")
    losses = [
        part.min(0).mean() + part.min(1).mean() for part in (*(np.delete(squared, i, 0) for i in (0, 7, 99)), squared)
    ]
    np.testing.assert_allclose(probe.leave_one_out([0, 7, 99]), np.array(losses[:3]) - losses[3], atol=1e-12)


@pytest.mark.parametrize("given", INPUTS)
def test_a_stray_point_has_the_largest_gradient_and_removing_it_helps(given):
    pos = egg(400)
    pos[123] = 0, 0, 0.9
    probe = Probe(repeater(), pos, egg(1600, 1), given)
    found = probe.saliency()
    assert found.algorithm().argmin() == found.radial().argmin() == 123
    rise = probe.leave_one_out([5, 123, 399])
    assert rise[1] < -5 * abs(rise[[0, 2]]).max()


def test_units_and_position_do_not_matter_and_the_weights_are_left_alone():
    model = network("mpu")
    near, far = (Probe(model, egg(100) * s + t, egg(400, 1) * s + t).saliency() for s, t in [(1, 0), (50, UTM)])
    np.testing.assert_allclose(far.algorithm(), near.algorithm(), rtol=1e-5)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_ranks_and_regression():
    assert ranks(np.array([5.0, -1, 5, 9, 0])).tolist() == [0.625, 0, 0.625, 1, 0.25]
    x, y = egg(50)[:, 0], egg(50, 1)[:, 0] + egg(50)[:, 0]
    np.testing.assert_allclose(regress(x, y), [*np.polyfit(x, y, 1), np.corrcoef(x, y)[0, 1] ** 2])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(network("mpu").float(), "net.safetensors")
    np.save("dense.npy", egg(600) + UTM)
    np.save("few.npy", egg(50))
    return tmp_path


def test_the_command_writes_coloured_clouds_pictures_and_the_regression(folder, capsys):
    assert main(["saliency", "dense.npy", "-o", "out", "--model", "net.safetensors", "--check", "4"]) == 0
    cloud = io.read("out/whole.ply")
    assert len(cloud) == 120 and cdist(cloud.pos, np.load("dense.npy")).min(1).max() == 0
    score, color = cloud.fields["saliency"], cloud.fields["color"].astype(int)
    np.testing.assert_allclose(score, -cloud.fields["gradient"] * cloud.fields["radius"])
    assert color[score.argmax()].argmax() == 0 and color[score.argmin()].argmax() == 2  # red is high, blue is low
    row = next(line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("ReLPU"))
    assert len(row) == 7 and float(row[1]) == pytest.approx(np.polyfit(cloud.fields["radius"], score, 1)[0], rel=0.01)
    assert all(imread(f"out/{name}.png")[..., :3].std() > 0.02 for name in ("saliency", "regression"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["few.npy"], "320 distinct points"),
        (["few.npy", "--gt", "dense.npy"], "64 points"),
        (["dense.npy", "--points", "100000"], "--points"),
        (["dense.npy", "--check", "-1"], "--check"),
        (["dense.npy", "--alpha", "nan"], "alpha"),
        (["dense.npy", "-o", "few.npy"], "is a file"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(folder, capsys, arguments, message):
    assert main(["saliency", "-o", "out", "--model", "net.safetensors", *arguments]) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1 and not (folder / "out").exists()


def test_an_input_is_never_overwritten(folder):
    io.write("whole.ply", io.Cloud(egg(600)))
    assert main(["saliency", "whole.ply", "-o", ".", "--model", "net.safetensors"]) == 1
    assert len(io.read("whole.ply")) == 600


def test_the_evaluation_package_still_does_not_import_torch():
    code = "import sys, relpu_pyg.visualization.saliency, relpu_pyg.cli.saliency; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
