"""A stated density, a largest gap, and chosen classes."""

import numpy as np
import pytest
import trimesh
from scipy.spatial import ConvexHull, KDTree

from relpu_pyg import Upsampler, io, upsample
from relpu_pyg.cli import main
from relpu_pyg.geometry.fans import find_fans, sample_fans


def height(xy):
    return np.sin(xy[:, 0] / 9) * np.cos(xy[:, 1] / 11)


def terrain(xy):
    return np.c_[xy, height(xy) + np.random.default_rng(1).normal(0, 0.01, len(xy))]


def in_cells(pos, edges):
    return np.histogram2d(pos[:, 0], pos[:, 1], [edges, edges])[0] / (edges[1] - edges[0]) ** 2


@pytest.mark.parametrize("seed", range(3))
def test_fans_share_out_a_plane_by_nearest_point(seed):
    rng = np.random.default_rng(seed)
    corners = np.array([[0, 0], [0, 9], [9, 0], [9, 9]])
    rim = np.concatenate([np.linspace(corners[a], corners[b], 10)[1:] for a, b in ((0, 1), (1, 3), (3, 2), (2, 0))])
    xy = np.r_[rim, rng.uniform(0.3, 8.7, (80, 2)), rng.uniform(3, 4, (200, 2))]
    turn = np.linalg.qr(rng.normal(size=(3, 3))).Q
    pos = np.c_[xy, np.zeros(len(xy))] @ turn
    fans = find_fans(pos, np.tile(turn[2], (len(pos), 1)), None)
    assert fans.area.sum() == pytest.approx(ConvexHull(xy).volume)
    points, _ = sample_fans(pos, fans, np.rint(400 * fans.sum(fans.area)).astype(int), rng.random((len(pos), 2)))
    assert in_cells(points @ turn.T, np.linspace(0, 9, 10)) == pytest.approx(400, rel=0.05)


@pytest.mark.parametrize("tile_points", [32_768, 1024])
def test_every_cell_of_uneven_terrain_gets_the_density_and_a_dense_one_nothing(tile_points):
    rng = np.random.default_rng(0)
    sparse = terrain(np.r_[rng.uniform(0, 40, (800, 2)), rng.uniform(12, 24, (3000, 2))])
    dense = Upsampler()(sparse, density=8, tile_points=tile_points)
    new, edges = dense[len(sparse) :], np.arange(4, 37, 4)
    was_sparse = in_cells(sparse, edges) < 8
    assert np.array_equal(dense[: len(sparse)], sparse)
    assert in_cells(dense, edges)[was_sparse] == pytest.approx(8, rel=0.1)
    assert not (np.abs(new[:, :2] - 18).max(1) < 5).any()
    assert np.abs(new[:, 2] - height(new)).mean() < 0.01


def test_a_grid_and_a_closed_part_get_their_spacing_and_a_bore_stays_open():
    grid = np.indices((20, 20)).reshape(2, -1).T * 1.0
    assert in_cells(upsample(np.c_[grid, height(grid)], spacing=0.25), np.arange(1, 18, 4)) == pytest.approx(
        16, rel=0.05
    )
    part = trimesh.creation.annulus(1, 2, 1.5, 64)
    dense = upsample(trimesh.sample.sample_surface(part, 2000, seed=0)[0], spacing=0.07)
    # Triangles cut across its four sharp edges, and so miss a little of the area.
    assert len(dense) == pytest.approx(part.area / 0.07**2, rel=0.1) and np.hypot(*dense.T[:2]).min() > 0.95


def test_a_cloud_that_is_dense_enough_comes_back_as_it_is(sphere):
    assert np.array_equal(upsample(sphere(500), density=10), sphere(500))


@pytest.mark.parametrize("amount", [{"density": 6}, {"ratio": 3}])
def test_a_river_stays_open_only_if_it_is_wider_than_the_max_gap(amount):
    xy = np.random.default_rng(0).uniform(0, 30, (1800, 2))
    banks = terrain(xy[np.abs(xy[:, 1] - 15) > 3])
    left_open, filled = (upsample(banks, max_gap=gap, **amount) for gap in (5, 10))
    assert np.abs(left_open[:, 1] - 15).min() > 2.5 and np.mean(np.abs(filled[:, 1] - 15) < 2.5) > 0.1
    assert "density" in amount or len(left_open) == len(filled) == 3 * len(banks)


@pytest.fixture
def survey(tmp_path, monkeypatch):
    """Ground (2), a roof (6) and a crown (5), in a shuffled order."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    roof, crown = np.c_[rng.uniform(2, 8, (150, 2)), np.full(150, 6)], rng.uniform([12, 12, 1], [16, 16, 5], (200, 3))
    pos = np.r_[terrain(rng.uniform(0, 20, (600, 2))), roof, crown].round(3)
    cloud = io.Cloud(pos, {"classification": np.repeat(np.uint8([2, 6, 5]), [600, 150, 200])})
    io.write("in.laz", cloud[rng.permutation(950)])
    return io.read("in.laz")


def test_chosen_classes_get_the_ratio_and_the_others_pass_through(survey):
    assert main(["upsample", "in.laz", "out.laz", "--classes", "2,6", "--ratio", "3"]) == 0
    dense, crown = io.read("out.laz"), survey[survey.fields["classification"] == 5]
    counts = np.bincount(dense.fields["classification"])
    assert counts[2] > 600 and counts[5] == 200 and counts[6] > 150
    assert len(dense) == 3 * 750 + 200 and dense.pos[:200] == pytest.approx(crown.pos, abs=1e-9)
    assert np.array_equal(dense.fields["synthetic"], np.arange(len(dense)) >= 200)
    ground = dense.pos[dense.fields["classification"] == 2]
    assert np.abs(ground[:, 2] - height(ground)).max() < 0.1


def test_the_count_is_printed_before_the_points_are_made(survey, capsys, monkeypatch):
    write, printed = io.write_chunks, []
    monkeypatch.setattr(io, "write_chunks", lambda *a, **k: (printed.append(capsys.readouterr().out), write(*a, **k)))
    assert main(["upsample", "in.laz", "out.ply", "--classes", "2", "--density", "5"]) == 0
    dense = io.read("out.ply")
    assert f"will have {len(dense):,} points" in printed[0] and " MB" in printed[0]
    assert KDTree(dense.pos[~dense.fields["synthetic"]]).query(survey.pos)[0].max() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--density 0", "positive number"),
        ("--spacing nan", "positive number"),
        ("--density 1e9", "the limit is 1024 times"),
        ("--density 1 --max-gap -1", "positive number"),
        ("--max-gap 0.001", "wider than the max gap"),
        ("--density 4 --model plain-mpu", "such as relpu-surfnet"),
        ("--classes ground", "whole numbers"),
        ("--classes 9", "there are 2, 5, 6"),
        ("--classes 2 --beams 64", "neither classes"),
    ],
)
def test_refusals_are_one_line_and_leave_no_file(survey, tmp_path, capsys, options, message):
    assert main(["upsample", "in.laz", "out.laz", *options.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and len(list(tmp_path.iterdir())) == 1


def test_classes_need_their_field(sphere):
    with pytest.raises(ValueError, match="a field `classification`"):
        upsample(sphere(100), classes=[2])
