import numpy as np
import pytest
import trimesh

from relpu_pyg import io


@pytest.mark.parametrize("suffix", sorted(io.MESHES))
def test_box(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    trimesh.creation.box([1, 2, 3]).export(path)
    vertices, faces = io.read_mesh(path)
    assert (vertices.dtype, faces.dtype, faces.shape) == (np.float64, np.int64, (12, 3))
    assert np.linalg.det(vertices[faces]).sum() / 6 == pytest.approx(6)
    if suffix in io.READABLE:
        assert np.abs(io.read(path).pos).tolist() == [[0.5, 1, 1.5]] * 8
    path.write_bytes(path.read_bytes()[: -30 if suffix != ".obj" else 40])
    with pytest.raises(ValueError, match=f"a{suffix}: "):
        io.read_mesh(path)


def test_obj_without_faces_is_a_cloud_but_no_mesh(tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 5 1 0 0\nv 1 0 0 0 1 0\nv 0 1 0 0 0 1\n")
    cloud = io.read(tmp_path / "a.obj")
    assert cloud.pos[0].tolist() == [0, 0, 5] and (cloud.fields["color"] == 255 * np.eye(3)).all()
    with pytest.raises(ValueError, match="no faces"):
        io.read_mesh(tmp_path / "a.obj")


def test_obj_with_materials_and_texture_seams(tmp_path):
    text = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 0 0 1\nvt 0 0\nvt 1 1\n"
    (tmp_path / "a.obj").write_text(text + "usemtl a\nf 1/1 2/1 3/1 4/1\nusemtl b\nf 1/2 2/2 5/2\n")
    assert len(io.read(tmp_path / "a.obj")) == 5
    assert trimesh.Trimesh(*io.read_mesh(tmp_path / "a.obj")).area == pytest.approx(1.5)
