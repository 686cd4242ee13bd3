import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import trimesh

from relpu_pyg.cli import main

NAMES = ("02691156.a1", "02691156.b2", "=SUM(1)")


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Shape i is a square, with a lattice on it as the truth and the same lattice 0.01 (i + 1) above as prediction."""
    monkeypatch.chdir(tmp_path)
    gt = np.indices((11, 11, 1)).reshape(3, -1).T / 10
    square = trimesh.Trimesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    for folder in "pred", "gt", "mesh":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "._junk.xyz").write_bytes(b"\0\5")
    for i, name in enumerate(NAMES):
        np.savetxt(f"pred/{name}.xyz", gt + np.array([0, 0, 0.01 * (i + 1)]))
        np.save(f"gt/{name}.npy", np.r_[gt, np.full((3, 3), np.nan)])
        square.export(f"mesh/{name}.off")
    return ["evaluate", "--pred", "pred", "--gt", "gt", "--mesh", "mesh"]


def test_json_is_unscaled_and_strict(folders, capsys):
    assert main([*folders, "--json"]) == 0
    report = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [report["shapes"][name]["p2f"] for name in NAMES] == pytest.approx([0.01, 0.02, 0.03])
    expected = {"cd": 0, "chamfer": 0.02, "p2f": 0.02, "p2f_std": np.std([0.01, 0.02, 0.03]), "fscore": 0}
    assert {key: report["mean"][key] for key in expected} == pytest.approx(expected)
    assert report["mean"]["uniformity_0.4"] is None and report["mean"]["nuc_0.4"] > 0.5
    assert "PU-GCN" in report["convention"]["cd"]


def test_csv_and_table(folders, capsys):
    assert main([*folders, "--no-disks", "--csv", "--threshold", "0.035"]) == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [row["name"] for row in rows] == [*NAMES[:2], "'=SUM(1)", "mean"]
    assert [float(row["fscore"]) for row in rows] == pytest.approx([1, 1, 0, 2 / 3])
    assert "nuc_0.4" not in rows[0]
    assert main([*folders, "--no-disks"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert dict(zip(lines[0].split(), lines[4].split()[1:], strict=True))["p2f"] == "20.000"
    assert any(line.startswith("cd x 1,000: PU-GCN") for line in lines)


@pytest.mark.parametrize("file", ["pred/02691156.b2.xyz", "gt/02691156.b2.npy", "mesh/02691156.b2.off"])
@pytest.mark.parametrize("fault", ["missing", "empty"])
def test_a_missing_or_empty_file_is_named(folders, tmp_path, capsys, file, fault):
    (tmp_path / file).unlink()
    if fault == "empty":
        (tmp_path / file).touch()
    assert main([*folders, "--no-disks"]) == 1
    out, err = capsys.readouterr()
    assert not out and "02691156.b2" in err and err.count("\n") == 1


def test_an_ambiguous_name_and_a_failed_prediction_are_errors(folders, tmp_path, capsys):
    np.save("pred/02691156.a1.npy", np.r_[np.eye(3), [[np.nan, 0, 0]]])
    assert main(folders) == 1 and "same name" in capsys.readouterr().err
    (tmp_path / "pred/02691156.a1.xyz").unlink()
    assert main(folders) == 1 and "a1.npy: the cloud has NaN" in capsys.readouterr().err


def test_one_file_with_a_warning_on_unequal_counts(folders, capsys):
    np.savetxt("few.xyz", np.eye(3))
    assert main(["evaluate", "--pred", "pred/02691156.a1.xyz", "--gt", "few.xyz", "--mesh", "mesh", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["mean"]["p2f"] == pytest.approx(0.01) and "(121 and 3)" in err


def test_options_of_the_other_mode_are_refused(folders, capsys):
    assert main([*folders, "--ratio", "2"]) == 1 and "--ratio goes with --holdout" in capsys.readouterr().err


def test_scoring_does_not_import_torch(folders):
    code = f"import sys; from relpu_pyg.cli import main; sys.exit(main({folders}) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_holdout_reports_the_model_beside_the_baseline(tmp_path, monkeypatch, capsys):
    def repeat(pos, num_points, model, device, seed):
        assert model == "repeat"
        return np.resize(pos, (num_points, 3))

    monkeypatch.setattr("relpu_pyg.inference.upsample", repeat)
    scan = np.random.default_rng(0).random((2000, 3)) * [50, 50, 0] + [494_000, 4_877_000, 130]
    np.save(tmp_path / "scan.npy", np.r_[scan, np.full((9, 3), np.nan)])
    command = ["evaluate", "--holdout", str(tmp_path / "scan.npy"), "--model", "repeat"]
    assert main([*command, "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["methods"]
    assert rows["model"]["missed"] == rows["input"]["missed"] > 1.5 * rows["midpoint"]["missed"]
    assert main(command) == 0 and "repeat saw 500 of 2,000" in capsys.readouterr().out
