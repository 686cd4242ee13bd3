"""Each writer against a reader that shares no code with it."""

import csv

import h5py
import laspy
import numpy as np
import pytest
import trimesh

from relpu_pyg import io

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot hold")

RNG = np.random.default_rng(0)
POS, COLOR, IDS = RNG.random((50, 3)) * 10, RNG.integers(0, 256, (50, 3)).astype(np.uint8), 2**60 + np.arange(50)
NORMAL = POS / np.linalg.norm(POS, axis=1, keepdims=True)
INTENSITY = RNG.integers(0, 2000, 50).astype(np.uint16)
CLOUD = io.Cloud(POS, {"intensity": INTENSITY, "color": COLOR, "normal": NORMAL, "id": IDS, "温度": POS[:, 0]})


def written(tmp_path, suffix, cloud=CLOUD):
    io.write(tmp_path / f"a{suffix}", cloud)
    return tmp_path / f"a{suffix}"


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".pts", ".xyz"])
def test_open3d(tmp_path, suffix):
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    other = open3d.io.read_point_cloud(str(written(tmp_path, suffix)))
    np.testing.assert_allclose(other.points, POS, rtol=1e-7)
    if suffix != ".xyz":
        np.testing.assert_allclose(other.colors, COLOR / 255)
    if suffix in (".ply", ".pcd"):
        np.testing.assert_allclose(other.normals, NORMAL, rtol=1e-7)


def test_open3d_finds_the_other_fields_of_a_pcd(tmp_path):
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    other = open3d.t.io.read_point_cloud(str(written(tmp_path, ".pcd"))).point
    assert other["intensity"].numpy().dtype == np.float32  # the only type in which PCL finds it
    for name in ("intensity", "id", "温度"):
        assert np.array_equal(other[name].numpy().ravel(), CLOUD.fields[name])


def test_trimesh(tmp_path):
    other = trimesh.load(written(tmp_path, ".ply"))
    vertices = other.metadata["_ply_raw"]["vertex"]["data"]
    assert np.array_equal(other.vertices, POS) and np.array_equal(other.colors[:, :3], COLOR)
    assert np.array_equal(vertices["id_high32"].astype(np.int64) * 2**32 + vertices["id_low32"], IDS)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_laspy(tmp_path, suffix):
    other = laspy.read(written(tmp_path, suffix))
    np.testing.assert_allclose(other.xyz, POS, rtol=0, atol=1e-7)
    assert np.array_equal(other.red >> 8, COLOR[:, 0]) and np.array_equal(other["id"], IDS)


def test_csv(tmp_path):
    with written(tmp_path, ".csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(float(row["温度"]), int(row["id"])) for row in rows] == list(zip(POS[:, 0], IDS, strict=True))


def test_numpy_and_h5py(tmp_path):
    table = np.column_stack([POS, INTENSITY, COLOR, NORMAL])
    assert np.array_equal(np.load(written(tmp_path, ".npy")), table)
    assert np.array_equal(np.loadtxt(written(tmp_path, ".txt"), encoding="utf-8")[:, :10], table)
    with np.load(written(tmp_path, ".npz")) as archive, h5py.File(written(tmp_path, ".h5")) as file:
        assert all(np.array_equal(other["pos"], POS) and np.array_equal(other["id"], IDS) for other in (archive, file))


def test_pts_with_colour_has_seven_columns_and_an_intensity_that_pdal_can_hold(tmp_path):
    rows = np.loadtxt(written(tmp_path, ".pts", io.Cloud(POS, {"color": COLOR})), skiprows=1)
    assert np.array_equal(rows, np.column_stack([POS, np.zeros(50), COLOR]))
    with pytest.warns(UserWarning, match="intensity above 63,487"):
        path = written(tmp_path, ".pts", io.Cloud(POS[:2], {"intensity": np.uint16([9, 65535])}))
    assert np.loadtxt(path, skiprows=1)[:, 3].tolist() == [9, 63487]
