import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

from relpu_pyg import Upsampler, clean, io
from relpu_pyg.cli import main


def radial_error(pos):
    return np.abs(np.linalg.norm(pos, axis=1) - 1)


def noisy(pos, sigma):
    return pos + np.random.default_rng(0).normal(0, sigma, pos.shape)


@pytest.mark.parametrize("tile_points", [32_768, 1024])
def test_each_row_keeps_its_place_and_its_fields(sphere, tile_points):
    pos = noisy(sphere(3000), 0.01)[np.random.default_rng(0).permutation(3000)]
    pos[5], pos[6], pos[7] = np.nan, pos[8], [9, 9, 9]
    fields = {"label": np.arange(3000), "withheld": np.arange(3000) == 9}
    out = Upsampler().clean(io.Cloud(pos, fields), normals=True, tile_points=tile_points)
    assert np.array_equal(out.fields["label"], fields["label"])
    assert np.array_equal(out.pos[[5, 6, 7, 9]], [pos[5], out.pos[8], pos[7], pos[9]], equal_nan=True)
    assert radial_error(out.pos[10:]).mean() < 0.35 * radial_error(pos[10:]).mean()
    assert np.linalg.norm(out.pos - pos, axis=1)[10:].max() < 0.06
    assert np.vecdot(out.fields["normal"], out.pos)[10:].min() > 0.95


@pytest.mark.filterwarnings("ignore:LAS cannot hold")
@pytest.mark.parametrize(("suffix", "count"), [(".las", 300), (".ply", 301)])
def test_the_report_counts_the_points_that_the_file_holds(sphere, tmp_path, suffix, count):
    io.write(tmp_path / "in.ply", io.Cloud(np.r_[sphere(300), [[np.nan] * 3]]))
    report = Upsampler().clean_file(tmp_path / "in.ply", tmp_path / f"out{suffix}")
    assert report.points == len(io.read(tmp_path / f"out{suffix}")) == count


def test_noise_wider_than_the_spacing_goes_too():
    rng = np.random.default_rng(0)
    road = np.c_[rng.uniform(0, 6, (6000, 2)), rng.normal(0, 0.1, 6000)]
    assert clean(road)[:, 2].std() < 0.025


def test_a_clean_shape_stays_and_loses_no_point(sphere):
    pos = sphere(2500, even=False).astype(np.float32)
    out = clean(pos, remove_outliers=True)
    assert out.dtype == np.float32 and np.abs(out - pos).max() < 0.002


def test_the_command_removes_strays_and_says_how_many(tmp_path, capsys):
    rng = np.random.default_rng(0)
    xy = np.r_[rng.uniform(0, 30, (1500, 2)), rng.uniform([30, 0], [60, 30], (150, 2))]
    near, dust = rng.uniform([0, 0, 4], [30, 30, 8], (20, 3)), rng.uniform([0, 0, 40], [60, 60, 120], (60, 3))
    pos = np.r_[np.c_[xy, rng.normal(0, 0.03, len(xy))], near, dust]
    io.write(tmp_path / "in.laz", io.Cloud(pos, {"intensity": np.arange(len(pos), dtype=np.uint16)}))
    assert main(["clean", str(tmp_path / "in.laz"), str(tmp_path / "out.laz"), "--remove-outliers"]) == 0
    out = io.read(tmp_path / "out.laz")
    assert np.array_equal(out.fields["intensity"], np.arange(len(xy))) and not out.fields["synthetic"].any()
    assert "removed 80 outliers" in capsys.readouterr().out


def test_a_batch_keeps_its_edges(sphere):
    graphs = [Data(pos=torch.tensor(noisy(sphere(n), 0.02)), edge_index=torch.tensor([[0], [1]])) for n in (200, 300)]
    first, second = clean(Batch.from_data_list(graphs), normals=True).to_data_list()
    assert second.edge_index.tolist() == [[0], [1]] and len(first.normal) == 200
    assert torch.equal(second.pos, clean(graphs[1].pos))


@pytest.mark.parametrize(
    ("words", "message"),
    [("in.npy in.npy", "overwrite the input"), ("in.npy a.npy --model plain-mpu", "cleaning needs")],
)
def test_refusals(sphere, tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", sphere(100))
    assert main(["clean", *words.split()]) == 1 and message in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 1
