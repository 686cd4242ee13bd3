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


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_lists_in_and_before_the_vertices_are_left_out(tmp_path, encoding):
    head = f"ply\nformat {encoding} 1.0\nelement face 1\nproperty list uchar int vertex_indices\nelement vertex 2\n"
    head += (
        f"property list ushort float weights\n{XYZ}property list uchar int views\nproperty uchar label\nend_header\n"
    )
    rows = {"B3i": (3, 0, 1, 0), "H2f3fBB": (2, 9, 9, 1, 2, 3, 0, 7), "H3fB2iB": (0, 4, 5, 6, 2, 9, 9, 8)}
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for row in rows.values()).encode()
    else:
        body = b"".join(struct.pack(("<" if "little" in encoding else ">") + form, *row) for form, row in rows.items())
    (tmp_path / "a.ply").write_bytes(head.encode() + body)
    with pytest.warns(UserWarning, match="left out: weights, views"):
        cloud = io.read(tmp_path / "a.ply")
    assert cloud.pos.tolist() == [[1, 2, 3], [4, 5, 6]] and cloud.fields["label"].tolist() == [7, 8]
    (tmp_path / "a.ply").write_bytes(head.encode() + body[:-3])
    with pytest.raises(ValueError, match="cut short"):
        io.read(tmp_path / "a.ply")


def test_splats_become_coloured_centres(tmp_path):
    values = {"x": 1, "y": 2, "z": 3, "nx": 0, "ny": 0, "nz": 0, "f_dc_0": 5, "f_dc_1": -1.0635, "f_dc_2": -5}
    values |= {"f_rest_0": 1, "opacity": 2, "scale_0": -4, "rot_0": 1, "label": 9}
    head = "ply\nformat ascii 1.0\nelement vertex 1\n" + "".join(f"property float {name}\n" for name in values)
    (tmp_path / "a.ply").write_text(f"{head}end_header\n{' '.join(map(str, values.values()))}\n")
    with pytest.warns(UserWarning, match="opacity, scale, rotation"):
        cloud = io.read(tmp_path / "a.ply")
    assert {name: field.tolist() for name, field in cloud.fields.items()} == {"label": [9], "color": [[255, 51, 0]]}
