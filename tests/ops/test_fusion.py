import numpy as np
import pytest
import torch

from relpu_pyg import ops
from relpu_pyg.nn.dense import LayerNorm

DTYPES = [torch.float32, torch.float64]


def total(x):
    return x.sum(-1, keepdim=True)


#: Of `a [3, N, k]`, `b [3, N, 1]` and `c [1, k]`.
FUNCTIONS = {
    "arithmetic": lambda a, b, c: (2 - a) * b / (1 + c.square()) - 3 / (b.abs() + 1) + -a,
    "roots": lambda a, b, c: (a.abs().sqrt() * (1 + b * b).rsqrt()).addcmul_(a, c),
    "limits": lambda a, b, c: (a.clamp(-0.5, 1), a.clamp(min=0).maximum(b), a.clamp(max=0).minimum(c)),
    "choices": lambda a, b, c: torch.where(a > b, a, torch.where(a.clamp(min=0) == 0, c, 2.0)),
    "last axis": lambda a, b, c: (total(a), a.mean(-1, True), a.amax(-1, True), a.amin(-1, True), a.softmax(-1)),
    "leading axes": lambda a, b, c: ((a[:, None] * b).sum(1), a.mean(0), a.amax(0), a.amin(0)),
    "joins": lambda a, b, c: torch.cat([a[1:], torch.stack([torch.full_like(a[0], 7), *a.unbind(0)])]),
    "columns": lambda a, b, c: a[..., :1] + a.take_along_dim(a[0].clamp(max=0).argmax(-1, keepdim=True)[None], -1),
    "types": lambda a, b, c: (a.to(torch.float32) * b.to(torch.float64), a.to(torch.float32)),
}


@pytest.mark.parametrize(("dtype", "k"), [(torch.float32, 1), (torch.float32, 10), (torch.float64, 3)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_loop_gives_what_torch_does(name, dtype, k):
    torch.manual_seed(k)
    args = torch.randn(50, k, 3, dtype=dtype).permute(2, 0, 1), torch.randn(100, 3, 1, dtype=dtype)[::2].transpose(0, 1)
    args = *args, torch.randn(1, k, dtype=dtype)
    torch.testing.assert_close(ops.fused(FUNCTIONS[name])(*args), FUNCTIONS[name](*args))


def test_only_a_gradient_keeps_a_function_from_becoming_a_loop():
    seen = []

    @ops.fused
    def twice(x):
        seen.append(isinstance(x, torch.Tensor))
        return 2 * x

    x = torch.ones(5, 4, requires_grad=True)
    twice(x).sum().backward()
    with torch.no_grad():
        assert (twice(x) == 2).all() and (twice(x[:3]) == 2).all()
    assert seen == [True, False] and (x.grad == 2).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_exp_and_log_are_as_precise_as_their_type(dtype):
    x = torch.linspace(-40, 80, 80_000, dtype=dtype).view(-1, 8)
    exp, log = ops.fused(lambda x, y: (x.exp(), y.log()))(x, x.exp())
    eps = torch.finfo(dtype).eps
    assert ((exp.numpy() / np.exp(x.double().numpy()) - 1) / (2 + x.abs().numpy())).max() < eps
    np.testing.assert_allclose(log, np.log(x.exp().double().numpy()), 3 * eps, eps)
    low, high = ops.fused(lambda x: x.exp())(torch.tensor([[-torch.inf, 1e30]], dtype=dtype))[0]
    assert 0 <= low < 1e-18 and high > 1e38


def test_taken_columns_are_read_from_any_table_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    torch.manual_seed(0)
    table, index = torch.randn(70, 2, 3).permute(2, 1, 0), torch.randint(70, (9000, 6))[:, 1:]
    assert torch.equal(ops.fused(lambda x: 1 * x)(ops.Taken(table, index)), table[..., index])


@pytest.mark.parametrize("wrong", [-1, 70])
def test_an_index_out_of_range_is_refused(wrong):
    with pytest.raises(IndexError, match="out of range"):
        ops.fused(total)(ops.Taken(torch.ones(70), torch.tensor([[0, 1], [2, wrong]])))


@pytest.mark.parametrize(
    ("function", "shapes", "message"),
    [
        (lambda a, b: a + b, [(5, 2), (4, 2)], "rows differ"),
        (lambda a, b: a + b, [(5, 2), (5, 3)], "cannot broadcast"),
        (lambda a: a.sum(1), [(5, 2)], "reduces the last axis"),
        (lambda a: a.sum(0), [(5, 2)], "reduces the last axis"),
        (lambda a: a[0], [(5, 2)], "leading axes"),
        (lambda a: a[:, :1], [(5, 2)], "leading axes"),
        (lambda a: torch.cat([a, a]), [(5, 2)], "leading axes"),
        (lambda a: a if a > 0 else -a, [(5, 2)], "cannot branch"),
    ],
)
def test_what_a_loop_cannot_do_is_refused(function, shapes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ops.fused(function)(*map(torch.ones, shapes))


@pytest.mark.parametrize("channels", [7, 64])
@torch.no_grad()
def test_the_fused_layer_norm_is_torchs(channels):
    torch.manual_seed(0)
    norm, x = LayerNorm(channels), 3 + torch.randn(20, channels)
    norm.weight.normal_(), norm.bias.normal_()
    torch.testing.assert_close(norm(x), torch.nn.functional.layer_norm(x, [channels], norm.weight, norm.bias))
