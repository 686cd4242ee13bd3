"""COLMAP models, against COLMAP's own reader and writer."""

import numpy as np
import pytest

from relpu_pyg import io
from relpu_pyg.cli import main

pycolmap = pytest.importorskip("pycolmap")


@pytest.fixture(params=[".bin", ".txt"])
def model(request, tmp_path, monkeypatch):
    """Cameras around 300 points on a ball, with one stray, saved in `sparse/0`."""
    monkeypatch.chdir(tmp_path)
    model = pycolmap.synthesize_dataset(pycolmap.SyntheticDatasetOptions(num_points3D=300))
    for number, point in model.points3D.items():
        point.color = (number % 256, 7, 200)
    model.points3D[17].xyz = [30, 0, 0]
    (tmp_path / "sparse/0").mkdir(parents=True)
    (model.write_binary if request.param == ".bin" else model.write_text)("sparse/0")
    return pycolmap.Reconstruction("sparse/0")


def tracks(model):
    return {n: [(seen.image_id, seen.point2D_idx) for seen in p.track.elements] for n, p in model.points3D.items()}


def test_reading(model):
    cloud = io.read("sparse/0")
    points = [model.points3D[number] for number in cloud.fields["point3D_id"].tolist()]
    assert len(cloud) == 300 and np.array_equal(cloud.pos, [point.xyz for point in points])
    assert np.array_equal(cloud.fields["color"], [point.color for point in points])
    centers = np.array([model.images[point.track.elements[0].image_id].projection_center() for point in points])
    assert cloud.header.sensors[cloud.fields["scan_id"]] == pytest.approx(centers)


@pytest.mark.parametrize("paths", [["sparse/0", "dense/0"], ["sparse", "dense"]])
def test_upsampling_keeps_the_model_and_adds_points(model, paths):
    assert main(["upsample", *paths]) == 0
    dense = pycolmap.Reconstruction("dense/0")
    assert dense.num_points3D() == 1200 and {n: t for n, t in tracks(dense).items() if t} == tracks(model)
    assert all(np.array_equal(dense.points3D[number].xyz, point.xyz) for number, point in model.points3D.items())
    assert all(dense.images[n].points2D == image.points2D for n, image in model.images.items())
    new = np.array([point.xyz for point in dense.points3D.values() if not point.track.length()])
    assert np.linalg.norm(new, axis=1) == pytest.approx(1, abs=0.03)
    assert io.read("dense/0").fields["synthetic"].sum() == 900


def test_no_image_refers_to_a_point_that_was_removed(model):
    assert main(["clean", "sparse/0", "cleaned", "--remove-outliers"]) == 0
    cleaned = pycolmap.Reconstruction("cleaned")
    model.delete_point3D(17)
    assert tracks(cleaned) == tracks(model)
    assert all(cleaned.images[n].points2D == image.points2D for n, image in model.images.items())


def test_refusals_lose_nothing(model, tmp_path, capsys):
    (points,) = tmp_path.glob("sparse/0/points3D.*")
    other = "points3D.txt" if points.suffix == ".bin" else "points3D.bin"
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / other).write_text("earlier")
    io.write("plain.npy", io.Cloud(io.read(points).pos))
    before = sorted(tmp_path.rglob("*"))
    for words, message in [
        ("sparse/0 sparse/0", "overwrite the input"),
        (f"sparse/0 out/{other}", "so its points must be too"),
        ("sparse/0 taken", "of another model"),
        ("plain.npy points3D.bin", "only from a COLMAP model"),
    ]:
        assert main(["upsample", *words.split()]) == 1 and message in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before
    points.write_bytes(points.read_bytes()[:-20] + b" x")
    with pytest.raises(io.FileError, match=r"points3D.*damaged"):
        io.read("sparse/0")
