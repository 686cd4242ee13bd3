import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from relpu_pyg import Upsampler, io
from relpu_pyg.cli import main

RELEASED = Path(__file__).parents[1] / "released" / "folder"


def run(*args):
    return main(["upsample", *map(str, args)])


@pytest.fixture
def save(sphere):
    def save(path, count=50):
        path.parent.mkdir(parents=True, exist_ok=True)
        io.write(path, io.Cloud(sphere(count)))

    return save


def clouds_under(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*.*"))


def test_a_folder_carries_on_past_a_bad_file_and_resumes(sphere, tmp_path, capsys):
    source, target = tmp_path / "in", tmp_path / "in" / "out"
    (source / "sub").mkdir(parents=True)
    (source / "a.xyz").write_text("not a cloud")
    np.savetxt(source / "sub" / "B.XYZ", sphere(100))

    def summary(*args):
        status = run(source, target, *args)
        out, err = capsys.readouterr()
        return status, out.split(": ")[1].strip().removesuffix(" (by relpu-surfnet)"), "a.xyz" in err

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


def test_only_what_a_job_wrote_is_replaced_without_overwrite(save, tmp_path, capsys):
    for name in ("thin/t.ply", "thin/u.ply", "thin/v.ply"):
        save(tmp_path / name)
    save(tmp_path / "t.ply", 70)

    def sizes():
        return [len(io.read(tmp_path / f"{name}.ply")) for name in "tuv"]

    assert run(tmp_path / "thin", tmp_path) == 1
    assert "--overwrite" in capsys.readouterr().err and sizes() == [70, 200, 200]
    save(tmp_path / "u.ply", 80)  # An output that its owner has since edited.
    assert run(tmp_path / "thin", tmp_path, "--ratio", 2) == 1
    assert sizes() == [70, 80, 100]
    assert run(tmp_path / "thin", tmp_path, "--ratio", 2, "--overwrite") == 0
    assert sizes() == [100, 100, 100]


def test_earlier_outputs_are_not_inputs(save, tmp_path):
    save(tmp_path / "sub" / "a.ply")
    Upsampler().folder(tmp_path, tmp_path / "x4")
    report = Upsampler().folder(tmp_path, tmp_path / "x8", ratio=8)
    assert clouds_under(tmp_path) == ["sub/a.ply", "x4/sub/a.ply", "x8/sub/a.ply"]
    assert report.left_out == {tmp_path / "x4" / "sub" / "a.ply": "written by an earlier job"}
    assert len(Upsampler().folder(tmp_path / "x4", tmp_path / "x6", ratio=1.5).done) == 1  # when they are asked for


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_linked_folders_are_done_once_and_the_rest_is_listed(save, tmp_path, capsys):
    source = tmp_path / "in"
    for path in (source / "a.ply", source / ".b.ply", tmp_path / "elsewhere" / "c.ply"):
        save(path)
    (source / "scan.fls").touch()
    for name, target in {"link": "elsewhere", "loop": "in", "parent": ".", "twice": "elsewhere"}.items():
        (source / name).symlink_to(tmp_path / target)
    (source / "broken.ply").symlink_to(tmp_path / "gone.ply")
    assert run(source, tmp_path / "out") == 1
    out, err = capsys.readouterr()
    assert clouds_under(tmp_path / "out") == ["a.ply", "link/c.ply"]
    assert "2 written, 0 already done, 1 failed, 5 left out" in out
    assert all(str(source / name) in err for name in (".b.ply", "scan.fls", "loop", "parent", "twice", "broken.ply"))


def test_copc_becomes_plain_laz(save, tmp_path):
    save(tmp_path / "in" / "a.laz")
    (tmp_path / "in" / "a.laz").rename(tmp_path / "in" / "a.copc.laz")
    assert run(tmp_path / "in", tmp_path / "out") == 0
    assert clouds_under(tmp_path / "out") == ["a.laz"]


def test_other_columns_or_fields_to_interpolate_make_the_outputs_again(sphere, tmp_path):
    (tmp_path / "in").mkdir()
    np.savetxt(tmp_path / "in" / "a.xyz", sphere(50)[:, [0, 1, 2, 0]])
    changes = [{"columns": "x,y,z,a"}, {"columns": "a,y,z,x"}, {"columns": "a,y,z,x", "interpolate": ["a"]}]
    for options in changes:
        reports = [Upsampler().folder(tmp_path / "in", tmp_path / "out", **options) for _ in range(2)]
        assert [len(report.done) for report in reports] == [1, 0]


def test_the_record_of_version_0_1_0_is_honoured(tmp_path):
    source, target = (shutil.copytree(RELEASED / name, tmp_path / name) for name in ("in", "out"))
    entry = json.loads((target / ".relpu-done.jsonl").read_text())
    for folder, (_, modified) in zip((source, target), entry["stamps"], strict=True):
        os.utime(folder / entry["file"], ns=(modified, modified))  # Git keeps no times.
    upsampler = Upsampler(RELEASED.parent / "surfnet.safetensors")
    assert upsampler.folder(source, target, ratio=2.0).skipped == [source / "a.ply"]
    assert upsampler.folder(source, target, ratio=3.0).done == [source / "a.ply"]
    assert len(io.read(target / "a.ply")) == 120
