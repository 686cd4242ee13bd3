import sys

import numpy as np
import pytest
import trimesh

from relpu_pyg import io
from relpu_pyg.cli import main
from relpu_pyg.evaluation import reconstruct
from relpu_pyg.evaluation.files import MESH_FORMATS
from relpu_pyg.geometry.topology import count_holes, is_watertight, unpinched

UTM = np.array([494_000, 4_877_000, 130])


@pytest.fixture
def open3d():
    pytest.importorskip("open3d", exc_type=ImportError)


@pytest.fixture
def ball():
    return trimesh.creation.icosphere(3)


def test_holes_that_touch_count_separately(ball):
    fan = np.flatnonzero((ball.faces == 100).any(1))
    opposite = next(f for f in fan if len(set(ball.faces[f]) & set(ball.faces[fan[0]])) == 1)
    assert count_holes(ball.faces) == (0, 0)
    assert count_holes(np.delete(ball.faces, fan, 0)) == (1, 6)
    assert count_holes(np.delete(ball.faces, [fan[0], opposite], 0)) == (2, 6)


@pytest.mark.parametrize("method", ["poisson", "ball"])
@pytest.mark.parametrize("scale", [1e-4, 1e3])
def test_a_torus_closes_and_faces_outwards_in_any_unit(open3d, scale, method):
    ring = trimesh.creation.torus(1, 0.4, major_sections=60, minor_sections=24)
    mesh = reconstruct(
        scale * (ring.vertices + 0.003 * np.random.default_rng(0).normal(size=ring.vertices.shape)), method=method
    )
    solid = trimesh.Trimesh(mesh.vertices / scale, mesh.faces)
    assert (mesh.holes, mesh.unused, solid.euler_number) == (0, 0, 0) and solid.is_winding_consistent
    assert solid.volume == pytest.approx(2 * np.pi**2 * 0.4**2, rel=0.03)


@pytest.mark.parametrize("method", ["poisson", "ball"])
def test_flat_ground_faces_up_and_reports_its_rim_and_its_gap(open3d, method):
    pos = np.indices((30, 30, 1)).reshape(3, -1).T + np.random.default_rng(0).random((900, 3)) * [0.4, 0.4, 0]
    mesh = reconstruct(pos[np.linalg.norm(pos - [15, 15, 0], axis=1) > 7], method=method)
    assert mesh.volume is None and np.linalg.norm(mesh.vertices - [15, 15, 0], axis=1).min() > 5.5
    assert mesh.vertices.min() > -1.5 and mesh.vertices.max() < 31
    assert mesh.holes == 2 and trimesh.Trimesh(mesh.vertices, mesh.faces).face_normals[:, 2].min() > 0.99


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".off"])
def test_the_command_keeps_survey_coordinates(open3d, ball, tmp_path, capsys, suffix):
    pos = np.r_[np.full((2, 3), np.nan), ball.vertices, ball.vertices[:9]] + UTM
    color = np.where(pos > UTM, 255, 0).astype(np.uint8)
    io.write(tmp_path / "in.ply", io.Cloud(pos, {"color": color}))
    out = tmp_path / f"out{suffix}"
    assert main(["mesh", str(tmp_path / "in.ply"), "-o", str(out), "--method", "ball"]) == 0
    assert "holes: 0," in capsys.readouterr().out
    vertices, faces = io.read_mesh(out)
    assert np.abs(vertices - UTM - ball.vertices).max() < 1e-7 and len(faces) == len(ball.faces)
    if suffix != ".off":
        assert np.array_equal(io.read(out).fields["color"], color[2:-9])


def test_stl_is_written_only_where_it_is_precise_enough(open3d, ball, tmp_path, capsys):
    command = ["mesh", str(tmp_path / "in.npy"), "-o", str(tmp_path / "out.stl"), "--method", "ball"]
    np.save(tmp_path / "in.npy", ball.vertices + UTM)
    assert main(command) == 1 and "single precision" in capsys.readouterr().err
    np.save(tmp_path / "in.npy", ball.vertices)
    assert main(command) == 0 and trimesh.load(tmp_path / "out.stl").volume == pytest.approx(ball.volume)


def test_refusals(ball, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "open3d", None)
    io.write("in.ply", io.Cloud(ball.vertices))
    for options, message in [
        (["-o", "./in.ply"], "is an input"),
        (["-o", "out.xyz"], "must end in"),
        (["-o", "out.ply", "--radii", "100"], "at most 20 times"),
        (["-o", "out.ply", "--radii", "1", "--method", "poisson"], "must be ball"),
        (["-o", "out.ply"], "`mesh` extra"),
    ]:
        assert main(["mesh", "in.ply", *options]) == 1 and message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.ply"]


def test_the_command_leaves_noise_out_and_keeps_the_file_s_units(open3d, ball, tmp_path):
    rows = np.column_stack([np.r_[ball.vertices, [[0, 0, 1.01]]] * [1, 1, 1000], [2] * len(ball.vertices) + [7]])
    np.savetxt(tmp_path / "in.txt", rows, header="x_m y_m z_mm classification")
    assert main(["mesh", str(tmp_path / "in.txt"), "-o", str(tmp_path / "out.ply"), "--radii", "0.2"]) == 0
    mesh = trimesh.load(tmp_path / "out.ply", process=False)
    assert np.array_equal(mesh.vertices, rows[:-1, :3]) and len(mesh.faces) == len(ball.faces)
    assert main(["mesh", str(tmp_path / "in.txt"), "-o", str(tmp_path / "out.ply")]) == 0
    assert np.linalg.norm(io.read(tmp_path / "out.ply").pos / [1, 1, 1000], axis=1) == pytest.approx(1, abs=0.02)


def test_an_edge_of_which_one_side_is_missing_gets_no_blister(open3d):
    cone = trimesh.creation.cone(3, 2, 64)
    pos, face = trimesh.sample.sample_surface_even(cone, 8000, seed=0)
    seen = (cone.face_normals[face, 2] < 0) | (pos[:, 2] > 0.15)
    mesh = reconstruct(pos[seen], normals=cone.face_normals[face[seen]])
    assert mesh.volume == pytest.approx(cone.volume, rel=0.01)


@pytest.mark.parametrize(
    "part",
    [trimesh.creation.box([3, 2, 1]), trimesh.creation.cone(3, 2, 64), trimesh.creation.annulus(1, 2, 1.5, 64)],
    ids=["right edges", "an acute edge", "a bore"],
)
def test_an_upsampled_part_is_watertight_with_its_volume(open3d, tmp_path, monkeypatch, capsys, part):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", trimesh.sample.sample_surface(part, 2500, seed=0)[0])
    assert main(["upsample", "in.npy", "dense.ply"]) == 0 and main(["mesh", "dense.ply", "-o", "part.stl"]) == 0
    solid = trimesh.load("part.stl")
    assert solid.is_volume and solid.body_count == 1
    assert solid.volume == pytest.approx(part.volume, rel=0.005)
    assert float(capsys.readouterr().out.split("watertight: yes, volume:")[1]) == pytest.approx(solid.volume, rel=1e-4)


def test_an_open_scan_ends_at_its_data_on_the_side_of_its_normals(open3d, sphere):
    dome = (pos := sphere(3000))[pos[:, 2] > 0]
    for side in (1, -1):
        mesh = reconstruct(dome, normals=side * dome)
        shell = trimesh.Trimesh(mesh.vertices, mesh.faces)
        assert mesh.holes == 1 and mesh.vertices[:, 2].min() > -0.08
        assert shell.area == pytest.approx(2 * np.pi, rel=0.05)
        assert side * np.vecdot(shell.face_normals, shell.triangles_center).mean() > 0.99


def test_normals_without_a_side_get_one(open3d, sphere):
    pos = sphere(1500)
    mesh = reconstruct(pos, normals=pos * np.random.default_rng(0).choice([-1, 1], (1500, 1)))
    assert mesh.volume == pytest.approx(4 / 3 * np.pi, rel=0.005)


@pytest.mark.parametrize("method", ["poisson", "ball"])
def test_a_dense_patch_costs_no_more_triangles_than_its_area(open3d, method):
    rng = np.random.default_rng(0)
    xy = np.r_[np.indices((90, 90)).reshape(2, -1).T + 0.4 * rng.random((8100, 2)), 40 + rng.random((6000, 2))]
    mesh = reconstruct(np.c_[xy, np.sin(xy[:, 0] / 9)], method=method)
    assert np.sum(np.abs(mesh.vertices[mesh.faces[:, 0], :2] - 40.5).max(1) < 1) < 100
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).area == pytest.approx(89.2**2, rel=0.04)


def test_two_solids_that_share_an_edge_are_parted():
    boxes = trimesh.util.concatenate([trimesh.creation.box().apply_translation([k, k, 0]) for k in (0, 1)])
    boxes.merge_vertices()
    vertices, faces = unpinched(np.array(boxes.vertices), np.array(boxes.faces))
    assert not is_watertight(boxes.faces) and is_watertight(faces)
    assert trimesh.Trimesh(vertices, faces).is_volume and len(vertices) == len(boxes.vertices) + 1


@pytest.mark.parametrize(
    ("command", "suffix"),
    [*(("mesh", suffix) for suffix in MESH_FORMATS), *(("view", suffix) for suffix in (".png", ".pdf", ".html"))],
)
def test_a_full_disk_is_an_error_and_leaves_the_earlier_file(open3d, ball, tmp_path, capsys, command, suffix):
    resource = pytest.importorskip("resource")
    source, out, limits = tmp_path / "in.npy", tmp_path / f"out{suffix}", resource.getrlimit(resource.RLIMIT_FSIZE)
    np.save(source, ball.vertices)
    assert main([command, str(source), "-o", str(out)]) == 0
    size = out.stat().st_size
    out.write_text("earlier")
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - 100, limits[1]))
    try:
        status = main([command, str(source), "-o", str(out)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and f"{out} was not written" in capsys.readouterr().err
    assert out.read_text() == "earlier" and sorted(tmp_path.iterdir()) == [source, out]
