"""What every registered backbone must do, in every mode."""

import math

import pytest
import torch
from torch_geometric.data import Batch, Data

from relpu_pyg import create_model, list_models, ops, transforms
from relpu_pyg.models import DualEncoder, load_model, save_model, warm_start

MODES = ("baseline", "sequential", "parallel")
PATCH_BACKBONES = sorted(set(list_models()) - {"surfnet"})
every_backbone = pytest.mark.parametrize("name", list_models())
every_mode = pytest.mark.parametrize("mode", MODES)


def small(name, mode, **options):
    """A narrow network whose patches, and so its segments, have 24 points."""
    torch.manual_seed(0)
    model = create_model(name, mode, **options, **({} if name == "surfnet" else {"width": 0.25}))
    if model.backbone.patch_size:
        model.backbone.patch_size = 24
    return model


def clouds(*sizes, dtype=torch.float32):
    pos = torch.randn(sum(sizes), 3, generator=torch.Generator().manual_seed(1), dtype=dtype)
    return pos / pos.norm(dim=1, keepdim=True), torch.repeat_interleave(torch.tensor(sizes))


def sphere(model):
    """One training sample, scaled so that each target point stands for unit area."""
    normal, _ = clouds(192)
    target = normal * math.sqrt(192 / (4 * math.pi))
    data = Data(pos=target[:48], target=target, target_normal=normal)
    if model.backbone.patch_size:
        data = transforms.Patches(24)(data)
    return Batch.from_data_list([data], follow_batch=["target"])


@every_backbone
@every_mode
def test_ragged_clouds_are_upsampled_independently(name, mode):
    model = small(name, mode, ratio=3).double().eval()
    pos, batch = clouds(50, 9, 31, dtype=torch.float64)
    with torch.no_grad():
        out = model(pos, batch)
        assert out.batch.tolist() == [0] * 150 + [1] * 27 + [2] * 93
        for cloud in range(3):
            torch.testing.assert_close(out.pos[out.batch == cloud], model(pos[batch == cloud]).pos)


@every_backbone
@every_mode
def test_learns_one_shape_and_reloads(name, mode, tmp_path):
    model = small(name, mode)
    data, optimizer, losses = sphere(model), torch.optim.Adam(model.parameters(), 2e-3), []
    for _ in range(8):
        torch.manual_seed(0)
        optimizer.zero_grad()
        loss = model.loss(data)["loss"]
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.97 * losses[0]
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())  # DDP needs them all.
    for dual in (module for module in model.modules() if isinstance(module, DualEncoder)):
        assert (dual.segment is not None) == (mode == "parallel")
        for encoder in filter(None, (dual.local, dual.segment)):
            assert any(p.grad.any() for p in encoder.parameters())

    save_model(model.eval(), tmp_path / "weights.safetensors")
    loaded = load_model(tmp_path / "weights.safetensors")
    loaded.backbone.patch_size = model.backbone.patch_size
    assert torch.equal(loaded(data.pos).pos, model(data.pos).pos)


@every_backbone
def test_only_the_relpu_modes_read_beyond_a_patch(name):
    pos, _ = clouds(72)
    for mode in MODES:
        model = small(name, mode).eval()
        for parameter in model.parameters():  # The columns that read the segments start at zero.
            parameter.data.add_(0.01 * torch.randn_like(parameter))
        if model.backbone.patch_size:
            moved = torch.cat([pos[:24], pos[24:].flip(1)])
            first, second = (model(p, patches=torch.arange(24)[None]).pos for p in (pos, moved))
            assert torch.equal(first, second) == (mode == "baseline")
        else:
            with pytest.raises(ValueError, match="whole clouds"):
                model(pos, patches=torch.arange(24)[None])


@every_backbone
def test_a_data_or_a_batch_gives_what_its_tensors_do(name):
    model, (pos, batch) = small(name, "parallel").eval(), clouds(40, 30)
    first, second = Data(pos=pos[:40]), Data(pos=pos[40:])
    assert torch.equal(model(Batch.from_data_list([first, second])).pos, model(pos, batch).pos)
    assert torch.equal(model(first).pos, model(pos[:40]).pos)


@pytest.mark.parametrize("name", PATCH_BACKBONES)
@pytest.mark.parametrize("mode", MODES[1:])
def test_relpu_starts_as_the_plain_network(name, mode):
    pos, patches = clouds(72)[0], torch.arange(24)[None]
    fresh = small(name, mode).eval()
    elsewhere = torch.cat([pos[:24], pos[24:].flip(1)])
    assert torch.equal(fresh(pos, patches=patches).pos, fresh(elsewhere, patches=patches).pos)

    plain = small(name, "baseline").double().eval()
    for parameter in plain.parameters():
        parameter.data.add_(0.05 * torch.randn_like(parameter))
    warm_start(fresh.double(), plain)
    torch.testing.assert_close(fresh(pos.double()).pos, plain(pos.double()).pos)


def test_a_shared_batch_norm_is_evaluated_as_it_is_trained():
    """ReLPU-'s one encoder sees patches and segments. With its statistics settled, both modes must agree."""
    model, pos = small("pucrn", "sequential").double(), clouds(72, dtype=torch.float64)[0]
    patches = ops.knn(pos, 24).index[:2]
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 1.0
    training = model(pos, patches=patches).pos
    torch.testing.assert_close(model.eval()(pos, patches=patches).pos, training, atol=1e-4, rtol=0)
