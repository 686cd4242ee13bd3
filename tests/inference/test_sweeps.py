"""LiDAR sweeps through the default models, on scenes whose true shape is a formula."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch_geometric.data import Batch, Data

from relpu_pyg import Upsampler, io, upsample
from relpu_pyg.cli import main
from relpu_pyg.datasets.lidar import simulate_sweep
from relpu_pyg.evaluation import interpolate_rings, score_ring_holdout
from relpu_pyg.geometry.rays import ray_points

BEAMS = np.linspace(-15, 15, 16)


@pytest.fixture
def yard(sweep):
    """The fixture's sweep in firing order, with the fields of a Velodyne driver."""
    pos, beam = sweep(BEAMS)
    azimuth = np.arctan2(pos[:, 1], pos[:, 0]) % (2 * np.pi)
    fields = {"intensity": np.where(pos[:, 2] < -1.68, 10, 200).astype(np.float32), "ring": beam.astype(np.uint16)}
    fields["time"] = (azimuth / (20 * np.pi)).astype(np.float32)
    return io.Cloud(pos.astype(np.float32), fields)[np.arange(len(pos)).reshape(16, -1).T.ravel()]


def off_the_yard(pos):
    """The distance from the ground, or from the wall in each point's direction."""
    wall = np.array([9, 30, 5, 18, 12])[(np.arctan2(pos[:, 1], pos[:, 0]) % (2 * np.pi) * 2.5 / np.pi).astype(int) % 5]
    return np.minimum(np.abs(pos[:, 2] + 1.7), np.abs(np.hypot(pos[:, 0], pos[:, 1]) - wall))


def elevation(pos):
    return np.degrees(np.arctan2(pos[:, 2], np.hypot(pos[:, 0], pos[:, 1])))


@pytest.mark.parametrize("ratio", [1.00001, 1.1, 2, 2.5, 4, 13])
def test_the_count_is_exact_and_the_measured_returns_come_first(yard, ratio):
    dense, size = upsample(yard, ratio, normals=True), len(yard)
    assert len(np.unique(dense.pos, axis=0)) == len(dense) == round(ratio * size)
    assert np.array_equal(dense.pos[:size], yard.pos) and dense.pos.dtype == np.float32
    assert all(np.array_equal(dense.fields[name][:size], values) for name, values in yard.fields.items())
    assert np.array_equal(dense.fields["synthetic"], np.arange(len(dense)) >= size)
    assert np.percentile(off_the_yard(dense.pos), 99) < 0.05


def test_row_order_units_and_the_source_of_the_rings_change_nothing(yard, tmp_path):
    expected = KDTree(upsample(yard).pos)
    shuffled = yard.pos[np.random.default_rng(0).permutation(len(yard))]
    np.save(tmp_path / "frame.npy", yard.pos.reshape(-1, 16, 3).transpose(1, 0, 2)[::-1])
    found = [upsample(shuffled), upsample(shuffled * 1000) / 1000, upsample(io.read(tmp_path / "frame.npy")).pos]
    assert all(np.percentile(expected.query(pos)[0], 95) < 1e-3 for pos in found)


def test_a_sweep_in_the_world_is_upsampled_about_its_sensor(yard):
    expected, place = upsample(yard).pos, np.array([4e5, 5e6, 30])
    moved = upsample(io.Cloud(yard.pos + place, yard.fields), sensor=place).pos
    turn = Rotation.from_euler("xyz", [20, -10, 70], degrees=True)
    header = io.Header(viewpoint=(*place, *turn.as_quat(scalar_first=True)), sensors=place[None])
    posed = upsample(io.Cloud(turn.apply(yard.pos) + place, yard.fields, header)).pos
    for pos in (moved - place, turn.inv().apply(posed - place)):
        assert np.percentile(KDTree(expected).query(pos)[0], 95) < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_people_side_by_side_stay_apart(seed):
    """Four posts on open ground. The rays between them go on to the horizon."""
    rng = np.random.default_rng(seed)
    posts = np.c_[np.full(4, rng.uniform(10, 25)), np.arange(4) * rng.uniform(0.8, 1.1)]
    slope, azimuth = np.meshgrid(np.tan(np.radians(BEAMS)), np.radians(np.arange(-180, 180, 0.2)))
    reach = np.where(slope < -0.03, -1.6 / slope, np.inf)
    reach = np.where(np.abs(azimuth) > 2, np.minimum(reach, 14), reach)
    for x, y in posts:
        along, across = x * np.cos(azimuth) + y * np.sin(azimuth), x * np.sin(azimuth) - y * np.cos(azimuth)
        hit = along - np.sqrt((0.2**2 - across**2).clip(0))
        reach = np.where((np.abs(across) < 0.2) & (hit > 0) & (hit * slope < 0.2), np.minimum(hit, reach), reach)
    seen = np.isfinite(reach)
    dense = upsample(ray_points(reach[seen] + rng.normal(0, 0.01, seen.sum()), slope[seen], azimuth[seen]))
    aloft = dense[seen.sum() :][(dense[seen.sum() :, 2] > -1.2) & (dense[seen.sum() :, 0] > 0)]
    assert len(aloft) > 50 and np.mean(KDTree(posts).query(aloft[:, :2])[0] > 0.3) < 0.03


def test_missed_returns_second_echoes_and_the_vehicle_attract_nothing(yard):
    pos = yard.pos.copy()
    on_roof = (yard.fields["ring"] < 3) & (pos[:, 0] > 2 * np.abs(pos[:, 1]))
    pos[on_roof] *= 0.9 / np.linalg.norm(pos[on_roof], axis=1, keepdims=True)
    echoes = 1.3 * pos[yard.fields["ring"] > 10]
    untidy = np.concatenate([pos, echoes, np.zeros((3000, 3), np.float32)])
    new = upsample(untidy)[len(untidy) :]
    assert len(new) == 3 * len(untidy) and np.linalg.norm(new, axis=1).min() > 4
    assert np.percentile(off_the_yard(new), 99) < 0.05


def test_a_wall_beside_the_sensor_is_not_taken_for_the_vehicle(sweep):
    pos, _ = sweep(BEAMS)
    pos *= (1.2 / pos[:, 1].clip(1.2))[:, None]
    new = upsample(pos)[len(pos) :]
    assert np.sum(np.linalg.norm(new, axis=1) < 1.5) > 2.5 * np.sum(np.linalg.norm(pos, axis=1) < 1.5)


@pytest.mark.parametrize("from_the_top", [False, True])
def test_beams_gives_a_sensors_frame(yard, from_the_top):
    if from_the_top:
        yard.fields["ring"] = 15 - yard.fields["ring"]
    dense = upsample(yard, beams=61)
    ring, pos = dense.fields["ring"], dense.pos
    assert ring.dtype == np.uint16 and 0.97 * 61 * 600 < len(dense) <= 61 * 600
    assert elevation(pos) == pytest.approx((15 - ring / 2) * (1 if from_the_top else -1), abs=0.02)
    assert np.array_equal(pos[~dense.fields["synthetic"]], yard.pos)
    assert dense.fields["time"] == pytest.approx(
        np.arctan2(pos[:, 1], pos[:, 0]) % (2 * np.pi) / (20 * np.pi), abs=1e-5
    )
    assert np.diff(dense.fields["time"]).min() > -1e-5  # Still in firing order.
    assert np.median(dense.fields["intensity"][pos[:, 2] < -1.68]) == 10 == dense.fields["intensity"].min()
    assert (dense.fields["intensity"][pos[:, 2] > 0] == 200).all()
    assert len(np.unique(upsample(yard, beams=64).fields["ring"])) == 64


def test_a_kitti_file_stays_one_and_stays_in_ring_order(sweep, tmp_path, capsys):
    pos = sweep(BEAMS[::-1])[0]
    np.c_[pos, np.full(len(pos), 0.3)].astype("<f4").tofile(tmp_path / "in.bin")
    assert main(["upsample", str(tmp_path / "in.bin"), str(tmp_path / "out.bin"), "--beams", "64"]) == 0
    said = capsys.readouterr()
    assert "by relpu-raynet" in said.out and not said.err
    rows = np.fromfile(tmp_path / "out.bin", "<f4").reshape(-1, 4)
    steps = np.diff(elevation(rows))
    assert steps.max() < 0.02 and np.sum(steps < -0.2) == 63 and rows[:, 3] == pytest.approx(0.3)


def test_normals_are_the_surfaces_own_and_face_the_sensor(yard):
    dense = upsample(yard, normals=True)
    pos, normal = dense.pos, dense.fields["normal"]
    inwards = -pos * [1, 1, 0] / np.hypot(pos[:, :1], pos[:, 1:2])
    truth = np.where(pos[:, 2:] < -1.68, [0, 0, 1], inwards)
    assert np.vecdot(normal, pos).max() <= 0 and np.mean(np.vecdot(normal, truth) > 0.95) > 0.9


def test_a_batch_may_mix_sweeps_and_shapes(yard, sphere):
    graphs = [Data(pos=torch.from_numpy(pos).float()) for pos in (yard.pos, sphere(200))]
    dense = upsample(Batch.from_data_list(graphs), 2)
    assert dense.ptr.tolist() == [0, 2 * len(yard), 2 * len(yard) + 400]


def test_what_cannot_be_done_is_refused(yard, sphere):
    with pytest.raises(ValueError, match=r"not one sweep.*--beams needs one"):
        upsample(sphere(500), beams=64)
    with pytest.raises(ValueError, match=r"not one sweep.*this model needs one"):
        upsample(sphere(500), model="relpu-raynet")
    with pytest.raises(ValueError, match="needs a model of sweeps"):
        upsample(yard, beams=64, model="relpu-surfnet-fast")
    with pytest.raises(ValueError, match="already has 16"):
        upsample(yard, beams=16)
    with pytest.raises(ValueError, match="from 2 to 1,024"):
        upsample(yard, beams=10**6)


def test_a_folder_of_frames_equals_its_files_and_resumes(yard, sphere, tmp_path, capsys):
    (source := tmp_path / "in").mkdir()
    for number in range(4):
        io.write(source / f"{number}.pcd", io.Cloud(yard.pos * (1 + number), yard.fields))
    io.write(source / "ball.ply", io.Cloud(sphere(200)))
    assert len(Upsampler("relpu-surfnet").folder(source, tmp_path / "out", ratio=1.1).done) == 5
    command = ["upsample", str(source), str(tmp_path / "out"), "--ratio", "1.1"]
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        assert main(command) == main(command) == 0
    finally:
        torch.set_num_threads(threads)
    first, second = capsys.readouterr().out.splitlines()
    assert "4 written, 1 already done, 0 failed (by relpu-raynet)" in first and "0 written, 5 already" in second
    found = io.read(tmp_path / "out" / "3.pcd")
    assert found.fields["synthetic"].sum() == len(found) - len(yard)
    assert np.percentile(KDTree(upsample(4 * yard.pos, 1.1)).query(found.pos)[0], 95) < 1e-3


def test_the_shipped_weights_beat_interpolation_on_simulated_sweeps():
    methods = {"model": lambda pos, ring, factor: upsample(pos, factor), "interpolation": interpolate_rings}
    ratios = []
    for seed in (101, 102, 103):
        grid, _ = simulate_sweep(np.random.default_rng(seed))
        seen = grid.reach > 0
        ring = np.unique(np.nonzero(seen)[0], return_inverse=True)[1]
        rows = score_ring_holdout(ray_points(*grid[:3])[seen], ring, methods, 2)
        ours, theirs = (rows[name]["missed"] + rows[name]["stray"] for name in methods)
        ratios.append(ours / theirs)
    assert max(ratios) < 1 and np.mean(ratios) < 0.9


def test_a_holdout_withholds_rings(yard, tmp_path, capsys):
    io.write(tmp_path / "yard.ply", yard)
    assert main(["evaluate", "--holdout", str(tmp_path / "yard.ply"), "--csv"]) == 0
    rows = {line.split(",")[0]: line.split(",")[1:] for line in capsys.readouterr().out.splitlines()}
    assert [rows[name][0] for name in ("input", "model", "interpolation")] == ["4800", "9600", "9000"]
    assert max(float(rows[name][1]) for name in ("model", "interpolation")) < float(rows["input"][1]) / 4
    assert main(["evaluate", "--holdout", str(tmp_path / "yard.ply"), "--ratio", "4"]) == 1
    assert "leaves 8 of the sweep's 16 rings" in capsys.readouterr().err
