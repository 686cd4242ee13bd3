import numpy as np
import pytest
import torch

from relpu_pyg import ops
from relpu_pyg.ops.quadrics import SQ_REACH, _fit_quadrics


@pytest.mark.parametrize("fit", [ops.fit_quadrics, _fit_quadrics])
@pytest.mark.parametrize(("count", "k"), [(1, 3), (300, 14)])
def test_quadrics_are_numpys_least_squares(fit, count, k):
    rng = np.random.default_rng(count)
    local, weight = 2 * rng.normal(size=(3, count, k)), rng.random((count, k))
    ridge, prior = 0.01 + rng.random((6, count)), rng.normal(size=(6, count))
    found = fit(*map(torch.from_numpy, (local, weight, ridge, prior))).numpy()
    for i, (x, y, z) in enumerate(local.transpose(1, 0, 2)):
        scale, pull = np.sqrt(weight[i]) / (1 + (x**2 + y**2) / SQ_REACH), np.sqrt(ridge[:, i])
        rows = np.vstack([(np.array([x**0, x, y, x * x, x * y, y * y]) * scale).T, np.diag(pull)])
        np.testing.assert_allclose(found[:, i], np.linalg.lstsq(rows, np.r_[z * scale, pull * prior[:, i]])[0], 0, 1e-9)


@pytest.mark.parametrize("scale", [1, 1e-150, 1e150])
def test_principal_axes_diagonalise_planes_lines_and_ties(scale):
    turn = torch.linalg.qr(torch.randn(200, 3, 3, dtype=torch.float64, generator=torch.manual_seed(0))).Q
    turn[:5] = torch.eye(3)[[2, 0, 1]]
    for variances in ([3, 2, 1], [1, 1e-9, 1e-12], [1, 1, 0], [1, 0, 0], [1, 1, 1], [0, 0, 0]):
        diagonal = torch.tensor(variances, dtype=torch.float64).diag().expand_as(turn)
        covariance = turn @ diagonal @ turn.mT
        axes = ops.principal_axes(scale * covariance)
        torch.testing.assert_close(axes @ covariance @ axes.mT, diagonal, rtol=0, atol=1e-14)
        torch.testing.assert_close(axes @ axes.mT, torch.eye(3).to(axes).expand_as(axes))


@pytest.mark.parametrize(
    ("operator", "shapes"),
    [
        (ops.principal_axes, [(5, 2, 2)]),
        (ops.fit_quadrics, [(3, 5, 4), (5, 4), (6, 5), (6, 1)]),
        (ops.SearchTree, [(0, 3)]),
    ],
)
def test_shapes_that_a_kernel_would_read_past_are_refused(operator, shapes):
    with pytest.raises(ValueError, match="expected"):
        operator(*map(torch.ones, shapes))
