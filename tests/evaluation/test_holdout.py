import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from relpu_pyg.evaluation import holdout, midpoint_upsample, score_holdout, score_scene

UTM = np.array([494_000, 4_877_000, 130])


@pytest.fixture
def plane():
    return np.random.default_rng(0).random((4000, 3)) * [100, 100, 0] + UTM


def test_known_methods_get_known_scores(plane):
    scan = np.r_[np.full((5, 3), np.nan), plane, plane]
    rows = score_holdout(scan, {"oracle": lambda pos, count: plane, "lifted": lambda *_: plane + np.array([0, 0, 0.1])})
    assert rows["input"]["points"] == 1000
    assert rows["input"]["missed"] == pytest.approx(0.5 / np.sqrt(1000 / 100**2), rel=0.06)  # a Poisson process
    assert rows["oracle"]["missed"] == rows["oracle"]["off_surface"] == 0
    assert [rows["lifted"][key] for key in ("missed", "missed_p95", "off_surface")] == pytest.approx([0.1] * 3)


def test_a_large_scan_is_cropped_not_thinned(plane, monkeypatch):
    monkeypatch.setattr(holdout, "MAX_POINTS", 1000)
    rows = score_holdout(plane, lambda pos, count: np.resize(pos, (count, 3)))
    assert rows["model"]["points"] == 1000
    assert rows["input"]["missed"] == pytest.approx(0.5 / np.sqrt(1000 / 100**2), rel=0.12)


def test_refusals(plane):
    with pytest.raises(ValueError, match="returned 1000 points instead of 4000"):
        score_holdout(plane, lambda pos, count: pos)
    with pytest.raises(ValueError, match="too small"):
        score_holdout(plane[:50], midpoint_upsample)
    with pytest.raises(ValueError, match="ratio"):
        score_holdout(plane, midpoint_upsample, ratio=1)


def test_midpoints_of_a_segment():
    out = midpoint_upsample([[0, 0, 0], [4, 0, 0], [4, 0, 0]], 5)
    assert sorted(out[:, 0]) == [0, 1, 2, 3, 4] and not out[:, 1:].any()


@pytest.mark.parametrize("count", [10, 57, 400, 1700])
def test_any_count_of_distinct_midpoints(plane, count):
    out = midpoint_upsample(plane[:100], count)
    assert out.shape == (count, 3) and pdist(out).min() > 0 and (out[:, 2] == UTM[2]).all()
    if count <= 400:
        assert cdist(out, ((plane[:100, None] + plane[:100]) / 2).reshape(-1, 3)).min(1).max() == 0
    assert midpoint_upsample(np.float32(plane[:100] - UTM), count).dtype == np.float32


def test_invented_points_and_holes_of_known_methods():
    plane = np.random.default_rng(0).random((40_000, 3)) * [100, 100, 0] + UTM

    def half_lifted(pos, count):
        return plane[:count] + np.c_[np.zeros((count, 2)), 50 * (plane[:count, 0] > UTM[0] + 50)]

    rows = score_scene(plane, {"half": half_lifted})
    assert rows["input"]["invented"] < 1
    poisson = 100 * np.exp(-np.pi * 0.75**2)  # The scatter of the local spacing adds a little.
    assert poisson < rows["input"]["holes"] < 1.3 * poisson
    assert rows["half"]["invented"] == pytest.approx(50, abs=4) and rows["half"]["holes"] == pytest.approx(47, abs=4)
    assert np.isnan(score_scene(plane[:400], {"half": half_lifted})["half"]["holes"])
