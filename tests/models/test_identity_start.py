import pytest
import torch

from relpu_pyg.models import create_model


@pytest.mark.parametrize("mode", ["baseline", "parallel"])
def test_punet_can_start_with_each_child_beside_its_parent(mode):
    torch.manual_seed(0)
    pos = torch.nn.functional.normalize(torch.randn(128, 3), dim=1)
    plain, started = (create_model("punet", mode, width=0.25, identity_start=flag) for flag in (False, True))
    far, near = ((model(pos).pos.view(128, 4, 3) - pos[:, None]).norm(dim=2) for model in (plain, started))
    assert 0 < near.min() <= near.max() < 0.05 and far.mean() > 0.5
    assert [p.shape for p in plain.parameters()] == [p.shape for p in started.parameters()]
