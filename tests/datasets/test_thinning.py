import numpy as np
import pytest
from scipy.spatial import KDTree

from relpu_pyg.datasets import thinning
from relpu_pyg.datasets.sensor import Sensor
from relpu_pyg.datasets.thinning import thin_scan


@pytest.mark.parametrize("seed", range(4))
def test_an_uneven_scan_of_a_sphere_gives_a_target_whose_areas_are_the_spheres(seed):
    rng = np.random.default_rng(seed)
    scan = rng.normal(size=(20_000, 3))
    scan /= np.linalg.norm(scan, axis=1, keepdims=True)
    scan = scan[(scan[:, 2] > 0) | (rng.random(len(scan)) < 0.3)]
    data = thin_scan(np.repeat(scan, 2, 0) * 0.01, (26, 26), Sensor(points=1100, noisy=0), rng, np.eye(3))  # All of it.
    target = data.target.double().numpy()
    center = np.linalg.lstsq(np.c_[2 * target, np.ones(len(target))], np.square(target).sum(1))[0][:3]
    radius = np.linalg.norm(target - center, axis=1).mean()
    outward = (target - center) / radius
    assert len(target) == 12 * len(data.pos)
    assert 4 * np.pi * radius**2 == pytest.approx(float(data.target_area.sum()), rel=0.05)
    assert float(data.target_area.mean()) == pytest.approx(1)
    assert np.average(outward[:, 2] > 0, weights=data.target_area) == pytest.approx(0.5, abs=0.03)  # 0.77 in the scan
    assert np.abs((outward * data.target_normal.numpy()).sum(1)).min() > 0.98
    np.testing.assert_allclose(np.linalg.norm(data.pos.numpy() - center, axis=1), radius, rtol=1e-4)
    assert KDTree(target).query(data.pos)[0].min() > 0


@pytest.mark.parametrize("way", thinning.WAYS)
def test_a_large_scan_is_cropped_and_no_point_is_in_both_input_and_target(way, monkeypatch):
    monkeypatch.setattr(thinning, "WAYS", {way: 1})
    rng = np.random.default_rng(0)
    data = thin_scan(rng.random((40_000, 3)) * [1, 1, 0], (20, 20), Sensor(points=300, noisy=0), rng, np.eye(3))
    assert len(data.pos.unique(dim=0)) == 300
    assert KDTree(data.target).query(data.pos)[0].min() > 0
    assert np.ptp(data.target.numpy(), axis=0).max() < 2.1 * np.sqrt(4 * 3600 / np.pi)


def test_only_a_surface_has_normals():
    rng = np.random.default_rng(0)
    scan = np.r_[rng.random((4000, 3)) * [1, 1, 0], rng.random((4000, 3)) * 0.3 + [0, 0, 1]]
    data = thin_scan(scan, (16, 16), Sensor(points=500, noisy=0), rng, np.eye(3))
    on_plane = data.target[:, 2] == data.target[:, 2].min()
    assert data.target_normal[on_plane, 2].abs().min() > 0.999
    assert data.target_normal[~on_plane].any(1).float().mean() < 0.02
