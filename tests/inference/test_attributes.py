import numpy as np
import pytest

from relpu_pyg.inference.attributes import transfer


def at(name, values, distance=(1.0, 2.0), **others):
    """The value at one new point. The default distances give weights of 0.8 and 0.2."""
    fields = {name: np.asarray(values), **others}
    result = transfer(fields, np.arange(len(distance))[None], np.array([distance]))[name]
    assert result.dtype == fields[name].dtype
    return result[0]


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "u8", "f2", "f4", "f8"])
def test_continuous_fields_are_interpolated(dtype):
    assert at("intensity", np.array([200, 100], dtype)) == pytest.approx(180)
    for name in ("color", "rgb"):
        assert at(name, np.array([[255, 0, 10], [0, 255, 10]], dtype)).tolist() == pytest.approx([204, 51, 10])


@pytest.mark.parametrize("name", ["classification", "y", "ring", "return_number", "scalar_Label", "mystery"])
@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
def test_labels_are_copied(name, dtype):
    assert at(name, np.array([2, 52], dtype)) == 2


def test_features_are_interpolated_but_not_with_no_data_marks():
    assert at("x", [[0.5, 1.0, 2.5], [1.5, 0.0, -9999]]).tolist() == pytest.approx([0.7, 1, 2.5])


@pytest.mark.parametrize("name", ["normal", "norm"])
def test_normals_do_not_cancel_across_a_sheet(name):
    normal = at(name, [[0, 0.6, 0.8], [0, 0, -1], [0, -0.6, 0.8], [0.6, 0, -0.8]], (1.0,) * 4)
    assert normal.tolist() == pytest.approx([0, 0, 1])
    assert at(name, np.zeros((2, 3))).tolist() == [0, 0, 0]


def test_time_stays_within_a_sweep_and_a_flight_line():
    times = 4e8 + np.array([0, 0.001, 0.1, 300])
    assert at("gps_time", times, (1.0, 2.0, 2.0, 2.0)) - 4e8 == pytest.approx(0.0002, abs=2e-7)
    assert at("gps_time", times[:2], point_source_id=np.array([1, 2])) == 4e8
    assert at("timestamp", [2**60 + 1, 2**60 + 10**8]) == 2**60 + 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_does_not_spread(bad):
    for name in ("intensity", "time", "curvature"):
        assert at(name, [0.001, bad, 0.006], (1.0, 1.0, 2.0)) == pytest.approx(0.002)
    assert at("normal", [[0, 0, 1], [bad] * 3]).tolist() == [0, 0, 1]


def test_any_unit_and_coincident_points():
    assert at("intensity", [1.0, 2.0], (1e-30, 2e-30)) == pytest.approx(1.2)
    assert at("intensity", [1.0, 2.0], (0.0, 1.0)) == 1
    assert at("intensity", [1.0, 2.0], (0.0, 0.0)) == 1.5
    assert at("synthetic", [False, False])


def test_rows_are_independent():
    rng = np.random.default_rng(0)
    fields = {name: rng.random((99, 3), np.float32) - 0.5 for name in ("color", "normal", "x")}
    fields["time"] = rng.random(99) / 20
    fields["color"][0] = np.nan
    index, distance = rng.integers(0, 99, (20_000, 9)), np.sort(rng.random((20_000, 9)))
    whole = transfer(fields, index, distance)
    for rows in (slice(0, 0), slice(5, 6), slice(16_000, 17_001)):
        for name, values in transfer(fields, index[rows], distance[rows]).items():
            np.testing.assert_array_equal(values, whole[name][rows])
