import h5py
import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from relpu_pyg.cli import main
from relpu_pyg.datasets import Prepared, SampledFolder, Sampling, prepare
from relpu_pyg.datasets.sampling import grow_patches


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    ball = trimesh.creation.icosphere(4, radius=40).apply_translation([5e5, 0, 0])
    ball.export(tmp_path / "in/deep/ball.v2.obj")
    trimesh.PointCloud(ball.vertices - [5e5, 0, 0]).export(tmp_path / "in/scan.ply")
    return tmp_path / "in"


@pytest.mark.parametrize("patches", [0, 3])
def test_command_samples_meshes_and_scans_and_lists_broken_files(folder, patches, capsys):
    (folder / "broken.off").write_text("OFF\n8 12 0\n0 0")
    np.savetxt(folder / "thin.xyz", np.eye(3))
    out = folder.parent / "pairs.h5"
    assert main(["prepare", str(folder), str(out), "--points=32", f"--patches={patches}", "--fraction=0.25"]) == 0
    errors = capsys.readouterr().err
    assert "broken.off" in errors
    assert "thin.xyz: a target needs 128 distinct points" in errors
    pairs = Prepared(out)
    assert [data.name for data in pairs] == ["deep/ball.v2"] * (patches or 1) + ["scan"] * (patches or 1)
    for data in pairs:
        assert (data.pos.shape, data.target.shape) == ((32, 3), (128, 3))
        np.testing.assert_allclose(data.target.norm(dim=1), 1, atol=0.01)
        spacing = KDTree(data.target).query(data.target, 2)[0][:, 1]
        assert spacing.std() < 0.25 * spacing.mean()  # Independent points give 0.52.
        # The centroid of a cap that holds a share f of the unit sphere is 1 - f from the centre.
        assert data.target.mean(0).norm().item() == pytest.approx(0.75 if patches else 0, abs=0.06)


def test_result_does_not_depend_on_the_workers(folder):
    for workers in (1, 3):
        prepare(folder, folder.parent / f"{workers}.h5", Sampling(16), workers)
    assert (Prepared(folder.parent / "1.h5").table.target == Prepared(folder.parent / "3.h5").table.target).all()


def test_patches_grow_along_the_surface_not_across_a_gap():
    rng = np.random.default_rng(0)
    sheets = np.column_stack([rng.random((8000, 2)), np.repeat([0, 0.1], 4000)]).astype("f4")
    for rows in grow_patches(sheets, 4, 1000, rng):
        assert len(set(rows)) == 1000
        assert np.ptp(sheets[rows, 2]) == 0
        assert np.ptp(sheets[rows, :2], axis=0).max() < 0.85


def test_cache_follows_settings_and_sources(folder):
    root = folder.parent / "root"

    def stamps(points):
        assert len(SampledFolder(folder, root, Sampling(points))[0].pos) == points
        return {path: path.stat().st_mtime_ns for path in root.glob("prepared/*")}

    assert stamps(16) == stamps(16)
    assert len(stamps(8)) == 2
    trimesh.creation.box().export(folder / "scan.ply")
    assert len(stamps(8)) == 3


def test_refusals_lose_nothing(folder):
    scan = folder / "scan.h5"
    with h5py.File(scan, "w") as file:
        file["pos"] = np.eye(3)
    before = scan.read_bytes()
    with pytest.raises(ValueError, match="not a file from `relpu prepare`"):
        prepare(folder, scan)
    assert scan.read_bytes() == before

    out = folder.parent / "pairs.h5"
    prepare(folder, out, Sampling(8))
    (folder / "deep/ball.v2.obj").unlink()
    with pytest.raises(ValueError, match="none of the 2 shapes"):
        prepare(folder, out)
    assert len(Prepared(out)) == 2
    with h5py.File(out, "r+") as file:
        file.attrs["relpu_pyg_format"] = 99
    with pytest.raises(ValueError, match="later relpu-pyg"):
        Prepared(out)
