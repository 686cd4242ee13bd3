"""What a user of PyG's own layers expects of ours."""

import copy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import EdgeConv

from relpu_pyg import nn, ops

#: Each layer, what it is called with before the graph, and its repr.
LAYERS = {
    "NeighborConv(mean)": (lambda: nn.NeighborConv("mean"), "x"),
    "LinearEdgeConv(6, 5)": (lambda: nn.LinearEdgeConv(6, 5), "x"),
    "DenseEdgeConv(6, 18)": (lambda: nn.DenseEdgeConv(6, 4), "x"),
    "DenseGCNConv(6, 18)": (lambda: nn.DenseGCNConv(6), "x"),
    "SetAbstractionConv(6, 5)": (lambda: nn.SetAbstractionConv(6, [8, 5]), "x pos pos"),
    "VectorAttentionConv(6, 6)": (lambda: nn.VectorAttentionConv(6, 10), "x pos"),
    "PointConv(6, 7)": (lambda: nn.PointConv(6, 5, 4, 7), "x pos"),
}
every_layer = pytest.mark.parametrize("name", LAYERS)


def build(name, nodes=40):
    torch.manual_seed(0)
    make, arguments = LAYERS[name]
    inputs = {"x": torch.randn(nodes, 6).double().requires_grad_(), "pos": torch.rand(nodes, 3).double()}
    return make().double(), [inputs[key] for key in arguments.split()], inputs["pos"]


@every_layer
@pytest.mark.parametrize("training", [True, False])
def test_a_shuffled_edge_index_gives_the_fast_paths_values_and_gradients(name, training):
    layer, inputs, pos = build(name)
    graph, other = nn.knn_graph(pos, 5), copy.deepcopy(layer.train(training))
    edge_index = ops.to_edge_index(graph.index)[:, torch.randperm(200)]
    fast, general = layer(*inputs, graph), other(*inputs, edge_index)
    assert_close(fast, general)
    pairs = (fast, layer), (general, other)
    assert_close(*(torch.autograd.grad(out.sin().sum(), [inputs[0], *owner.parameters()]) for out, owner in pairs))


@every_layer
def test_each_node_of_an_uneven_graph_gets_what_its_own_degree_gives(name):
    layer, inputs, pos = build(name)
    index, degree = nn.knn_graph(pos, 4).index, torch.arange(40) % 5  # Every fifth node has no edge.
    edge_index = ops.to_edge_index(index)[:, (torch.arange(4) < degree[:, None]).flatten()]
    found = layer.eval()(*inputs, edge_index)
    assert found.isfinite().all()
    for k in range(1, 5):
        assert_close(found[degree == k], layer(*inputs, index[:, :k])[degree == k])


def test_two_nodes_and_a_lone_node_are_as_in_pyg():
    conv = nn.LinearEdgeConv(6, 5)
    reference = EdgeConv(lambda edge: conv.lin(edge).relu())
    for nodes in (2, 3):
        x, edge_index = torch.randn(nodes, 6), torch.tensor([[1, 0], [0, 1]])
        assert_close(conv(x, edge_index), reference(x, edge_index))


@every_layer
def test_the_repr_shows_the_sizes(name):
    assert repr(build(name)[0]) == name


@pytest.mark.parametrize(
    "make",
    [make for make, _ in list(LAYERS.values())[1:]]
    + [lambda: nn.GridExpansion(6, 5, 4, 3), lambda: nn.SetAbstraction(6, 2, (0.3, 8, [4, 4]))],
)
def test_reset_parameters_resets_everything(make):
    layer = make()
    for tensor in layer.state_dict().values():
        tensor.fill_(7)
    layer.reset_parameters()
    assert not any((tensor == 7).any() for tensor in layer.state_dict().values())


def test_the_reshaping_aggregation_refuses_an_uneven_graph():
    pool, x = nn.FixedDegreeAggregation("sum"), torch.arange(4.0)[:, None]
    assert pool(x, torch.tensor([0, 0, 1, 1])).flatten().tolist() == [1, 5]
    with pytest.raises(ValueError, match="as many edges"):
        pool(x, torch.tensor([0, 1, 1, 1]))
