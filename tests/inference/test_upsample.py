import multiprocessing

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from torch.utils.data import DataLoader
from torch_geometric.data import Batch, Data

from relpu_pyg import Upsampler, create_model, io, upsample
from relpu_pyg.models import save_model
from relpu_pyg.transforms import Upsample


@pytest.mark.parametrize("ratio", [1.01, 1.5, 2, 5.5, 16])
def test_any_ratio_gives_that_many_even_points_on_the_surface(sphere, ratio):
    dense = upsample(sphere(701), ratio)
    gap = KDTree(dense).query(dense, 2)[0][:, 1]
    assert dense.shape == (round(ratio * 701), 3)
    assert np.abs(np.linalg.norm(dense, axis=1) - 1).mean() < 0.002
    assert gap.std() / gap.mean() < 0.12


def test_seed_decides_the_points_and_leaves_the_global_generator_alone(sphere):
    pos, state = sphere(300), torch.get_rng_state()
    first = upsample(pos, num_points=1000)
    assert len(first) == 1000
    assert np.array_equal(first, upsample(pos, num_points=1000))
    assert not np.allclose(first, upsample(pos, num_points=1000, seed=1))
    assert torch.equal(state, torch.get_rng_state())
    assert np.array_equal(pos, sphere(300))


def test_every_kind_of_input_gives_the_same_points_as_its_own_kind(sphere):
    pos = sphere(200).astype(np.float32)
    expected = upsample(pos)
    assert expected.dtype == np.float32
    tensor = upsample(torch.from_numpy(pos).requires_grad_())
    assert not tensor.is_inference()
    for result in (tensor, upsample(Data(pos=torch.from_numpy(pos))).pos, upsample(io.Cloud(pos)).pos):
        assert np.array_equal(result, expected)
    assert np.array_equal(upsample(np.stack([pos, pos])), [expected, expected])
    assert np.array_equal(Upsample()(Data(pos=torch.from_numpy(pos))).pos, expected)
    assert np.allclose(upsample(pos.tolist()), expected, atol=1e-6)


def test_data_keeps_its_values_and_loses_its_edges(sphere):
    pos = torch.from_numpy(sphere(400)).float()
    data = Data(pos=pos, x=pos[:, :2].half(), y=7 * (pos[:, 2] > 0), edge_index=torch.zeros(2, 400).long(), name="a")
    assert set(upsample(data).x[:, 0].tolist()) <= set(data.x[:, 0].tolist())
    dense = upsample(data, interpolate=["x"])
    assert (dense.num_nodes, dense.name, dense.x.dtype, dense.edge_index) == (1600, "a", torch.half, None)
    assert (dense.x - dense.pos[:, :2]).abs().mean() < 0.03
    assert set(dense.y.tolist()) == {0, 7}
    assert (dense.y[dense.pos[:, 2] > 0.15] == 7).all()
    assert len(data.pos) == 400


def test_clouds_of_a_batch_do_not_see_each_other(sphere):
    items = [Data(pos=torch.from_numpy(sphere(n, n)), y=torch.tensor([n])) for n in (100, 250)]
    batch = Batch.from_data_list(items)
    dense = upsample(batch, 3)
    assert isinstance(dense, Batch) and dense.y.tolist() == [100, 250]
    assert all(torch.equal(dense[i].pos, upsample(items[i].pos, 3)) for i in range(2))
    plain = upsample(Data(pos=batch.pos, batch=batch.batch), 3)
    assert torch.equal(plain.pos, dense.pos) and torch.equal(plain.batch, dense.batch)


def test_values_set_on_a_batch_after_collation_are_carried(sphere):
    items = [Data(pos=torch.from_numpy(sphere(n, n)), y=torch.tensor([n])) for n in (100, 250)]
    batch = Batch.from_data_list(items)
    batch.x, batch.y, batch.part_index = batch.pos.clone(), 5 + batch.batch, 7 + batch.batch
    batch.weight, batch.edge_index = torch.tensor([0.5, 2]), torch.zeros(2, 350).long()
    dense = upsample(batch, 2)
    assert (dense.x - dense.pos).norm(dim=1).max() < 0.3 and torch.equal(dense[1].x, dense.x[200:])
    assert torch.equal(dense.y, 5 + dense.batch) and torch.equal(dense.part_index, 7 + dense.batch)
    assert dense.weight.tolist() == [0.5, 2] and dense.edge_index is None


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_the_transform_stays_off_the_gpu_in_a_loader_s_workers(sphere, monkeypatch):
    data = Data(pos=torch.from_numpy(sphere(100)))
    expected = Upsample(2)(data).pos  # With a GPU, this is what leaves CUDA unusable in a fork.
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    loader = DataLoader([data], None, num_workers=1, collate_fn=Upsample(2), multiprocessing_context="fork")
    assert torch.cdist(next(iter(loader)).pos, expected).amin(1).median() < 1e-4


def test_the_number_of_threads_changes_only_the_rounding(sphere):
    pos, threads, results = sphere(300, even=False), torch.get_num_threads(), []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            results.append(upsample(pos))
    finally:
        torch.set_num_threads(threads)
    error = np.abs(results[0] - results[1]).max(1)
    assert np.percentile(error, 95) < 1e-6 and error.max() < 0.1  # One new spacing, should two neighbours swap.


def test_normals_that_are_all_zero_are_replaced(sphere):
    dense = upsample(io.Cloud(sphere(300), {"normal": np.zeros((300, 3))}), normals=True, keep_input=True)
    assert np.vecdot(dense.fields["normal"], dense.pos) == pytest.approx(1, abs=0.02)


def test_kept_points_come_first_and_new_ones_make_room(sphere):
    pos = sphere(500)
    dense = upsample(np.concatenate([pos, pos[:10]]), keep_input=True)
    assert len(dense) == 2040
    assert np.array_equal(dense[:500], pos) and np.array_equal(dense[500:510], pos[:10])
    assert np.percentile(KDTree(pos).query(dense[510:])[0], 1) > 0.6 * np.sqrt(4 * np.pi / 2040)


@pytest.mark.parametrize("keep_input", [False, True])
def test_normals_face_outwards_even_in_the_hole_of_a_torus(keep_input):
    u, v = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 3000))
    pos = np.stack([(1 + 0.4 * np.cos(v)) * np.cos(u), (1 + 0.4 * np.cos(v)) * np.sin(u), 0.4 * np.sin(v)], 1)
    dense = Upsampler()(io.Cloud(pos), 2, normals=True, keep_input=keep_input, tile_points=1500)
    ring = dense.pos * (1, 1, 0) / np.linalg.norm(dense.pos[:, :2], axis=1, keepdims=True)
    assert np.allclose(np.linalg.norm(dense.fields["normal"], axis=1), 1, atol=1e-5)
    assert np.vecdot(dense.fields["normal"], (dense.pos - ring) / 0.4).min() > 0.9


def test_a_published_backbone_runs_in_tiles_and_a_changed_file_is_reloaded(sphere, tmp_path):
    pos, path = sphere(1500), tmp_path / "weights.safetensors"
    results = []
    for seed in range(2):
        torch.manual_seed(seed)
        save_model(create_model("mpu", "baseline"), path)
        results.append(upsample(pos[:300], 2.5, model=path))
    assert results[0].shape == (750, 3) and not np.allclose(*results)
    dense = Upsampler(path)(io.Cloud(pos), 1.5, tile_points=1024, normals=True)
    assert len(dense) == 2250
    assert np.abs(dense.pos.mean(0)).max() < 0.2


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.zeros((100, 2)), {}, r"shape \[N, 3\]"),
        (np.zeros((0, 3)), {}, "no points"),
        (np.full((100, 3), np.nan), {}, "no finite points"),
        (np.full((100, 3), "a"), {}, "real numbers"),
        (np.ones((5000, 3)), {}, "1 distinct"),
        (np.eye(3), {}, "3 distinct"),
        (np.arange(500)[:, None] * [0.1, 0.2, 0.3], {}, "straight line"),
        (np.eye(3) * 1e200, {}, "beyond 1e100"),
        (Data(), {}, "no tensor `pos`"),
        (None, {"ratio": 1}, "above 1"),
        (None, {"ratio": np.nan}, "above 1"),
        (None, {"ratio": 1e9}, "at most 1024"),
        (None, {"num_points": 100}, "already has 100"),
        (None, {"num_points": 10**9}, "the limit is 1024 times"),
        (None, {"num_points": 400.5}, "whole number"),
        (None, {"normals": True}, "no place for normals"),
        (None, {"device": "cuda:99"}, "cannot be used"),
        (None, {"device": "abacus"}, "cannot be used"),
        (None, {"model": "nothing"}, "relpu-surfnet"),
    ],
)
def test_bad_input_names_its_cause(sphere, points, options, message):
    with pytest.raises(ValueError, match=message):
        upsample(sphere(100) if points is None else points, **options)
