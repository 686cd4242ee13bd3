"""The benchmark classes, on small files in the published layouts."""

import shutil

import h5py
import numpy as np
import pytest
import trimesh

from relpu_pyg.datasets import ABC, PU1K, ScanObjectNN, pu1k

rng = np.random.default_rng(0)
NAME = "02691156.37f2f187a1582704a29fef5d2b2f3d7"


def save(path, points):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, points, "v %f %f %f" if path.suffix == ".obj" else "%f")


def official(home):
    (home / "train").mkdir(parents=True)
    with h5py.File(home / "train" / pu1k.PATCH_FILE, "w") as file:
        file["poisson_256"], file["poisson_1024"] = rng.random((3, 256, 3)), rng.random((3, 1024, 3))
    (home / "test/original_meshes").mkdir(parents=True)
    for name in (NAME, "camel"):
        save(home / f"test/input_256/input_256/{name}.xyz", rng.random((256, 3)))
        save(home / f"test/input_256/gt_1024/{name}.xyz", rng.random((1024, 3)))
        trimesh.creation.box().export(home / f"test/original_meshes/{name}.off")


def test_pu1k_official_files(tmp_path):
    official(tmp_path / "PU1K")
    patches, test = PU1K(tmp_path, "patches"), PU1K(tmp_path, "test", 256)
    assert (len(patches), patches[2].pos.shape, patches[2].target.shape) == (3, (256, 3), (1024, 3))
    assert not patches.table.whole
    assert [data.name for data in test] == [NAME, "camel"]
    assert test[0].mesh.endswith(f"{NAME}.off")
    np.testing.assert_allclose(
        test[1].target, np.loadtxt(tmp_path / "PU1K/test/input_256/gt_1024/camel.xyz"), atol=1e-6
    )
    (tmp_path / "PU1K/test/input_256/gt_1024/camel.xyz").unlink()
    with pytest.raises(ValueError, match="camel"):
        PU1K(tmp_path, "test", 256)


def test_pu1k_meshes_leave_out_the_test_shapes(tmp_path):
    official(tmp_path / "PU1K")
    (tmp_path / "PU1K/meshes").mkdir()
    for name in ("ball", "camel"):
        trimesh.creation.icosphere().export(tmp_path / f"PU1K/meshes/{name}.off")
    (data,) = PU1K(tmp_path, "train")
    assert (data.name, data.pos.shape, data.target.shape) == ("ball", (2048, 3), (8192, 3))


def test_pu1k_download(tmp_path, monkeypatch):
    monkeypatch.setattr(pu1k, "_ADDRESS", tmp_path.as_uri() + "/{}.zip")
    archive = tmp_path / pu1k._DRIVE_IDS["data"]
    archive.with_suffix(".zip").write_text("<html>Quota exceeded</html>")
    with pytest.raises(OSError, match="did not give a zip"):
        PU1K(tmp_path / "root", "patches", download=True)
    assert not list((tmp_path / "root").iterdir())
    official(tmp_path / "upload/PU1K")
    shutil.make_archive(str(archive), "zip", tmp_path / "upload")
    assert len(PU1K(tmp_path / "root", "patches", download=True)) == 3
    assert len(PU1K(tmp_path / "root", "test", 256)) == 2


@pytest.mark.parametrize(("dataset", "missing"), [(PU1K, "meshes"), (ABC, "512"), (ScanObjectNN, "objectdataset.h5")])
def test_a_missing_set_says_what_to_put_where(dataset, missing, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"{missing} is missing.*https://"):
        dataset(tmp_path)


def test_abc_pairs_only_matching_surfaces(tmp_path):
    home = tmp_path / "ABC/patches/10k/test"
    for name, count, shift in (("good", 512, 0), ("short", 500, 0), ("moved", 512, 2)):
        save(home / f"512/{name}.obj", rng.random((count, 3)) * [9, 9, 0])
        save(home / f"2048/{name}.obj", rng.random((2048, 3)) * [9, 9, 0] + shift)
    with pytest.warns(UserWarning, match="moved.obj: it is not the same surface"):
        pairs = ABC(tmp_path, "test", "patches")
    assert [(data.name, len(data.pos), len(data.target)) for data in pairs] == [
        (n, 512, 2048) for n in ("good", "short")
    ]
    assert pairs[0].pos.norm(dim=1).max().item() == pytest.approx(1)


def test_scanobjectnn(tmp_path):
    home, points, raw = tmp_path / "ScanObjectNN", rng.random((2, 2048, 3), "f4"), rng.random((5, 11), "f4")
    (home / "h5_files/main_split").mkdir(parents=True)
    with h5py.File(home / "h5_files/main_split/training_objectdataset_augmentedrot.h5", "w") as file:
        file["data"], file["label"], file["mask"] = points, [3, 14], np.tile([-1, 2], (2, 1024))
    data = ScanObjectNN(tmp_path, "train", "_augmentedrot")[1]
    assert (data.pos.numpy() == points[1]).all()
    assert (data.y.tolist(), data.foreground[:2].tolist()) == ([14], [False, True])

    for label, values in (("bag", raw.ravel()[:-1]), ("chair", raw)):
        (home / "object_dataset" / label).mkdir(parents=True)
        np.append(5, values).astype("f4").tofile(home / "object_dataset" / label / "005_00020.bin")
    objects = ScanObjectNN(tmp_path, "raw")
    assert objects.classes[objects[1].y] == "chair"
    assert (np.hstack([objects[1].pos, objects[1].normal, objects[1].color]) == raw[:, :9]).all()
    with pytest.raises(ValueError, match="11 values"):
        objects[0]
