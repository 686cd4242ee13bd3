import pytest
import torch

from relpu_pyg.ops.linear import linear


@pytest.mark.parametrize("relu", [False, True])
def test_the_product_in_inference_is_the_plain_one(relu):
    x, weight, bias = torch.randn(3, 50, 20)[..., ::2], torch.randn(10, 7).T, torch.randn(7)
    expected = x.double() @ weight.double().T + bias
    with torch.inference_mode():
        found = linear(x, weight, bias, relu)
    torch.testing.assert_close(found, (expected.relu() if relu else expected).float())
