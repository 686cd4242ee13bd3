"""Each layer against its published formula, written out edge by edge."""

import copy
import math

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import EdgeConv, PointNetConv

from relpu_pyg import nn, ops

N, K = 600, 9  # More edges than one block holds in evaluation mode.


@pytest.fixture(params=[True, False], ids=["train", "eval"])
def graph(request):
    torch.manual_seed(0)
    pos = torch.rand(N, 3)
    return torch.randn(N, 6), pos, ops.knn(pos, K).index, request.param


def centers(x):
    return x[:, None].expand(-1, K, -1)


def on_edges(network, x):
    return network(x.flatten(0, 1)).unflatten(0, (N, K))


def test_linear_edge_conv_is_pygs(graph):
    x, _, index, training = graph
    conv = nn.LinearEdgeConv(6, 5).train(training)
    out = conv(x, index)
    assert_close(out, EdgeConv(lambda edge: conv.lin(edge).relu())(x, ops.to_edge_index(index)))


def test_set_abstraction_is_pygs(graph):
    x, pos, index, training = graph
    conv = nn.SetAbstractionConv(6, [8, 7, 5]).train(training)
    reference = PointNetConv(lambda edge: conv.mlp(conv.lin(edge.roll(3, 1)).relu()).relu(), add_self_loops=False)
    edges = ops.to_edge_index(index[:100])
    assert_close(conv(x, pos, pos[:100], index[:100]), reference((x, None), (pos, pos[:100]), edges))


@pytest.mark.parametrize("fused", [True, False], ids=["kernel", "torch"])
@pytest.mark.parametrize("growth", [4, 16, 21])
def test_dense_edge_conv_and_its_gradients(graph, growth, fused, monkeypatch):
    if not fused:
        monkeypatch.setattr("relpu_pyg.nn.conv.edge.can_fuse", lambda source: False)
    x, _, index, training = graph
    index[:, -1] = index[:, 1]  # A maximum that two edges hold still counts once.
    x = x.double().requires_grad_()
    conv, own = nn.DenseEdgeConv(6, growth).double().train(training), centers(x)
    e1 = conv.lin1(torch.cat([own, x[index] - own], 2)).relu()
    e2 = conv.lin2(torch.cat([own, e1], 2)).relu()
    e3 = conv.lin3(torch.cat([own, e2, e1], 2))
    found, expected = conv(x, index), torch.cat([e3, e2, e1, own], 2).amax(1)
    assert_close(found, expected)
    inputs, upstream = [x, *conv.parameters()], torch.randn_like(found)
    assert_close(*(torch.autograd.grad(out, inputs, upstream, retain_graph=True) for out in (found, expected)))

    def gradient_of_penalty(out):
        (slope,) = torch.autograd.grad(out, x, upstream, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [conv.lin1.weight, conv.lin2.weight, conv.lin3.weight])

    assert_close(gradient_of_penalty(found), gradient_of_penalty(expected))
    assert_close(conv.float()(x.float(), index), expected.float())


@pytest.mark.parametrize("row", [-1, N])
def test_dense_edge_conv_refuses_a_neighbour_that_is_not_there(graph, row):
    x, _, index, _ = graph
    index[5, 2] = row
    with pytest.raises(IndexError):
        nn.DenseEdgeConv(6, 4)(x, index)


@pytest.mark.parametrize("shape", [(N - 1, K), (N + 1, K), (N, 0)])
def test_dense_edge_conv_needs_neighbours_for_each_node(shape):
    with pytest.raises(ValueError, match=f"each of {N} nodes"):
        nn.DenseEdgeConv(6, 4)(torch.zeros(N, 6), torch.zeros(shape, dtype=torch.long))


def test_dense_gcn_conv(graph):
    x, _, index, training = graph
    conv, own = nn.DenseGCNConv(6).train(training), centers(x)
    e1 = conv.lin1(torch.cat([own, x[index] - own], 2)).relu()
    e2 = conv.lin2(conv.lin2(e1).relu()).relu()
    e3 = conv.lin3(torch.cat([e1, e2], 2)).relu()
    assert_close(conv(x, index), torch.cat([e1, e2, e3], 2).amax(1))


def test_vector_attention_its_gradients_and_its_running_statistics(graph):
    x, pos, index, training = graph
    x, pos, conv = x.double().requires_grad_(), pos.double().requires_grad_(), nn.VectorAttentionConv(6, 10).double()
    for tensor in (*conv.parameters(), conv.position[1].running_mean, conv.attention[1].running_var):
        tensor.data.add_(torch.rand_like(tensor))
    plain = copy.deepcopy(conv.train(training))
    code = on_edges(plain.position, centers(pos) - pos[index])
    weight = on_edges(plain.attention, centers(plain.query(x)) - plain.key(x)[index] + code).softmax(1)
    found, expected = conv(x, pos, index), (weight * (centers(plain.value(x)) + code)).sum(1)
    assert_close(found, expected)
    assert_close(conv.state_dict(), plain.state_dict())
    pairs, upstream = ((found, conv), (expected, plain)), torch.randn_like(x)
    assert_close(*(torch.autograd.grad(out, [x, pos, *layer.parameters()], upstream) for out, layer in pairs))


def test_point_conv(graph):
    x, pos, index, training = graph
    conv, offset = nn.PointConv(6, 5, 4, 7).train(training), pos[index] - centers(pos)
    feature = conv.mlp(conv.lin(torch.cat([offset, pos[index], x[index]], 2)).relu())
    outer = on_edges(conv.kernel, offset)[..., None] * feature[:, :, None]
    assert_close(conv(x, pos, index), conv.out(outer.sum(1).flatten(1)))


def test_max_aggregation_gradient_and_nan():
    x, weight = torch.randn(7 * 5, 19, requires_grad=True), torch.randn(7, 19)
    pool = nn.FixedDegreeAggregation("max").forward
    ours, torchs = pool(x, dim_size=7), x.view(7, 5, 19).amax(1)
    assert_close(torch.autograd.grad(ours, x, weight), torch.autograd.grad(torchs, x, weight))
    assert pool(x.index_fill(0, torch.tensor([2]), math.nan), dim_size=7).isnan().all(1).tolist() == [1] + [0] * 6


def test_neighbor_max_and_its_gradient(graph):
    x, _, index, _ = graph
    found, expected = nn.NeighborConv()(x.requires_grad_(), index[:50]), x[index[:50]].amax(1)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(out, x, expected.detach()) for out in (found, expected)))
    with pytest.raises(IndexError, match="rows from 0 to 599"):
        nn.NeighborConv()(x, index + 1)


def test_repulsion_of_a_lattice():
    line = torch.arange(2000.0, dtype=torch.float64)[:, None] * torch.tensor([0.02, 0, 0])
    expected = 0.07 - (0.02 * math.exp(-4 / 9) + 0.04 * math.exp(-16 / 9)) / 2
    assert nn.repulsion(line).item() == pytest.approx(expected, rel=1e-3)


def test_an_early_stage_is_compared_with_a_thinned_target():
    target, batch = torch.rand(64, 3), torch.zeros(64, dtype=torch.long)
    early, final = nn.staged_chamfer([(target[ops.fps(target, 32)], batch[:32]), (target + 1e-3, batch)], target, batch)
    assert early == 0
    assert final.item() == pytest.approx(3e-6, rel=1e-2)
