import pytest
import torch

from relpu_pyg import create_encoder, create_model, ops
from relpu_pyg.nn import Level


@pytest.mark.parametrize("mode", ["baseline", "parallel"])
@pytest.mark.parametrize("name", ["punet", "dispu", "pointnet", "pointnet2", "pointnet2_msg"])
def test_each_child_can_start_beside_its_parent(name, mode):
    torch.manual_seed(0)
    pos = torch.nn.functional.normalize(torch.randn(128, 3), dim=1)
    options = {"width": 0.5} | ({"coordinates": True} if name == "pointnet2" else {})
    plain, started = (create_model(name, mode, identity_start=flag, **options) for flag in (False, True))
    far, near = ((model(pos).pos.view(128, 4, 3) - pos[:, None]).norm(dim=2) for model in (plain, started))
    assert 0 < near.min() <= near.max() < 0.05 and far.mean() > 0.5
    assert [p.shape for p in plain.parameters()] == [p.shape for p in started.parameters()]


@pytest.mark.parametrize(("min_radius", "sees_neighbours"), [({}, True), ({"min_radius": 0}, False)])
def test_punets_first_level_sees_neighbours_in_an_even_patch(min_radius, sees_neighbours):
    torch.manual_seed(0)
    disk = torch.rand(2000, 3) * torch.tensor([2, 2, 0]) - torch.tensor([1, 1, 0])
    disk = disk[disk.norm(dim=1) < 1]
    pos = disk[ops.poisson_disk(disk, 256)]
    level = create_encoder("punet", **min_radius).levels[0]
    x = level(Level(pos[:, :0], pos, torch.zeros(256, dtype=torch.long))).x
    assert (len(x.round(decimals=5).unique(dim=0)) > 250) == sees_neighbours
