import numpy as np
import pytest

from relpu_pyg import io

pye57 = pytest.importorskip("pye57")


def test_poses_are_applied_to_each_scan(tmp_path):
    data = {"cartesianX": np.array([1.0, 2]), "cartesianY": np.zeros(2), "cartesianZ": np.array([0.0, 1])}
    data |= {f"color{name}": np.uint8([10, 200]) for name in ("Red", "Green", "Blue")}
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(data | {"cartesianInvalidState": np.int8([0, 2])})
        file.write_scan_raw(data, rotation=np.sqrt([0.5, 0, 0, 0.5]), translation=np.array([5e6, 0, 0]))
    cloud = io.read(tmp_path / "a.e57")
    np.testing.assert_allclose(cloud.pos, [[1, 0, 0], [np.nan] * 3, [5e6, 1, 0], [5e6, 2, 1]], rtol=0, atol=1e-8)
    assert cloud.fields["color"][:, 0].tolist() == [10, 200] * 2 and cloud.fields["scan_id"].tolist() == [0, 0, 1, 1]
    (tmp_path / "b.e57").write_bytes((tmp_path / "a.e57").read_bytes()[:1500])
    with pytest.raises(ValueError, match=r"b\.e57: damaged"):
        io.read(tmp_path / "b.e57")
    assert (tmp_path / "b.e57").exists()
