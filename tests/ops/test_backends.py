"""Every back end against SciPy, or against the torch reference. Without a GPU, Triton runs in its interpreter."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.testing import assert_close

from relpu_pyg import nn, ops
from relpu_pyg.models.surfnet.conv import SurfaceConv
from relpu_pyg.ops.messages import can_fuse, pool_messages
from relpu_pyg.ops.sampling import _fps

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SEARCHERS = pytest.mark.parametrize("backend", ["triton", "torch_cluster"], indirect=True)
TRITON = pytest.mark.parametrize("backend", ["triton"], indirect=True)


@pytest.fixture
def backend(request, monkeypatch):
    pytest.importorskip(request.param)
    if request.param != "torch_scatter":  # A test that reached the built-in kernels would prove nothing.
        for module in (ops.neighbors, ops.sampling, ops.messages):
            monkeypatch.delattr(module, "in_threads")
    torch.manual_seed(0)
    with ops.use_backends(request.param):
        yield request.param


def ragged(sizes, width=3):
    return torch.randn(sum(sizes), width, device=DEVICE), torch.repeat_interleave(torch.tensor(sizes, device=DEVICE))


@SEARCHERS
@pytest.mark.parametrize(("width", "k"), [(3, 1), (3, 7), (24, 16)])
def test_knn(backend, width, k):
    x, batch = ragged([70, 5, 1], width)
    for query, query_batch in ((None, None), ragged([33, 0, 3], width)):
        index, sq_distance = (found.cpu().numpy() for found in ops.knn(x, k, batch, query, query_batch))
        query, query_batch = (x, batch) if query is None else (query, query_batch)
        full = np.where((query_batch[:, None] == batch).cpu(), cdist(query.cpu(), x.cpu(), "sqeuclidean"), np.inf)
        slots = np.minimum(np.arange(k), np.isfinite(full).sum(1, keepdims=True) - 1)
        np.testing.assert_array_equal(index, np.take_along_axis(full.argsort(1), slots, 1))
        np.testing.assert_allclose(sq_distance, np.take_along_axis(full, index, 1), rtol=1e-5)


@TRITON
@pytest.mark.parametrize(("k", "dtype"), [(1, torch.float32), (3, torch.float64)])
def test_knn_in_a_tree_of_boxes(backend, monkeypatch, k, dtype):
    """The first cloud fills more than a trunk, and the others share a leaf with it."""
    monkeypatch.setattr("relpu_pyg.ops._triton.neighbors.ALL_PAIRS", 0)
    (x, batch), (query, query_batch) = ragged([33_000, 9, 40]), ragged([5, 2, 3])
    x, query = x.to(dtype), query.to(dtype)
    for points, ids, queries, query_ids in ((x, batch, query, query_batch), (x[-100:], batch[-100:], None, None)):
        index = ops.knn(points, k, ids, queries, query_ids).index.cpu()
        queries, query_ids = (points, ids) if queries is None else (queries, query_ids)
        full = np.where((query_ids[:, None] == ids).cpu(), cdist(queries.cpu(), points.cpu()), np.inf)
        np.testing.assert_array_equal(index, full.argsort(1)[:, :k])


@TRITON
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_principal_axes(backend, dtype):
    offsets = torch.randn(200, 3, 6, device=DEVICE, dtype=dtype)
    offsets[:10, 1], offsets[10:20, 1:], offsets[20] = 0, 0, 0  # Planes, lines and a point.
    covariance = offsets @ offsets.mT
    axes = ops.principal_axes(covariance)
    variances = torch.from_numpy(np.linalg.eigvalsh(covariance.cpu().numpy())).flip(1).to(axes)
    tolerance = {"atol": 400 * torch.finfo(dtype).eps, "rtol": 0}
    assert_close(axes @ axes.mT, torch.eye(3).to(axes).expand_as(axes), **tolerance)
    assert_close(axes @ covariance @ axes.mT, variances.diag_embed(), **tolerance)
    assert (axes[:10, 2, 1].abs() == 1).all()


@SEARCHERS
def test_a_point_is_its_own_first_neighbour_among_duplicates(backend):
    index = ops.knn(ragged([4])[0].repeat(8, 1), 5).index.cpu()
    assert torch.equal(index[:, 0], torch.arange(32))
    assert (index % 4 == index[:, :1] % 4).all()
    assert all(len(set(row)) == 5 for row in index.tolist())


@SEARCHERS
@pytest.mark.parametrize(("scale", "shift"), [(0.01, 5e6), (1e-30, 0)])
def test_knn_in_any_units(backend, scale, shift):
    x = ragged([30])[0].double()
    expected = cdist(x.cpu(), x.cpu()).argsort(1)[:, :4]
    np.testing.assert_array_equal(ops.knn(x * scale + shift, 4).index.cpu(), expected)


@SEARCHERS
def test_fps(backend):
    pos, batch = ragged([101, 7, 1])
    expected = torch.cat([_fps(pos[:101], 30), 101 + _fps(pos[101:108], 7), 108 + _fps(pos[108:], 1)])
    assert torch.equal(ops.fps(pos, torch.tensor([30, 7, 1]), batch), expected)


@SEARCHERS
def test_chamfer_and_its_gradient(backend):
    a, b = (ragged([size])[0].requires_grad_() for size in (40, 70))
    full = (a[:, None] - b).square().sum(2)
    found, expected = ops.chamfer(a, b)[0], full.amin(0).mean() + full.amin(1).mean()
    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, (a, b)), torch.autograd.grad(expected, (a, b)))


@TRITON
@pytest.mark.parametrize(("k", "width", "features"), [(3, 32, 16), (2, 40, 13)])
def test_fused_messages(backend, k, width, features):
    conv, index = SurfaceConv(8, width, features).to(DEVICE), torch.randint(37, (37, k), device=DEVICE)
    shapes = (37, width), (37, width), (features, 37, k), (4, 37, k)
    u, v, code, gate = (torch.randn(shape, device=DEVICE, requires_grad=True) for shape in shapes)
    inputs = u, v, code, gate, conv.edge.weight, conv.probe
    fused = pool_messages(*inputs, index)
    plain = conv.pool_unfused(u, v, code, gate, index)
    upstream = [torch.randn_like(out) for out in plain]
    assert can_fuse(u)
    assert_close(fused, plain, atol=1e-4, rtol=1e-4)
    assert_close(*(torch.autograd.grad(out, inputs, upstream) for out in (fused, plain)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("backend", ["torch_scatter"], indirect=True)
@pytest.mark.parametrize("reduce", ["max", "mean", "sum"])
def test_scatter_aggregation(backend, reduce):
    x, index = ragged([20], 5)[0].requires_grad_(), torch.rand(9, 20, device=DEVICE).argsort()[:, :4]
    found = nn.NeighborConv(reduce)(x, index)
    expected = getattr(x[index], reduce.replace("max", "amax"))(1)
    assert "Segment" in found.grad_fn.name()
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(out, x, expected.detach()) for out in (found, expected)))


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from relpu_pyg.ops._triton import axes, messages, neighbors, sampling

sizes = dict(K=24, F=13, C=32, G=4, F_BLOCK=16, C_BLOCK=32)
integers = dict.fromkeys(["bounds", "index", "spans", "order", "query_order"], "*i64")
integers |= dict.fromkeys(["nodes", "points", "queries", "k", "count"], "i32")
doubles = dict.fromkeys(["x", "query", "leaves", "branches", "trunks", "sq_distance"], "*fp64")
no_tree = dict.fromkeys(["spans", "order", "query_order", "leaves", "branches", "trunks"])
for kernel, types, constants in [
    (neighbors.nearest, doubles, dict(D=3, K=16, OWN=True)),
    (neighbors.nearest, {}, dict(D=64, K=1, OWN=False) | no_tree),
    (axes.eigenvectors, {}, {}),
    (sampling.farthest, dict(out="*i64"), dict(SIZE=1024)),
    (messages.forward, {}, sizes),
    (messages.backward, {}, sizes),
]:
    known = integers | types | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(kernel, {name: known.get(name, "*fp32") for name in kernel.arg_names}, constants)
    assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
"""


@TRITON
def test_the_kernels_compile_for_a_gpu(backend):
    """The interpreter accepts more than the compiler does. Compiling needs no GPU."""
    subprocess.run([sys.executable, "-c", COMPILE], env=os.environ | {"TRITON_INTERPRET": "0"}, check=True)


def test_an_unknown_or_missing_backend_is_named(monkeypatch):
    with pytest.raises(ValueError, match="choose from torch_cluster"), ops.use_backends("cluster"):
        pass
    monkeypatch.setitem(sys.modules, "torch_cluster", None)
    with pytest.raises(ImportError, match="pyg-ext"), ops.use_backends("torch_cluster"):
        pass
