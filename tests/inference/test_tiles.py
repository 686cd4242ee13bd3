import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from relpu_pyg import Upsampler, io
from relpu_pyg.inference import upsampler
from relpu_pyg.inference.tiles import Tiling, pick_seeds


def bumpy(sphere, count, seed=0):
    pos = sphere(count, seed, even=False)
    return pos * radius(pos)[:, None]


def radius(pos):
    x, y, z = (pos / np.linalg.norm(pos, axis=1, keepdims=True)).T
    return 1 + 0.06 * np.sin(14 * x) * np.sin(11 * y + 9 * z)


def test_halos_hold_the_neighbours_across_a_steep_change_of_density():
    rng = np.random.default_rng(0)
    pos = np.exp(rng.uniform(0, 6, (20_000, 1))) * rng.normal(size=(20_000, 3)) * (1, 1, 0)
    tiling = Tiling(pick_seeds(pos, np.arange(len(pos))), 2048)
    cells = tiling.assign(pos)
    tiles, near = tiling.tiles(cells), KDTree(pos).query(pos, 16)[1]
    assert len(tiling) > 8 and np.bincount(tiles).max() < 1.5 * 2048
    for tile, halo in enumerate(tiling.halos):
        seen = (tiles == tile) | np.isin(cells, halo)
        assert seen[near[tiles == tile]].all()
        assert seen.sum() < 3 * 2048


def test_tiled_and_whole_results_score_alike_also_along_the_seams(sphere):
    pos, truth, model = bumpy(sphere, 8000), bumpy(sphere, 100_000, 1), Upsampler()
    tiling = Tiling(pick_seeds(pos, np.arange(len(pos))), 1024)

    def on_seam(points):
        return np.ptp(tiling.tiles(tiling.assign(pos))[KDTree(pos).query(points, 6)[1]], axis=1) > 0

    def scores(dense):
        tree, seam = KDTree(dense), on_seam(dense)
        error = np.abs(np.linalg.norm(dense, axis=1) - radius(dense))
        missed, gap = tree.query(truth)[0], tree.query(dense, 2)[0][:, 1]
        return (
            error.mean(),
            missed.mean(),
            missed[on_seam(truth)].mean(),
            gap[seam].mean(),
            seam.sum(),
            error[seam].mean(),
        )

    tiled, whole = scores(model(pos, tile_points=1024)), scores(model(pos))
    assert tiled == pytest.approx(whole, rel=0.02)


def test_scratch_files_and_threads_do_not_change_the_result(sphere, monkeypatch):
    pos = bumpy(sphere, 2500)
    cloud, threads = io.Cloud(pos, {"color": (pos * 100 + 128).astype(np.uint8)}), torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = Upsampler()(cloud, 2, keep_input=True, tile_points=1024)
        torch.set_num_threads(2)
        monkeypatch.setattr(upsampler, "MEMORY_POINTS", 700)
        result = Upsampler()(cloud, 2, keep_input=True, tile_points=1024)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert np.array_equal(result.pos, expected.pos) and np.array_equal(result.pos[:2500], pos)
    assert np.array_equal(result.fields["color"], expected.fields["color"])
