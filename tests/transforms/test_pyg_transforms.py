import networkx as nx
import pytest
import torch
from scipy.spatial import KDTree
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import Compose

from relpu_pyg import transforms as T


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_the_papers_sample_batches():
    dense = torch.nn.functional.normalize(torch.randn(8192, 3), dim=1)
    source = Data(target=dense)
    sample = Compose([T.RandomInput(4), T.RandomRotation(), T.Patches(), T.AverageSegments(8)])
    batch = Batch.from_data_list([sample(source), sample(source)])
    assert source.keys() == ["target"]
    assert batch.segment.bincount().tolist() == [512] * 8
    assert batch.batch[batch.patch_index].tolist() == [[0] * 8 + [1] * 8] * 256
    for patch, target in zip(batch.pos[batch.patch_index.T], batch.target.view(16, 1024, 3), strict=True):
        assert (KDTree(target).query(patch)[0] < 1e-6).mean() > 0.85


def test_rotation_is_proper_and_uniform():
    turns = torch.stack([T.RandomRotation()(Data(pos=torch.eye(3))).pos for _ in range(500)])
    torch.testing.assert_close(turns.det(), torch.ones(500))
    assert turns.mean(0).abs().max() < 0.1
    assert (turns.square().mean(0) - 1 / 3).abs().max() < 0.06


def test_noise_is_relative_to_the_radius():
    pos = 50 * torch.nn.functional.normalize(torch.randn(5000, 3), dim=1)
    assert (T.Noise(0.02)(Data(pos=pos)).pos - pos).std().item() == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("segments", [False, True])
def test_graphs_match_scipy_and_export(segments):
    data = Compose([T.AverageSegments(4), T.KNNGraph(6, segments)])(Data(pos=torch.rand(120, 3)))
    graph = T.to_networkx(data)
    for node in graph:
        rows = torch.arange(120)[data.segment == data.segment[node] if segments else ...]
        nearest = rows[KDTree(data.pos[rows]).query(data.pos[node], 7)[1][1:]]
        assert set(graph.predecessors(node)) == set(nearest.tolist())
    assert nx.number_weakly_connected_components(graph) == (4 if segments else 1)
    assert graph.nodes[5] == {"pos": data.pos[5].tolist(), "segment": data.segment[5]}


def test_a_small_cloud_gets_each_edge_once():
    data = T.KNNGraph(16)(Batch.from_data_list([Data(pos=torch.rand(n, 3)) for n in (3, 1)]))
    assert sorted(data.edge_index.T.tolist()) == [[i, j] for i in range(3) for j in range(3) if i != j]


def test_patches_cover_uneven_clouds():
    even = torch.nn.functional.normalize(torch.randn(2048, 3), dim=1)
    assert T.cover_patches(even).shape == (24, 256)
    for pos in torch.cat([even, 1e-3 * torch.randn(3000, 3)]), torch.cat([even, torch.zeros(600, 3)]), even[:9]:
        assert len(T.cover_patches(pos).unique()) == len(pos)
