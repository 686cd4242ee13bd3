"""Added normals face the sensor, however its place is known."""

import numpy as np
import pytest

from relpu_pyg import io, upsample
from relpu_pyg.cli import main

FAST = "relpu-surfnet-fast"


def added_normals(path, *options):
    out = path.with_name("out.ply")
    assert (
        main(["upsample", str(path), str(out), "--normals", "--keep-input", "--ratio=2", "--model", FAST, *options])
        == 0
    )
    dense = io.read(out)
    return dense.pos, dense.fields["normal"]


def write_pcd(path, pos, height=1, viewpoint="0 0 0 1 0 0 0"):
    header = f"FIELDS x y z\nWIDTH {len(pos) // height}\nHEIGHT {height}\nVIEWPOINT {viewpoint}\nDATA ascii"
    np.savetxt(path, pos, header=header, comments="")


@pytest.mark.parametrize("stated_by", ["option", "viewpoint", "nothing"])
def test_a_room_faces_a_sensor_inside_it(sphere, tmp_path, stated_by):
    center = np.array([4, -5, 6])
    write_pcd(
        tmp_path / "room.pcd", sphere(400) + center, viewpoint="4 -5 6 1 0 0 0" if stated_by == "viewpoint" else ""
    )
    pos, normal = added_normals(tmp_path / "room.pcd", *(["--sensor", "4", "-5", "6"] if stated_by == "option" else []))
    assert np.vecdot(normal, pos - center) == pytest.approx(1 if stated_by == "nothing" else -1, abs=0.02)


def test_a_sweep_faces_the_origin(sweep):
    dense = upsample(io.Cloud(sweep(np.linspace(-15, 15, 16), columns=200)[0]), 2, model=FAST, normals=True)
    assert np.vecdot(dense.fields["normal"], dense.pos).max() <= 0


@pytest.mark.parametrize("suffix", [".pcd", ".npy"])
@pytest.mark.parametrize("perspective", [True, False], ids=["depth frame", "height grid"])
def test_a_depth_frame_faces_its_camera_and_a_height_grid_faces_up(tmp_path, suffix, perspective):
    v, u = np.meshgrid(np.linspace(-0.4, 0.4, 20), np.linspace(-0.5, 0.5, 30), indexing="ij")
    z = 2 + 0.1 * np.sin(5 * u) + 0.1 * v
    frame = np.stack([u * z, v * z, z] if perspective else [u, v, z], 2)
    frame[3:5, 7:9] = np.nan
    path = tmp_path / f"frame{suffix}"
    write_pcd(path, frame.reshape(-1, 3), height=20) if suffix == ".pcd" else np.save(path, frame)
    _, normal = added_normals(path)
    assert (np.sign(normal[:, 2]) == (-1 if perspective else 1)).all()


def test_each_scan_of_an_e57_faces_its_own_scanner(sphere, tmp_path):
    pye57 = pytest.importorskip("pye57")
    centers = np.array([[0.0, 0, 0], [10, 0, 0], [0, 10, 2]])  # Nothing says where the first was seen from.
    with pye57.E57(str(tmp_path / "rooms.e57"), "w") as file:
        for center in centers:
            data = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), sphere(200).T.copy(), strict=True))
            file.write_scan_raw(data, rotation=np.array([1.0, 0, 0, 0]), translation=center)
    pos, normal = added_normals(tmp_path / "rooms.e57")
    room = np.linalg.norm(pos[:, None] - centers, axis=2).argmin(1)
    assert np.vecdot(normal, pos - centers[room]) == pytest.approx(np.where(room == 0, 1, -1), abs=0.03)


@pytest.mark.parametrize("sensor", [(0, 0), (0, 0, np.nan), "123", 5])
def test_a_place_that_is_none_is_refused(sphere, sensor):
    with pytest.raises(ValueError, match="three finite numbers"):
        upsample(sphere(100), sensor=sensor)
