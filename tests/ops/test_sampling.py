import pytest
import torch

from relpu_pyg import ops
from relpu_pyg.ops.sampling import _crowding, _eliminate, _fps


def sphere(count, seed=0):
    return torch.nn.functional.normalize(torch.randn(count, 3, generator=torch.Generator().manual_seed(seed)))


def gaps(pos):
    return ops.knn(pos, 2).sq_distance[:, 1].sqrt()


def test_fps_matches_the_reference_on_ragged_batches():
    sizes, counts = [700, 3, 90], [300, 3, 0]
    pos = sphere(sum(sizes)).double()
    found = ops.fps(pos, torch.tensor(counts), torch.repeat_interleave(torch.tensor(sizes)))
    assert found.tolist() == _fps(pos[:700], 300).tolist() + (700 + _fps(pos[700:703], 3)).tolist()


def test_fps_never_repeats_a_row_among_duplicates():
    pos = sphere(7).repeat(40, 1)
    assert torch.equal(ops.fps(pos, 280), _fps(pos, 280))
    assert len(ops.fps(pos, 280).unique()) == 280


@pytest.mark.parametrize("count", [11, -1, 0.5])
def test_fps_refuses_an_impossible_count(count):
    with pytest.raises(ValueError, match="whole count"):
        ops.fps(sphere(10), count)


def test_elimination_matches_the_reference():
    pos = sphere(600).double()
    found = ops.poisson_disk(pos, 120)
    expected = _eliminate(*_crowding(pos, 120, None), 120)
    assert len(found) == 120
    assert torch.isin(found, expected).float().mean() > 0.8  # The last two points of a pair tie, and either may go.
    assert abs(gaps(pos[found]).mean() / gaps(pos[expected]).mean() - 1) < 0.02


@pytest.mark.parametrize("candidates", [2500, 20_000])
def test_poisson_disk_points_keep_their_distance(candidates):
    pos = sphere(candidates)
    spacing = gaps(pos[ops.poisson_disk(pos, 500)])
    hexagonal = (2 * 4 * torch.pi / 500 / 3**0.5) ** 0.5
    assert spacing.min() > 0.55 * hexagonal
    assert spacing.std() / spacing.mean() < 0.1


def test_morton_order_keeps_clouds_apart_and_neighbours_together():
    pos, batch = sphere(4000), torch.arange(2).repeat_interleave(2000)
    order = ops.morton_order(pos, batch)
    assert torch.equal(order.sort().values, torch.arange(4000))
    assert torch.equal(batch[order], batch)
    assert pos[order].diff(dim=0).norm(dim=1).mean() < 0.15 * pos.diff(dim=0).norm(dim=1).mean()


def test_row_random_is_uniform_and_depends_only_on_row_and_seed():
    rows = torch.arange(20_000)
    values = ops.row_random(rows, 3)
    assert torch.equal(ops.row_random(rows[77:99], 3), values[77:99])
    assert (values.sort().values - rows / 20_000).abs().max() < 0.015
    assert torch.corrcoef(torch.stack([values, ops.row_random(rows, 4), values.roll(1)]))[0, 1:].abs().max() < 0.03
