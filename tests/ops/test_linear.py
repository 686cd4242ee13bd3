import pytest
import torch

from relpu_pyg.ops.linear import linear


@pytest.mark.parametrize("relu", [False, True])
def test_the_product_in_inference_is_the_plain_one(relu):
    x, weight, bias = torch.randn(3, 500, 20)[..., ::2], torch.randn(10, 7).T, torch.randn(7)
    expected = x.double() @ weight.double().T + bias
    with torch.inference_mode():
        found = linear(x, weight, bias, relu)
    torch.testing.assert_close(found, (expected.relu() if relu else expected).float())


@torch.no_grad()
def test_onednn_sees_few_shapes(monkeypatch):
    shapes = set()
    monkeypatch.setattr("relpu_pyg.ops.linear._ONEDNN", lambda x, *_: shapes.add(len(x)) or x)
    for rows in range(1, 4097):
        assert len(linear(torch.ones(rows, 1), torch.ones(1, 1))) == rows
    assert shapes == {1024, 1280, 1536, 1792, 2048, 2560, 3072, 3584, 4096}
