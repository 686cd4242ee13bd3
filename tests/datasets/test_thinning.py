import numpy as np
import pytest
from scipy.spatial import KDTree

from relpu_pyg.datasets.sensor import Sensor
from relpu_pyg.datasets.thinning import thin_scan


@pytest.mark.parametrize("seed", range(4))
def test_an_uneven_scan_of_a_sphere_gives_a_uniform_target_of_unit_areas(seed):
    rng = np.random.default_rng(seed)
    scan = rng.normal(size=(20_000, 3))
    scan /= np.linalg.norm(scan, axis=1, keepdims=True)
    scan = scan[(scan[:, 2] > 0) | (rng.random(len(scan)) < 0.3)]
    data = thin_scan(np.repeat(scan, 2, 0) * 0.01, (26, 26), Sensor(points=1100, noisy=0), rng)  # All of it.
    target = data.target.double().numpy()
    center = np.linalg.lstsq(np.c_[2 * target, np.ones(len(target))], np.square(target).sum(1))[0][:3]
    radius = np.linalg.norm(target - center, axis=1).mean()
    outward = (target - center) / radius
    assert len(target) == 12 * len(data.pos)
    assert 4 * np.pi * radius**2 == pytest.approx(len(target), rel=0.05)
    assert (outward[:, 2] > 0).mean() == pytest.approx(0.5, abs=0.03)  # 0.77 in the scan
    assert np.abs((outward * data.target_normal.numpy()).sum(1)).min() > 0.98
    np.testing.assert_allclose(np.linalg.norm(data.pos.numpy() - center, axis=1), radius, rtol=1e-4)
    assert KDTree(target).query(data.pos)[0].min() > 0


def test_a_large_scan_is_cropped_and_its_strays_stay_out_of_the_target():
    rng = np.random.default_rng(0)
    scan = rng.random((40_000, 3)) * [1, 1, 0]
    scan[:40, 2] = 0.06
    for _ in range(5):
        data = thin_scan(scan, (20, 20), Sensor(points=300, noisy=0), rng)
        assert len(data.pos) == 300
        assert np.ptp(data.target[:, 2].numpy()) == 0
        assert np.ptp(data.target.numpy(), axis=0).max() < 2.1 * np.sqrt(4 * 3600 / np.pi)
