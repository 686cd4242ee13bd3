import torch

from relpu_pyg import ops


def test_chamfer_matches_all_pairs_in_value_and_gradient():
    torch.manual_seed(0)
    a, b = torch.randn(70, 3, requires_grad=True), torch.randn(50, 3, requires_grad=True)
    found = ops.chamfer(a, b, (torch.arange(70) >= 30).long(), (torch.arange(50) >= 45).long())
    pairs = [(p[:, None] - q).square().sum(-1) for p, q in ((a[:30], b[:45]), (a[30:], b[45:]))]
    expected = torch.stack([pair.amin(0).mean() + pair.amin(1).mean() for pair in pairs])
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found.sum(), (a, b)), torch.autograd.grad(expected.sum(), (a, b)))


def test_interpolation_weighs_by_inverse_squared_distance():
    pos = torch.tensor([[0.0, 0, 0], [3, 0, 0]])
    found = ops.interpolate(torch.tensor([[10.0], [20.0]]), pos, torch.tensor([[1.0, 0, 0], [3, 0, 0]]))
    torch.testing.assert_close(found, torch.tensor([[12.0], [20.0]]))
