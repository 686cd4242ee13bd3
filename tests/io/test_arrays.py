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
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", pos=np.array([{}]))
    for name, message in [("batch.npy", "is a batch"), ("a.npy", "Object arrays"), ("a.npz", "Object arrays")]:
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
