import numpy as np
import pytest

from relpu_pyg import io

UNIT = np.random.default_rng(0).random((500, 3))


@pytest.mark.parametrize("corner", [(-123, 44), (44, -123), (0.1, 51.5), (237, -33)])
@pytest.mark.parametrize(("degrees", "relief"), [(0.01, 50), (0.0005, 8), (0.02, 3)])
def test_terrain_in_degrees_is_refused(corner, degrees, relief):
    pos = np.column_stack([UNIT[:, :2] * degrees + corner, 100 + relief * np.sin(2 * UNIT[:, 0]) * UNIT[:, 1]])
    pos[0] = np.nan
    with pytest.raises(ValueError, match="longitude and latitude in degrees"):
        io.check_units(io.Cloud(pos))


@pytest.mark.parametrize("shift", [0, 10, (-123, 44, 100), 5e6])
@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1, 1000])
def test_ordinary_shapes_pass(shift, scale):
    cube, plane, pole = UNIT, UNIT * [1, 1, 0], UNIT * [0.1, 0.1, 30]
    for pos in (cube, plane, pole, UNIT * [0, 0, 1], UNIT[:, :1] * [1e-4, 1e-4, 1], UNIT[:1], UNIT[:0]):
        assert io.check_units(io.Cloud(pos * scale + shift)) is None


def test_column_names_decide(tmp_path):
    (tmp_path / "a.csv").write_text("lat,lon,alt\n44.1,-123.1,5\n44.2,-123.2,5\n")
    with pytest.raises(ValueError, match="are longitude"):
        io.check_units(io.read(tmp_path / "a.csv"))
