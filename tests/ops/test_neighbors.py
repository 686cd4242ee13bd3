import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from relpu_pyg import ops
from relpu_pyg.ops import _boxes
from relpu_pyg.ops._host import cloud_bounds
from relpu_pyg.ops.neighbors import _knn

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))]


def ragged(sizes, width, seed, dtype=torch.float32):
    x = torch.randn(sum(sizes), width, generator=torch.Generator().manual_seed(seed), dtype=dtype)
    return x, torch.repeat_interleave(torch.tensor(sizes))


def check(found, x, batch, query, query_batch, k):
    full = cdist(query, x, "sqeuclidean")
    full[(query_batch[:, None] != batch).numpy()] = np.inf
    expected = np.sort(np.pad(full, ((0, 0), (0, k)), constant_values=np.inf))[:, :k]
    expected = np.maximum.accumulate(np.where(np.isinf(expected), 0, expected), 1)
    np.testing.assert_allclose(found.sq_distance.cpu(), expected, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(full, found.index.cpu().numpy(), 1), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("width", [2, 3, 24])
@pytest.mark.parametrize("k", [1, 7, 130])
def test_knn_and_its_reference_match_scipy_on_ragged_batches(device, width, k):
    x, batch = ragged([900, 5, 64, 64, 1], width, k)
    query, query_batch = ragged([700, 0, 9, 9, 3], width, k + 1)
    check(ops.knn(x.to(device), k, batch.to(device)), x, batch, x, batch, k)
    found = ops.knn(x.to(device), k, batch.to(device), query.to(device), query_batch.to(device))
    check(found, x, batch, query, query_batch, k)
    ptr = cloud_bounds(x, batch)
    check(_knn(x, k, ptr, x, ptr, own=True), x, batch, x, batch, k)


@pytest.mark.parametrize("sizes", [[3000], [1500, 40, 1200]])
def test_a_few_large_patches_match_scipy(sizes):
    x, batch = ragged(sizes, 3, 0)
    query, query_batch = ragged([3] * len(sizes), 3, 1)
    found = ops.knn(x, 1024, batch, query, query_batch)
    check(found, x, batch, query, query_batch, 1024)
    assert found.sq_distance.dtype == x.dtype


@pytest.mark.parametrize("pairs", [20_000, _boxes.PAIRS])
@pytest.mark.parametrize("k", [1, 7, 130])
def test_an_accelerators_search_matches_scipy_among_duplicates_and_small_clouds(monkeypatch, pairs, k):
    monkeypatch.setattr(_boxes, "PAIRS", pairs)
    x, batch = ragged([1500, 5, 64, 64, 1], 3, k)
    x[200:500] = x[0]
    query, query_batch = ragged([700, 0, 9, 9, 3], 3, k + 1)
    check(ops.Neighbors(*_boxes.knn(x, k, batch, query, query_batch, False)), x, batch, query, query_batch, k)
    for given, clouds in ((batch, batch), (None, 0 * batch)):
        found = ops.Neighbors(*_boxes.knn(x, k, given, x, given, True))
        check(found, x, clouds, x, clouds, k)
        assert torch.equal(found.index[:, 0], torch.arange(len(x)))
        assert all(len(set(row)) == k for row in found.index[:1500].tolist())


@pytest.mark.parametrize("width", [3, 8])
def test_a_point_is_its_own_first_neighbour_among_duplicates(width):
    x = ragged([20], width, 0)[0].repeat(30, 1)
    index = ops.knn(x, 10).index
    assert torch.equal(index[:, 0], torch.arange(600))
    assert (index % 20 == index[:, :1] % 20).all()
    assert all(len(set(row)) == 10 for row in index.tolist())


def test_ties_go_to_the_lower_row():
    grid = torch.cartesian_prod(*[torch.arange(14.0)] * 3)
    grid = grid[torch.randperm(len(grid), generator=torch.Generator().manual_seed(0))]
    expected = np.argsort(cdist(grid, grid, "sqeuclidean"), kind="stable")[:, :12]
    np.testing.assert_array_equal(ops.knn(grid, 12).index, expected)


@pytest.mark.parametrize("seed", range(8))
def test_a_tree_finds_the_nearest_among_ties_and_duplicates(seed):
    rng = np.random.default_rng(seed)
    size, k = rng.integers(1, 400), int(rng.integers(1, 30))
    x, query = (rng.integers(0, rng.integers(1, 9, 3), (count, 3)).astype(float) for count in (size, 37))
    for points in (None, query):
        index, sq_distance = ops.knn(torch.from_numpy(x), k, query=None if points is None else torch.from_numpy(points))
        full = np.square((x if points is None else points)[:, None] - x).sum(2)
        assert np.array_equal(sq_distance, np.sort(full)[:, np.minimum(np.arange(k), size - 1)])
        assert np.array_equal(sq_distance, np.take_along_axis(full, index.numpy(), 1))
        assert all(len(set(row)) == min(k, size) for row in index.tolist())
        assert points is not None or np.array_equal(index[:, 0], np.arange(size))


def test_float64_keeps_centimetres_at_map_coordinates():
    x = ragged([500], 3, 0, torch.float64)[0] * 0.01
    assert torch.equal(ops.knn(x + 5e6, 5).index, ops.knn(x, 5).index)


def test_radius_finds_the_ball_and_marks_the_padding():
    x, batch = ragged([200, 6], 3, 0)
    index, sq_distance = ops.radius(x, 0.6, 64, batch)
    inside = (cdist(x, x) <= 0.6) & (batch[:, None] == batch).numpy()
    for row in range(len(x)):
        assert sorted(index[row][sq_distance[row].isfinite()].tolist()) == np.flatnonzero(inside[row]).tolist()
        assert (index[row][sq_distance[row].isinf()] == row).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.zeros(4, 3), 0), "at least 1"),
        ((torch.full((4, 3), torch.nan), 2), "NaN"),
        ((torch.zeros(3, 3), 2, torch.tensor([1, 0, 1])), "sorted"),
        ((torch.zeros(0, 3), 2, None, torch.zeros(1, 3)), "no points"),
        ((torch.zeros(2, 3), 2, torch.tensor([0, 1]), torch.zeros(1, 3)), "query_batch"),
        ((torch.zeros(2, 3), 2, None, torch.zeros(1, 4)), "columns"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ops.knn(*arguments)


def test_held_graphs_are_replayed():
    a, b = ragged([50], 3, 0)[0], ragged([50], 3, 1)[0]
    record = []
    with ops.hold_graphs(record):
        first = ops.knn(a, 4).index
    with ops.hold_graphs(record):
        assert torch.equal(ops.knn(b, 4).index, first)
    assert not torch.equal(ops.knn(b, 4).index, first)
