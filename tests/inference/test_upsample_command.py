import errno
import mmap
import shutil

import laspy
import numpy as np
import pyproj
import pytest

from relpu_pyg import Upsampler, io, upsample
from relpu_pyg.cli import main
from relpu_pyg.inference import files, job


def run(*args):
    return main(["upsample", *map(str, args)])


@pytest.fixture
def survey(tmp_path):
    """A georeferenced LAZ file of a slope, on a coarse grid, with two classes."""
    rng = np.random.default_rng(0)
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = [0.1] * 3, [5e5, 5e6, 0]
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 33N"]'))
    header.add_extra_dim(laspy.ExtraBytesParams("tree_id", "u2"))
    las, (x, y) = laspy.LasData(header), rng.uniform(0, 15, (2, 1500))
    las.x, las.y, las.z = x + 5e5, y + 5e6, 0.5 * x
    las.classification, las.tree_id = np.where(x < 7, 2, 6), np.where(y < 7, 10, 500)
    las.red = las.intensity = (4000 * x).astype(np.uint16)
    las.write(tmp_path / "survey.laz")
    return tmp_path / "survey.laz"


@pytest.mark.parametrize("streamed", [False, True])
def test_las_keeps_its_frame_and_attributes(survey, tmp_path, monkeypatch, streamed):
    if streamed:
        monkeypatch.setattr(files, "MEMORY_POINTS", 400)
    assert run(survey, tmp_path / "dense.laz", "--keep-input") == 0
    before, after = laspy.read(survey), laspy.read(tmp_path / "dense.laz")
    assert (len(after), after.point_format.id, after.vlrs[0].string) == (6000, 7, 'PROJCS["UTM 33N"]')
    assert np.allclose(after.xyz[:1500], before.xyz, rtol=0, atol=1e-8)
    assert np.array_equal(after.synthetic, np.arange(6000) >= 1500)
    assert len(np.unique(after.xyz[1500:], axis=0)) == 4500
    assert set(after.classification) == {2, 6} and set(after.tree_id) == {10, 500}
    assert np.abs(after.intensity / 4000 - (after.x - 5e5)).mean() < 0.1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dense.laz", "survey.laz"]


def test_command_agrees_with_the_function(sphere, tmp_path):
    np.savetxt(tmp_path / "a.xyz", pos := sphere(200))
    assert run(tmp_path / "a.xyz", tmp_path / "b.xyz", "--points", 555, "--seed", 3) == 0
    assert np.allclose(np.loadtxt(tmp_path / "b.xyz"), upsample(pos, num_points=555, seed=3), atol=1e-9)


def test_example_is_ready_to_upsample(tmp_path):
    assert main(["example", str(tmp_path / "a.ply"), "--points", "300"]) == 0
    assert run(tmp_path / "a.ply", tmp_path / "b.ply", "--normals") == 0
    assert io.read(tmp_path / "b.ply").fields["normal"].shape == (1200, 3)


def test_input_is_never_overwritten(survey, tmp_path, capsys):
    content = survey.read_bytes()
    (tmp_path / "link.laz").hardlink_to(survey)
    for source, target in ((survey, survey), (survey, tmp_path / "link.laz"), (survey, tmp_path), (tmp_path, tmp_path)):
        assert run(source, target) == 1
        assert len(capsys.readouterr().err.splitlines()) == 1
    assert survey.read_bytes() == content


def test_a_request_too_large_for_the_disk_is_refused_before_any_work(survey, tmp_path, monkeypatch, capsys):
    usage = shutil.disk_usage(tmp_path)._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.delattr(files, "Job")
    assert run(survey, tmp_path / "dense.laz", "--ratio", 1000) == 1
    assert "MB of disk" in capsys.readouterr().err


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failure_while_writing_leaves_the_earlier_output(survey, tmp_path, monkeypatch, error):
    target, fill, calls = tmp_path / "dense.laz", job.fill_tile, iter(range(9))

    def fail_second(*args):
        if next(calls):
            raise error
        return fill(*args)

    target.write_text("earlier")
    monkeypatch.setattr(job, "fill_tile", fail_second)
    monkeypatch.setattr(files, "MEMORY_POINTS", 400)
    with pytest.raises(type(error)):
        Upsampler().file(survey, target, tile_points=1024)
    assert target.read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dense.laz", "survey.laz"]


def write_ground(path, extra=(), crs=None, heights_in=1.0):
    """Rolling ground, and after it the points `extra`, each (x, y, z, class, withheld)."""
    x, y = np.random.default_rng(0).uniform(0, 20, (2, 500))
    rows = np.array([*np.column_stack([x, y, 3 * np.sin(x / 3), np.full(500, 2), np.zeros(500)]), *extra])
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales = np.array([1e-4, 1e-4, 1e-4 / heights_in])
    if crs:
        header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.xyz = rows[:, :3] / [1, 1, heights_in]
    las.classification, las.withheld = rows[:, 3:].T.astype(np.uint8)
    las.write(path)
    return laspy.read(path)


@pytest.mark.parametrize("options", [[], ["--keep-input", "--normals"]])
def test_noise_and_withheld_points_pass_through_once_and_shape_nothing(tmp_path, monkeypatch, options):
    monkeypatch.setattr(files, "MEMORY_POINTS", 200)
    marks = [(7, 0), (18, 0), (2, 1)] * 20
    extra = [(5 + i / 20, 10 + i % 7 / 10, 3.5, *mark) for i, mark in enumerate(marks)]
    source = write_ground(tmp_path / "noisy.las", extra)
    write_ground(tmp_path / "clean.las")
    assert run(tmp_path / "noisy.las", tmp_path / "a.las", *options) == 0
    assert run(tmp_path / "clean.las", tmp_path / "b.las", "--points", 4 * 560 - 60, *options) == 0
    dense, clean = laspy.read(tmp_path / "a.las"), laspy.read(tmp_path / "b.las")
    marked = (np.array(dense.classification) != 2) | np.array(dense.withheld, bool)
    assert len(dense) == 4 * 560 and not np.array(dense.synthetic)[marked].any()
    np.testing.assert_allclose(dense.xyz[marked], source.xyz[500:], rtol=0, atol=1e-9)
    np.testing.assert_allclose(dense.xyz[~marked], clean.xyz, rtol=0, atol=1e-9)


def test_a_cloud_of_nothing_but_noise_is_refused(sphere):
    with pytest.raises(ValueError, match="every point is withheld or classed as noise"):
        upsample(io.Cloud(sphere(100), {"classification": np.full(100, 7)}))


def test_feet_in_plan_and_metres_in_height_give_the_same_surface_as_one_unit(tmp_path):
    metre = 3937 / 1200  # in US survey feet
    write_ground(tmp_path / "mixed.las", crs="EPSG:2227+5703", heights_in=metre)
    write_ground(tmp_path / "feet.las", crs="EPSG:2227+6360")
    for name in ("mixed", "feet"):
        assert run(tmp_path / f"{name}.las", tmp_path / f"dense_{name}.las") == 0
    mixed, feet = (laspy.read(tmp_path / f"dense_{name}.las").xyz for name in ("mixed", "feet"))
    assert np.percentile(np.abs(mixed * [1, 1, metre] - feet).max(1), 95) < 2e-3


def test_columns_and_interpolate(sphere, tmp_path, capsys):
    pos, ids = sphere(200), 2**60 + 3 * np.arange(200)
    rows = [f"{i},{x},{y},{z},{z},{z}\n" for i, (x, y, z) in zip(ids, pos, strict=True)]
    (tmp_path / "a.csv").write_text("".join(rows))
    assert run(tmp_path / "a.csv", tmp_path / "b.csv") == 1
    assert "--columns" in capsys.readouterr().err
    assert run(tmp_path / "a.csv", tmp_path / "b.csv", "--columns", "id,x,y,z,a,b", "--interpolate", "b") == 0
    dense = np.genfromtxt(tmp_path / "b.csv", None, delimiter=",", names=True)
    assert set(dense["id"]) == set(ids) and set(dense["a"]) == set(pos[:, 2])
    assert np.abs(dense["b"] - dense["z"]).mean() < 0.7 * np.abs(dense["a"] - dense["z"]).mean()


def test_tiles_on_disk_are_never_mapped(survey, tmp_path, monkeypatch):
    """Windows could not delete their file while an error's traceback still held a mapping of it."""
    monkeypatch.setattr(files, "MEMORY_POINTS", 400)
    monkeypatch.setattr(mmap, "mmap", None)
    assert Upsampler().file(survey, tmp_path / "dense.laz", ratio=2, tile_points=1024) == 3000
