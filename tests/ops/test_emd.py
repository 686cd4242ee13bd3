import pytest
import torch
from scipy.optimize import linear_sum_assignment

from relpu_pyg import ops


@pytest.mark.parametrize("case", ["spread", "close", "collapsed", "duplicates", "far from the origin"])
def test_emd_is_within_its_tolerance_of_the_exact_assignment(case):
    torch.manual_seed(0)
    batch = torch.tensor([0] * 300 + [1] + [2] * 2 + [3] * 77)
    a, b = torch.rand(2, len(batch), 3, dtype=torch.float64)
    a, b = {
        "spread": (a, b),
        "close": (b + 0.02 * a, b),
        "collapsed": (a * 0, b),
        "duplicates": (a.round(), b.round()),
        "far from the origin": (a * 50 + 5e6, b * 50 + 5e6),
    }[case]
    rows = ops.assign(a, b, batch, 0.01)
    assert torch.equal(rows.sort().values, torch.arange(len(batch)))
    assert torch.equal(batch[rows], batch)
    for cloud, value in enumerate(ops.emd(a, b, batch, 0.01).tolist()):
        cost = (a[batch == cloud, None] - b[batch == cloud]).square().sum(2).numpy()
        exact = cost[linear_sum_assignment(cost)].mean()
        assert exact * (1 - 1e-9) <= value <= exact * 1.01


def test_emd_of_a_shuffled_copy_and_its_gradient():
    b = torch.rand(200, 3, generator=torch.Generator().manual_seed(0))
    assert ops.emd(b.flip(0), b) == 0
    a = (b.flip(0) + 1e-3).requires_grad_()
    ops.emd(a, b).backward()
    torch.testing.assert_close(a.grad, torch.full_like(a, 2e-3 / 200), rtol=1e-3, atol=0)
    with pytest.raises(ValueError, match="equal size"):
        ops.emd(a, b[1:])
