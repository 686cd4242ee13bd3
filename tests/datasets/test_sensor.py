import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

from relpu_pyg.datasets import ProceduralShapes, SimulatedScans
from relpu_pyg.datasets.sensor import PATTERNS, Sensor, simulate_scan

BALL = trimesh.creation.icosphere(4)


def scan(**settings):
    sensor = Sensor(**{"noisy": 0, "outliers": 0, "partial": 0, "whole": (1500, 1501), **settings})
    scans = (simulate_scan(BALL.vertices, BALL.faces, sensor, np.random.default_rng(seed)) for seed in range(20))
    data = next(data for data in scans if data is not None)
    target, normal = data.target.double().numpy(), data.target_normal.double().numpy()
    radius = np.sqrt(1500 * 12 / (4 * np.pi))  # Each target sample stands for unit area.
    return data.pos.numpy() - (target - radius * normal).mean(0), radius


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_clean_scan_lies_on_the_surface(pattern):
    pos, radius = scan(patterns={pattern: 1})
    assert np.abs(np.linalg.norm(pos, axis=1) - radius).max() < 0.1


def test_noise_has_the_size_asked_for(monkeypatch):
    monkeypatch.setattr("relpu_pyg.datasets.sensor.RANGE_NOISE_SHARE", 0)
    pos, radius = scan(patterns={"even": 1}, noisy=1, noise=(0.3, 0.3))
    assert (np.linalg.norm(pos, axis=1) - radius).std() == pytest.approx(0.3 * 12**0.5, rel=0.1)


def test_patterns_differ_as_named():
    def spread(pattern):
        pos, _ = scan(patterns={pattern: 1})
        gap = KDTree(pos).query(pos, 2)[0][:, 1]
        return gap.std() / gap.mean()

    assert spread("even") < 0.12 < spread("half") < 0.45 < spread("random")
    assert len(np.unique(scan(patterns={"lines": 1})[0][:, 0].round(2))) < 30


@pytest.mark.parametrize("kind", ["cad", "organic", "scene"])
def test_a_scan_depends_only_on_its_seed_and_index(kind):
    def make(seed, index):
        return SimulatedScans([(ProceduralShapes(1, 0, kind), 1)], 5, Sensor(), seed)[index].pos

    assert torch.equal(make(0, 3), make(0, 3))
    assert not torch.equal(make(0, 3), make(1, 3))


def test_no_scan_line_is_a_lone_slice_through_leaves():
    rng = np.random.default_rng(0)
    leaves = (rng.normal(size=(20_000, 1, 3)) + rng.normal(size=(20_000, 3, 3)) * 0.05).reshape(-1, 3)
    sensor, faces = Sensor(patterns={"lines": 1}), np.arange(len(leaves)).reshape(-1, 3)
    assert any(simulate_scan(leaves.copy(), faces, sensor, rng) for _ in range(5))
    assert not any(simulate_scan(leaves.copy(), faces, sensor, rng, outdoor=True) for _ in range(5))


def test_a_cropped_line_scan_keeps_the_cap_that_its_last_ring_encloses():
    radius, gaps = (12_000 / BALL.area) ** 0.5, []
    sensor = Sensor(whole=(1000, 1000), patterns={"lines": 1}, noisy=0, partial=0, outliers=0, max_gap=6)
    for seed in range(12):
        data = simulate_scan(BALL.vertices, BALL.faces, sensor, np.random.default_rng(seed))
        middle = (data.target - radius * data.target_normal).mean(0)
        poles = middle + torch.tensor([[radius, 0, 0], [-radius, 0, 0]], dtype=middle.dtype)
        rings = data.pos[:, 0].round(decimals=2).unique()
        line_gap = rings.diff().max()
        for pole in poles[poles.norm(dim=1) < 1.2 * radius]:
            to_scan, to_target = ((points - pole).norm(dim=1).min() for points in (data.pos, data.target))
            if to_scan < 2 * line_gap:  # The middle of a wider cap is too far from any line to be implied.
                gaps.append(to_target)
    assert len(gaps) > 3
    assert max(gaps) < 2


def test_a_sensor_may_have_no_noise_at_all():
    scans = SimulatedScans([(ProceduralShapes(1), 1)], 1, Sensor(points=200, noisy=1, noise=(0.0, 0.0)))
    assert scans[0].noise == 0
