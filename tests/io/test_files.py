import subprocess
import sys
import warnings

import numpy as np
import pytest

from relpu_pyg import io

LOSSLESS = sorted(io.WRITABLE - {".bin", ".npy", ".pcd", ".pts"})


def scan(n=200, shift=0.0, scale=1.0):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(n, 3))
    fields = {
        "intensity": rng.integers(0, 60000, n).astype(np.uint16),
        "color": rng.integers(0, 256, (n, 3)).astype(np.uint8),
        "normal": normal / np.linalg.norm(normal, axis=1, keepdims=True),
        "classification": rng.integers(0, 200, n).astype(np.uint8),
        "gps_time": 4e8 + rng.random(n),
        "synthetic": rng.random(n) < 0.5,
        "tree": rng.integers(-5, 5, n),
    }
    return io.Cloud(rng.random((n, 3)) * scale + shift, fields)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("shift", "scale"), [(5e6, 100), (0, 1e-7)])
@pytest.mark.parametrize("suffix", LOSSLESS)
def test_round_trip_keeps_points_and_fields(tmp_path, suffix, shift, scale):
    cloud, path = scan(shift=shift, scale=scale), tmp_path / f"a{suffix.upper()}"
    io.write(path, cloud)
    back = io.read(path)
    np.testing.assert_allclose(back.pos, cloud.pos, rtol=0, atol=1e-8 * scale * io.marks_synthetic(path))
    assert back.fields["synthetic"].dtype == bool
    for name, values in cloud.fields.items():
        wide = name == "color" and io.marks_synthetic(path)
        np.testing.assert_array_equal(back.fields[name], values.astype(int) * 257 if wide else values, name)


@pytest.mark.filterwarnings("ignore:.*cannot hold")
@pytest.mark.parametrize("suffix", sorted(io.WRITABLE))
def test_chunks_size_and_truncation(tmp_path, suffix):
    cloud, path = scan(3000), tmp_path / f"a{suffix}"
    parts = [cloud[:0], cloud[:1000], cloud[1000:1001], cloud[1001:]]
    io.write_chunks(path, iter(parts), count=3000, bounds=[[0, 0, 0], [0.99, 1, 1]], spacing=1e-3)
    np.testing.assert_allclose(io.Cloud.concatenate(io.read_chunks(path, 700)).pos, cloud.pos, rtol=0, atol=1e-6)
    size = path.stat().st_size
    assert 0.9 * size < io.estimate_size(path, cloud, 3000) < 3 * size
    data = path.read_bytes()
    cut = data.index(b"\n", size // 2) + 9 if suffix in (".xyz", ".txt", ".csv", ".asc") else size // 2 + 1
    for damaged in (data[:cut], b"", bytes(range(256)) * 5):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"a{suffix}: ") as error:
            io.read(path)
        assert "\n" not in str(error.value)


@pytest.mark.parametrize("suffix", sorted(io.WRITABLE))
def test_failed_write_keeps_the_earlier_file(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    path.write_text("earlier")
    with pytest.raises(ValueError, match="300 points were announced"):
        io.write_chunks(path, [scan()], count=300, bounds=[[0] * 3, [1] * 3], spacing=0.01)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


@pytest.mark.parametrize("suffix", [".pts", ".npy", ".bin"])
def test_one_warning_names_lost_fields(tmp_path, suffix):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        io.write(tmp_path / f"a{suffix}", scan())
    assert len(caught) == 1 and "classification, gps_time, synthetic, tree" in str(caught[0].message)
    if suffix == ".bin":
        back, expected = np.fromfile(tmp_path / "a.bin", "<f4")[3::4], np.float32(scan().fields["intensity"] / 65535)
    else:
        back, expected = io.read(tmp_path / f"a{suffix}").fields["intensity"], scan().fields["intensity"]
    np.testing.assert_array_equal(back, expected)


@pytest.mark.parametrize("color", [np.uint8([255, 51, 0]), np.uint16([65535, 13107, 0]), np.float32([1, 0.2, 0])])
def test_color_depth(tmp_path, color):
    for suffix, expected in {".ply": [255, 51, 0], ".pcd": [255, 51, 0], ".las": [65535, 13107, 0]}.items():
        io.write(tmp_path / f"a{suffix}", io.Cloud(np.zeros((1, 3)), {"color": color[None]}))
        assert io.read(tmp_path / f"a{suffix}").fields["color"].tolist() == [expected]


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npy", ".npz", ".h5", ".xyz"])
def test_float32_and_nan_rows_survive(tmp_path, suffix):
    pos = scan().pos.astype(np.float32)
    pos[0] = np.nan
    io.write(tmp_path / f"a{suffix}", io.Cloud(pos))
    back = io.read(tmp_path / f"a{suffix}").pos
    assert back.dtype == (np.float64 if suffix == ".xyz" else np.float32)
    np.testing.assert_array_equal(back.astype(np.float32), pos)


def test_check_writable(tmp_path):
    with pytest.raises(ValueError, match=r"cannot write \.e57"):
        io.check_writable(tmp_path / "a.e57")
    with pytest.raises(ValueError, match="COPC is read but not written"):
        io.check_writable(tmp_path / "a.COPC.laz")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        io.check_writable(tmp_path / "missing" / "a.ply")


def test_import_loads_no_heavy_library():
    code = "import sys, relpu_pyg.io; print({'torch', 'laspy', 'trimesh', 'h5py', 'pyproj'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("suffix", sorted(io.WRITABLE))
def test_a_full_disk_is_an_os_error_and_leaves_nothing(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    cloud, limits = io.Cloud(np.random.default_rng(0).random((5000, 3))), resource.getrlimit(resource.RLIMIT_FSIZE)
    io.write(tmp_path / f"a{suffix}", cloud[:50])
    earlier = (tmp_path / f"a{suffix}").read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (6000, limits[1]))
    try:
        with pytest.raises(OSError):
            io.write(tmp_path / f"a{suffix}", cloud)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]
