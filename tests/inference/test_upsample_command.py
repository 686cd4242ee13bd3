import errno
import shutil

import laspy
import numpy as np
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
    (tmp_path / "link.laz").symlink_to(survey)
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


def test_a_folder_carries_on_past_a_bad_file_and_resumes(sphere, tmp_path, capsys):
    source, target = tmp_path / "in", tmp_path / "in" / "out"
    (source / "sub").mkdir(parents=True)
    (source / "a.xyz").write_text("not a cloud")
    np.savetxt(source / "sub" / "B.XYZ", sphere(100))

    def summary(*args):
        status = run(source, target, *args)
        out, err = capsys.readouterr()
        return status, out.split(": ")[1].strip(), "a.xyz" in err

    assert summary() == (1, "1 written, 0 already done, 1 failed", True)
    np.savetxt(source / "a.xyz", sphere(50))
    assert summary() == (0, "1 written, 1 already done, 0 failed", False)
    np.savetxt(source / "a.xyz", sphere(60))
    assert summary()[1] == "1 written, 1 already done, 0 failed"
    assert summary("--ratio", 2)[1] == "2 written, 0 already done, 0 failed"
    assert [len(io.read(target / name)) for name in ("a.xyz", "sub/B.XYZ")] == [120, 200]


def test_inputs_of_one_stem_get_separate_outputs(sphere, tmp_path):
    (tmp_path / "in").mkdir()
    for name, count in (("a.xyz", 50), ("a.ply", 60)):
        io.write(tmp_path / "in" / name, io.Cloud(sphere(count)))
    assert run(tmp_path / "in", tmp_path / "out", "--format", "ply") == 0
    assert [len(io.read(tmp_path / "out" / name)) for name in ("a.xyz.ply", "a.ply")] == [200, 240]


def test_a_folder_job_does_not_replace_the_scans_in_a_subfolder(sphere, tmp_path):
    (tmp_path / "old").mkdir()
    for path in (tmp_path / "a.xyz", tmp_path / "old" / "a.xyz"):
        np.savetxt(path, sphere(50))
    assert run(tmp_path, tmp_path / "old") == 1
    assert len(io.read(tmp_path / "old" / "a.xyz")) == 50
