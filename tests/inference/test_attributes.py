import numpy as np
import pytest

from relpu_pyg import io
from relpu_pyg.inference.attributes import choose_rules, transfer


def rules_for(fields, interpolate=(), header=None):
    return choose_rules(io.Cloud(np.zeros((len(next(iter(fields.values()))), 3)), fields, header), interpolate)


def at(name, values, distance=(1.0, 2.0), interpolate=(), header=None, **others):
    """The value at one new point. The default distances give weights of 0.8 and 0.2."""
    fields = {name: np.asarray(values), **others}
    result = transfer(
        fields, np.arange(len(distance))[None], np.array([distance]), rules_for(fields, interpolate, header)
    )[name]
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


@pytest.mark.parametrize("name", ["heading", "x", "curvature", "intensity_class", "red_edge_angle", "rgb"])
def test_other_floats_are_interpolated_only_on_request(name):
    assert at(name, [359.5, 0.5]) == 359.5
    assert at(name, [359.5, 0.5], interpolate=[name.upper()]) == pytest.approx(287.7)


def test_a_mark_in_one_column_leaves_the_others_interpolated():
    found = at("x", [[0.5, 1.0, 2.5], [1.5, 0.0, -9999]], interpolate=["x"])
    assert found.tolist() == pytest.approx([0.7, 0.8, 2.5])


def test_a_field_to_interpolate_must_exist():
    with pytest.raises(ValueError, match="no field 'hight' to interpolate; the fields are: height"):
        at("height", [1, 2], interpolate=["hight"])


@pytest.mark.parametrize("name", ["intensity", "height"])
@pytest.mark.parametrize(("mark", "declared"), [(-9999, False), (-3.4e38, False), (655.35, True)])
def test_no_data_marks_are_copied_and_never_mixed(name, mark, declared):
    options = {"interpolate": [name], "header": io.Header(no_data={name: np.array([mark])} if declared else {})}
    assert at(name, [0.5, mark, 1.5], (1.0, 1.0, 2.0), **options) == pytest.approx(0.7)
    assert at(name, [mark, 0.5], **options) == mark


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
        assert at(name, [0.001, bad, 0.006], (1.0, 1.0, 2.0), [name]) == pytest.approx(0.002)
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
    rules = rules_for(fields, ["x"])
    whole = transfer(fields, index, distance, rules)
    for rows in (slice(0, 0), slice(5, 6), slice(16_000, 17_001)):
        for name, values in transfer(fields, index[rows], distance[rows], rules).items():
            np.testing.assert_array_equal(values, whole[name][rows])
