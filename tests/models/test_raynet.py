import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch

from relpu_pyg import create_encoder, create_model, io, list_models, ops, upsample
from relpu_pyg.cli import main
from relpu_pyg.datasets import ThinnedSweeps
from relpu_pyg.datasets.solids import Form, Solids
from relpu_pyg.models import NewRings, Rays, describe_weights, load_model, warm_start
from relpu_pyg.models.raynet.candidates import candidates, sides_of_gaps
from relpu_pyg.models.raynet.encoder import ray_nodes
from relpu_pyg.models.raynet.graph import RayConv, ray_graph

NEW = NewRings(torch.tensor([1, 1, 2]), torch.tensor([0.25, 0.5, 0.8]))


def rays(reach, slope=None):
    slope = torch.linspace(-0.4, -0.1, len(reach)) if slope is None else slope
    return Rays(reach, slope[:, None].expand_as(reach), torch.full_like(slope, 0.004), torch.zeros(len(reach)).long())


def rough(rings, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(rings, 50, generator=generator).exp() * (torch.rand(rings, 50, generator=generator) > 0.3)


def test_the_fast_layer_is_pygs_message_passing():
    conv, x = RayConv(4, 6, 3), torch.randn(50, 4)
    graph = ray_graph(torch.tensor([0, 0, 0, 1, 1]), 10, [(0, -3), (1, 0), (-1, 2)])
    assert graph.index[21].tolist() == [28, 21, 13]  # Round the turn, and never into the next sweep.
    assert_close(conv(x, graph), conv(x, ops.to_edge_index(graph.index), torch.arange(3).repeat(50)))


def test_the_straight_candidates_lie_on_a_tilted_plane():
    slope = torch.linspace(-0.4, -0.1, 5)
    grid = rays((1.7 / (0.05 - slope))[:, None].expand(5, 20), slope)  # z = 0.05 reach - 1.7
    depths, _ = candidates(sides_of_gaps(ray_nodes(grid), grid.batch).take(NEW.below), NEW)
    truth = 1.7 / (0.05 - torch.lerp(slope[NEW.below], slope[NEW.below + 1], NEW.place))
    assert_close(depths[[0, 3, 4], :, 0].exp(), truth.expand(3, 3))


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_whatever_its_weights_no_ray_ends_in_front_of_the_returns_around_it(seed):
    torch.manual_seed(seed)
    network, reach = create_model("raynet").backbone, rough(5, seed)
    network.head.weight.mul_(300)
    hits = network.cast(rays(reach), NEW).reach
    sides = torch.stack([reach[NEW.below + up].roll(shift, 1) for up in (0, 1) for shift in (-1, 0, 1)])
    checked = (hits > 0) & (sides > 0).all(0)
    assert checked.any() and (hits > 0.98 * sides.amin(0))[checked].all()


@torch.no_grad()
def test_stacked_sweeps_are_cast_independently():
    network, first, second = load_model("relpu-raynet").backbone, rays(rough(4, 0)), rays(rough(5, 1))
    both = Rays(*map(torch.cat, zip(first, second._replace(batch=second.batch + 1), strict=True)))
    assert_close(network.cast(both, NEW._replace(below=NEW.below + 4)), network.cast(second, NEW), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mode", ["baseline", "sequential", "parallel"])
def test_it_learns_and_grows_into_relpu(mode):
    torch.manual_seed(0)
    model, data = create_model("raynet", mode), Batch.from_data_list([ThinnedSweeps([], 1)[0]], ["target"])
    optimizer, losses = torch.optim.Adam(model.parameters(), 5e-3), []
    for _ in range(8):
        optimizer.zero_grad()
        losses.append(model.loss(data)["loss"])
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.9 * losses[0]
    assert all(p.grad.any() and p.grad.isfinite().all() for p in model.parameters())
    warm_start(grown := create_model("raynet"), model)
    assert_close(grown.loss(data), model.loss(data))


def test_it_is_listed_apart_from_the_backbones_of_clouds():
    assert list_models(sweeps=True) == ["raynet"] and "raynet" not in list_models()
    with pytest.raises(ValueError, match="reads rays, not clouds"):
        create_model("raynet")(torch.rand(100, 3))
    with pytest.raises(ValueError, match="rays of a sweep"):
        create_encoder("raynet")


def test_rays_meet_solids_where_their_formulas_say():
    scene = Solids()
    scene.add(Form.ELLIPSOID, (10, 0, 0), (4, 4, 4))
    scene.add(Form.BOX, (0, 8, 0), (2, 2, 2), yaw=np.pi / 4, dark=0.5)
    scene.add(Form.CYLINDER, (-6, 0, 0), (1, 1, 3), pitch=np.pi / 2)
    fans = np.array([[[x, y, 0], [0.6 * x, 0.6 * y, 0.8]] for x, y in [(1, 0), (0, 1), (-1, 0), (0, -1)]])
    distance, dark = scene.cast(np.zeros((2, 3)), fans, np.random.default_rng(0))
    assert distance[:, 0] == pytest.approx([8, 8 - 2**0.5, 4.5, np.inf]) and np.isinf(distance[:, 1]).all()
    assert dark[:3, 0].tolist() == [0, 0.5, 0]


def test_the_command_adapts_it_to_a_folder_of_sweeps(sweep, sphere, tmp_path, capsys):
    (folder := tmp_path / "sweeps").mkdir()
    io.write(folder / "yard.ply", io.Cloud(pos := sweep(np.linspace(-15, 15, 16))[0]))
    io.write(folder / "ball.ply", io.Cloud(sphere(3000)))
    settings = ["--epochs=1", "--epoch_steps=30", "--batch_size=1", "--sweeps.simulated=0", "--sweeps.validation=4"]
    assert main(["train", "--init=relpu-raynet", f"--data={folder}", f"--out={tmp_path / 'run'}", *settings]) == 0
    assert "ball.ply: not one sweep" in capsys.readouterr().err
    before, after = np.genfromtxt(tmp_path / "run" / "curves.csv", delimiter=",", names=True)["val_loss"]
    assert after < before
    weights = tmp_path / "run" / "weights.safetensors"
    assert describe_weights(weights)["card"]["steps"] == 30 and len(upsample(pos, model=weights)) == 4 * len(pos)
