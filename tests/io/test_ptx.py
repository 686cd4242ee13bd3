import numpy as np
import pytest

from relpu_pyg import io

AT_ORIGIN = "1\n2\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n1 2 3 0.25\n4 5 6 0.5\n"
#: A quarter turn to the left, at (100, 200, 5). Its first ray has no return.
TURNED = (
    "2\n1\n100 200 5\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n100 200 5 1\n0 0 0 0.5\n2 0 1 0.75 255 128 0\n"
)


@pytest.mark.parametrize("saved", [str.encode, lambda text: ("\ufeff" + text + "\n").replace("\n", "\r\n").encode()])
def test_each_scan_is_moved_by_its_pose(tmp_path, saved):
    (tmp_path / "a.ptx").write_bytes(saved(AT_ORIGIN + TURNED))
    cloud = io.read(tmp_path / "a.ptx")
    assert np.array_equal(cloud.pos, [[1, 2, 3], [4, 5, 6], [np.nan] * 3, [100, 202, 6]], equal_nan=True)
    assert cloud.header.sensors[cloud.fields["scan_id"]].tolist() == [[0, 0, 0]] * 2 + [[100, 200, 5]] * 2
    assert cloud.fields["intensity"].tolist() == [0.25, 0.5, 0.5, 0.75]
    assert cloud.fields["color"][3].tolist() == [255, 128, 0] and cloud.fields["color"].dtype == np.uint8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (AT_ORIGIN[:-10], "announces 2 points and holds 1"),
        (AT_ORIGIN[:22], "must start"),
        ("1 2 3\n", "damaged"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "a.ptx").write_text(text)
    with pytest.raises(io.FileError, match=message):
        io.read(tmp_path / "a.ptx")
