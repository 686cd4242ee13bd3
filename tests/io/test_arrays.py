import h5py
import numpy as np
import pytest

from relpu_pyg import io

POS = np.random.default_rng(0).random((20, 3)).astype(np.float32)


@pytest.mark.parametrize("array", [POS, POS.T, POS[None], POS.astype(">f4"), np.rec.fromarrays(POS.T, names="X,Y,Z")])
def test_npy_layouts(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    pos = io.read(tmp_path / "a.npy").pos
    assert pos.dtype == np.float32 and (pos == POS).all()


def test_batches_and_pickles_are_refused(tmp_path):
    np.save(tmp_path / "batch.npy", np.zeros((4, 20, 3)))
    np.save(tmp_path / "shapes.npy", np.random.default_rng(0).random((30, 40, 4)))
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", pos=np.array([{}]))
    for name, message in {
        "batch.npy": "is a batch",
        "shapes.npy": "is a batch",
        "a.npy": "Object arrays",
        "a.npz": "Object arrays",
    }.items():
        with pytest.raises(ValueError, match=message):
            io.read(tmp_path / name)


def test_named_arrays_keep_their_names(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["scan/points"], file["scan/y"], file["scan/x"], file["pose"] = POS, np.arange(20), POS[:, :2], np.eye(4)
    with pytest.warns(UserWarning, match="left out: pose"):
        cloud = io.read(tmp_path / "a.h5")
    io.write(tmp_path / "b.npz", cloud)
    with np.load(tmp_path / "b.npz") as out:
        assert sorted(out) == ["points", "x", "y"]
        assert (out["points"] == POS).all() and (out["y"] == np.arange(20)).all() and (out["x"] == POS[:, :2]).all()


@pytest.mark.parametrize("width", [4, 5])
def test_kitti_and_nuscenes_are_told_apart(tmp_path, width):
    table = np.column_stack([POS * 80 - 40, POS[:, 0], np.arange(20)]).astype(np.float32)[:, :width]
    table.tofile(tmp_path / "a.bin")  # 20 rows: the size fits both layouts
    cloud = io.read(tmp_path / "a.bin")
    assert (cloud.pos == table[:, :3]).all()
    io.write(tmp_path / "b.bin", cloud)
    assert (tmp_path / "b.bin").read_bytes() == table.tobytes()


def test_bin_refuses_to_round_georeferenced_points(tmp_path):
    with pytest.raises(ValueError, match=r"grid of 0\.5"):
        io.write(tmp_path / "a.bin", io.Cloud(POS.astype(float) + 5e6))


@pytest.mark.filterwarnings("error")
def test_a_frame_with_packed_colour(tmp_path):
    color = np.random.default_rng(0).integers(0, 256, (1200, 3))
    packed = (0xFF000000 + color @ [65536, 256, 1]).astype(np.uint32)
    y, x = np.mgrid[:30, :40].astype(np.float32) / 10
    frame = np.stack([x, y, np.sin(x), packed.view(np.float32).reshape(30, 40)], axis=-1)
    frame[:3, :, :3] = np.nan
    np.save(tmp_path / "a.npy", frame)
    cloud = io.read(tmp_path / "a.npy")
    np.testing.assert_array_equal(cloud.pos, frame.reshape(-1, 4)[:, :3])
    assert np.array_equal(cloud.fields["column4"].view(np.uint32), packed)
    assert np.array_equal(io.read(tmp_path / "a.npy", "x,y,z,rgba").fields["color"], color)


def test_a_depth_image_is_not_a_list_of_points(tmp_path):
    np.save(tmp_path / "a.npy", np.add.outer(np.sin(np.arange(48) / 9), np.arange(64) / 50))
    with pytest.raises(io.LayoutError, match="grid of heights"):
        io.read(tmp_path / "a.npy")


@pytest.mark.parametrize("width", [3, 5, 6, 7, 8, 10, 12])
@pytest.mark.parametrize("extent", [(0, 10), (-40, 40)])
def test_bin_rows_of_another_width_are_never_scrambled(tmp_path, width, extent):
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.uniform(*extent, (1000, 3)), rng.random((1000, width - 3))]).astype(np.float32)
    table.tofile(tmp_path / "a.bin")
    with pytest.raises(io.LayoutError, match="--columns"):
        io.read(tmp_path / "a.bin")
    cloud = io.read(tmp_path / "a.bin", ["x", "y", "z", *"_" * (width - 3)])
    assert np.array_equal(cloud.pos, table[:, :3]) and not cloud.fields


@pytest.mark.parametrize(
    ("name", "intensity", "expected"),
    [
        ("a.bin", [10, 13107], [10 / 65535, 0.2]),
        ("a.bin", [51, 255], [0.2, 1]),
        ("a.bin", [0.2, 1], [0.2, 1]),
        ("a.pcd.bin", [257, 65535], [1, 255]),
    ],
)
def test_bin_intensity_has_the_range_of_its_data_set(tmp_path, name, intensity, expected):
    chunks = [io.Cloud(POS[:1], {"intensity": [value]}) for value in intensity]
    io.write_chunks(tmp_path / name, chunks, count=2, bounds=[[0] * 3, [1] * 3], spacing=0.1)
    assert np.fromfile(tmp_path / name, "<f4").reshape(2, -1)[:, 3].tolist() == pytest.approx(expected)
