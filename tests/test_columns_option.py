"""Every command that reads a cloud takes `--columns`."""

import json

import numpy as np
import pytest

from relpu_pyg import io
from relpu_pyg.cli import main
from relpu_pyg.datasets import CloudFolders, MeshFolder, Prepared, SampledFolder, Sampling

COLUMNS = "_,x,y,z"


@pytest.fixture(autouse=True)
def survey(tmp_path, monkeypatch, sphere):
    """A unit sphere after point numbers with gaps, and the same points as a plain file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    np.savetxt("in/a.csv", np.column_stack([2 * np.arange(2000), sphere(2000)]), delimiter=",")
    np.savetxt("plain.xyz", sphere(2000))


@pytest.mark.parametrize(
    "command",
    [
        "evaluate --pred in/a.csv",
        "evaluate --holdout in/a.csv",
        "view in/a.csv plain.xyz -o out.html",
        "mesh in/a.csv -o out.ply",
        "prepare in out.h5 --points 32",
        "saliency in/a.csv -o out --points 64",
        "upsample in out --ratio 1.1",
    ],
)
def test_a_command_asks_for_the_columns_and_takes_them(command, capsys):
    if command.startswith("mesh"):
        pytest.importorskip("open3d", exc_type=ImportError)
    assert main(command.split()) == 1
    assert "--columns" in capsys.readouterr().err
    assert main([*command.split(), "--columns", COLUMNS]) == 0
    if output := {"mesh": "out.ply", "saliency": "out/whole.ply", "upsample": "out/a.csv"}.get(command.split()[0]):
        assert np.linalg.norm(io.read(output).pos, axis=1) == pytest.approx(1, abs=0.01)
    if command.startswith("prepare"):
        assert Prepared("out.h5")[0].target.std(0).tolist() == pytest.approx([3**-0.5] * 3, abs=0.1)


def test_a_ground_truth_and_a_plain_prediction_share_the_option(capsys):
    assert main(["evaluate", "--pred", "plain.xyz", "--gt", "in/a.csv", "--columns", COLUMNS, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean"]["hausdorff"] == 0


def test_data_sets_take_the_columns():
    folders = CloudFolders("in", "in", columns=COLUMNS), MeshFolder("in", scans=True, columns=COLUMNS)
    for dataset in (*folders, SampledFolder("in", "cache", Sampling(64), columns=COLUMNS)):
        assert dataset[0].pos.std(0).tolist() == pytest.approx([3**-0.5] * 3, abs=0.1)
