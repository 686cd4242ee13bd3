import struct

import numpy as np
import pytest
import trimesh

from relpu_pyg import io

XYZ = "property float x\nproperty float y\nproperty float z\n"


def test_big_endian_after_another_element_with_mixed_faces(tmp_path):
    header = f"ply\nformat binary_big_endian 1.0\nelement camera 1\nproperty short f\nelement vertex 2\n{XYZ}"
    header += "element face 2\nproperty list uchar uchar vertex_indices\nend_header\n"
    (tmp_path / "a.ply").write_bytes(header.encode() + struct.pack(">h6f", 9, *range(6)) + b"\3\0\0\0\4\0\0\0\0\n")
    cloud = io.read(tmp_path / "a.ply")
    assert cloud.pos.dtype == np.float32 and cloud.pos.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_text_keeps_digits_beyond_its_declared_type(tmp_path):
    text = f"ply\nformat ascii 1.0\nelement vertex 2\n{XYZ}property uchar scalar_Classification\nend_header\n"
    (tmp_path / "a.ply").write_text(text + "636000.01 4849000.02 1 2 \n\n636001 4849001 2 6\n", newline="\r\n")
    cloud = io.read(tmp_path / "a.ply")
    assert cloud.pos[0].tolist() == [636000.01, 4849000.02, 1] and cloud.fields["classification"].tolist() == [2, 6]
    (tmp_path / "a.ply").write_text(text + "1 2 3 4\n1 2 ? 4\n")
    with pytest.raises(ValueError, match="line 10"):
        io.read(tmp_path / "a.ply")


def test_trimesh_reads_what_is_written(tmp_path):
    color = np.arange(9, dtype=np.uint8).reshape(3, 3)
    io.write(tmp_path / "a.ply", io.Cloud(np.eye(3) + 5e6, {"color": color}))
    other = trimesh.load(tmp_path / "a.ply")
    assert (other.vertices == np.eye(3) + 5e6).all() and (other.colors[:, :3] == color).all()
