import numpy as np
import pytest
import torch

from relpu_pyg import ops


@pytest.mark.parametrize("seed", range(5))
def test_apportion_is_exact_and_fair_over_any_run(seed):
    torch.manual_seed(seed)
    share, total = torch.rand(200).double() ** 4, int(torch.randint(1, 5000, ()))
    counts = ops.apportion(share, total)
    assert counts.sum() == total and counts.min() >= 0
    assert (counts - share / share.sum() * total).cumsum(0).abs().max() <= 0.5 + 1e-9


@pytest.mark.parametrize("moving", [300, 200])
def test_repel_follows_its_law_and_keeps_to_the_plane(moving):
    torch.manual_seed(0)
    pos, reach = torch.rand(300, 3).double(), 0.1 + 0.1 * torch.rand(300).double()
    normal = torch.nn.functional.normalize(torch.randn(moving, 3).double())
    index = ops.knn(pos, 9).index[:moving, 1:]
    moved = ops.repel(pos, normal, reach, index, 3, ops.Repulsion(rate=0.45, momentum=0.6, core=0.5))
    now, velocity = pos.numpy().copy(), np.zeros((300, 3))
    for _ in range(3):
        for i, (others, up) in enumerate(zip(index.numpy(), normal.numpy(), strict=True)):
            away, limit = now[i] - now[others], (reach[i] + reach[others]).numpy() / 2
            distance = np.linalg.norm(away, axis=1)
            force = (limit - distance).clip(0) / (distance + 0.5 * limit) @ away
            velocity[i] = 0.6 * velocity[i] + 0.45 * (force - force @ up * up)
        now += velocity
    np.testing.assert_allclose(moved, (now - pos.numpy())[:moving], atol=1e-12)
    assert moved.norm(dim=1).mean() > 0.01 and (moved * normal).sum(1).abs().max() < 1e-12


@pytest.mark.parametrize("scale", [1e-25, 1e60])
def test_repel_holds_at_scales_beyond_the_normals_type(scale):
    torch.manual_seed(0)
    pos, normal = torch.rand(100, 3).double(), torch.nn.functional.normalize(torch.randn(100, 3))
    index, reach, law = ops.knn(pos, 9).index[:, 1:], torch.full((100,), 0.3).double(), ops.Repulsion(0.45, 0.5, 0.5)
    moved = ops.repel(scale * pos, normal, scale * reach, index, 3, law) / scale
    torch.testing.assert_close(moved, ops.repel(pos, normal, reach, index, 3, law), rtol=0, atol=1e-6)


def test_principal_axes_are_those_that_the_points_were_stretched_along():
    torch.manual_seed(0)
    axes = torch.linalg.qr(torch.randn(500, 3, 3).double()).Q
    covariance = axes.mT @ torch.tensor([1, 0.5, 1e-4]).double().diag() @ axes
    cosine = (ops.principal_axes(covariance) * axes).sum(2)
    torch.testing.assert_close(cosine.abs(), torch.ones_like(cosine))


def test_coincident_points_still_get_a_whole_frame():
    axes = ops.principal_axes(torch.zeros(1, 3, 3))[0]
    assert torch.equal(axes @ axes.T, torch.eye(3))
