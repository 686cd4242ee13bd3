"""What real scans contain, with the shipped weights and default options."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from relpu_pyg import upsample


def gaps(pos, query):
    return KDTree(pos).query(query)[0]


def off_sphere(pos):
    return np.abs(np.linalg.norm(pos, axis=1) - 1)


def grid(x, y):
    return np.stack([*np.meshgrid(x, y), np.zeros((len(y), len(x)))], -1).reshape(-1, 3)


@pytest.mark.parametrize(("scale", "shift"), [(1, 5e6), (1000, 0), (0.001, 0), (1e-12, 0), (1e12, 0)])
def test_result_follows_a_shift_or_a_change_of_units(sphere, scale, shift):
    pos = sphere(800, even=False) * (1, 0.7, 0.5)
    moved = (upsample(pos * scale + shift) - shift) / scale
    expected = upsample(pos)
    error = np.abs(moved - expected).max(1)
    assert np.median(error) < 1e-6 and np.percentile(error, 95) < 1e-3
    # One new spacing. Rounding may give a point to the next cell, which moves a few points and shifts their rows.
    assert max(gaps(moved, expected).max(), gaps(expected, moved).max()) < 0.05


def test_float32_becomes_float64_where_new_points_would_snap_to_its_grid():
    dense = upsample((grid(np.arange(20.0), np.arange(20.0)) + np.array([5e5, 5e6, 0])).astype(np.float32))
    assert dense.dtype == np.float64
    assert len(np.unique(dense[:, 1])) > 1000


def test_rows_that_are_not_finite_are_dropped_and_counted(sphere):
    pos = sphere(300)
    with pytest.warns(UserWarning, match="dropped 2 points"):
        dense = upsample(np.insert(pos, [0, 50], [[np.nan, 0, 0], [0, np.inf, 0]], 0))
    assert np.array_equal(dense, upsample(pos))


def test_duplicates_count_towards_the_ratio_and_attract_nothing(sphere):
    pos = sphere(500)
    dense = upsample(np.concatenate([pos, pos, np.repeat(pos[:1], 500, 0)]), 2)
    assert len(np.unique(dense, axis=0)) == 3000
    assert off_sphere(dense).max() < 0.01
    assert np.abs(dense.mean(0)).max() < 0.01


@pytest.mark.parametrize("count", [32, 100])
def test_a_handful_of_points(sphere, count):
    assert off_sphere(upsample(sphere(count))).max() < 0.15


@pytest.mark.parametrize("ratio", [4, 16])
@pytest.mark.parametrize("regular", [True, False])
def test_a_plane_stays_flat_and_its_border_does_not_grow(regular, ratio):
    pos = grid(np.arange(25.0), np.arange(25.0))
    pos = pos if regular else np.random.default_rng(0).random(pos.shape) * (24, 24, 0)
    dense = upsample(pos, ratio)
    assert np.abs(dense[:, 2]).max() < 1e-9
    assert np.abs(dense[:, :2] - 12).max() < 12.75
    gap = KDTree(dense).query(dense, 2)[0][:, 1]
    assert gap.std() / gap.mean() < 0.12
    # The mean gap is 0.38 spacings in a lattice, and 0.5 among random points.
    missed = gaps(dense, grid(*[np.linspace(1, 23, 90)] * 2)) * ratio**0.5
    assert missed.mean() < 0.44
    # No gap in a square lattice is wider than 0.71 spacings.
    assert np.percentile(missed, 99) < 0.85 and missed.max() < 1.3


@pytest.mark.parametrize("distance", [3, 1e3, 1e9, 1e38])
def test_far_outliers_stay_single_points(sphere, distance):
    strays = np.array([[distance, 0, 0], [distance, 0.01, 0], [0, 0, -distance]])
    dense = upsample(np.concatenate([strays, sphere(1000)]))
    assert len(dense) == 4012
    assert np.array_equal(dense[off_sphere(dense) > 0.01], strays)


@pytest.mark.parametrize("gap", [0.5, 1e4])
def test_separate_objects_are_not_bridged(sphere, gap):
    shift = np.array([2 + gap, 0, 0])
    dense = upsample(np.concatenate([sphere(600), sphere(600, 1) + shift]))
    right = dense[:, 0] > shift[0] / 2
    assert off_sphere(dense - right[:, None] * shift).max() < 0.02
    assert right.mean() == pytest.approx(0.5, abs=0.02)


def test_gaps_between_lidar_rings_are_filled():
    radius, angle = np.meshgrid(10 * 1.03 ** np.arange(12), np.arange(200) * 0.003)
    pos = np.stack([radius * np.cos(angle), radius * np.sin(angle), 0 * radius], -1).reshape(-1, 3)
    pos += np.random.default_rng(0).normal(size=pos.shape) * 0.003
    between = pos.reshape(200, 12, 3)[20:-20, :-1].reshape(-1, 3) * 1.015
    dense = upsample(pos)
    assert gaps(dense, between).mean() < 0.35 * gaps(pos, between).mean()
    assert np.abs(dense[:, 2]).mean() < 0.005


def test_row_order_does_not_change_the_quality(sphere):
    pos = sphere(1500, even=False)
    orders = pos, pos[pos[:, 0].argsort()], pos[np.lexsort((pos[:, 1], (8 * pos[:, 2]).round()))]
    errors = [(off_sphere(dense).mean(), gaps(dense, sphere(9000)).mean()) for dense in map(upsample, orders)]
    assert np.allclose(errors[1:], errors[0], rtol=(0.15, 0.02), atol=0)


def test_a_volume_stays_a_volume(sphere):
    pos = sphere(2000, even=False) * np.random.default_rng(1).random((2000, 1)) ** (1 / 3)
    assert (np.linalg.norm(upsample(pos), axis=1) < 0.5 ** (1 / 3)).mean() == pytest.approx(0.5, abs=0.12)


def test_a_wire_does_not_become_a_ribbon():
    pos = np.arange(400)[:, None] * [1.0, 0, 0] + np.random.default_rng(0).normal(size=(400, 3)) * 0.1
    assert np.abs(upsample(pos)[:, 1:]).max() < 2
