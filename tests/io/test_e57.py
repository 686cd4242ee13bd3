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


def write_scans(path, *scans):
    """Each scan is its points' columns, and nested dictionaries of the numbers that it states, in their order."""
    e57 = pye57.libe57
    with pye57.E57(str(path), "w") as file:
        image = file.image_file

        def structure(entries):
            node = e57.StructureNode(image)
            for name, value in entries.items():
                node.set(name, structure(value) if isinstance(value, dict) else e57.FloatNode(image, float(value)))
            return node

        for columns, stated in scans:
            columns = {"cartesianX": [1, 2], "cartesianY": [0, 0], "cartesianZ": [0, 0], **columns}
            arrays = {name: np.array(values, float) for name, values in columns.items()}
            scan = structure(stated)
            points = e57.CompressedVectorNode(image, structure(dict.fromkeys(arrays, 0)), e57.VectorNode(image, True))
            scan.set("points", points)
            file.data3d.append(scan)
            buffers = e57.VectorSourceDestBuffer()
            for name, values in arrays.items():
                buffers.append(e57.SourceDestBuffer(image, name, values, 2, True, True))
            writer = points.writer(buffers)
            writer.write(2)
            writer.close()


def test_a_pose_is_read_by_the_names_of_its_parts(tmp_path):
    pose = {"rotation": {"x": 0, "y": 0, "z": 0.5**0.5, "w": 0.5**0.5}, "translation": {"z": 30, "y": 20, "x": 10}}
    write_scans(tmp_path / "a.e57", ({}, {"pose": pose}))
    np.testing.assert_allclose(io.read(tmp_path / "a.e57").pos, [[10, 21, 30], [10, 22, 30]])


def test_each_scan_has_its_own_range_of_colour(tmp_path):
    def scan(top):
        channels = ["colorRed", "colorGreen", "colorBlue"]
        limits = {f"{name}{end}": value for name in channels for end, value in (("Minimum", 0), ("Maximum", top))}
        return {name: [top, top / 5] for name in channels}, {"colorLimits": limits}

    write_scans(tmp_path / "a.e57", scan(4095), scan(255), scan(1))
    assert io.read(tmp_path / "a.e57").fields["color"].tolist() == [[65535] * 3, [13107] * 3] * 3


def test_an_invalid_intensity_is_nan(tmp_path):
    write_scans(tmp_path / "a.e57", ({"intensity": [0.5, 0.25], "isIntensityInvalid": [0, 1]}, {}))
    np.testing.assert_array_equal(io.read(tmp_path / "a.e57").fields["intensity"], [0.5, np.nan])
