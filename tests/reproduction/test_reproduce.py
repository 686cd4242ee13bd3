import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from matplotlib.image import imread
from scipy import stats
from scipy.spatial.distance import cdist

from relpu_pyg.evaluation import Surface
from relpu_pyg.models import describe_weights, list_pretrained
from reproduction import Plan, Run, figures, runs, sets
from reproduction.effects import paired_difference
from reproduction.results import Results

main = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "reproduce.py"))["main"]
MESHES_DIGEST = "53cb1b3b04d3312a617ffe26d3add87ceb895a3c43fb8b44c40eec6449027ad5"  # Of the 381 training meshes.
BALL = trimesh.creation.icosphere(2)


def ball(count, seed=0):
    return trimesh.sample.sample_surface(BALL, count, seed=seed)[0].astype(np.float32)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The smoke budget's arguments and folder. The test clouds are smaller than their folders say, for speed."""
    home = tmp_path_factory.mktemp("reproduce")
    for folder, count in ("poisson_512", 64), ("gt_2048", 256), ("poisson_2048", 128), ("gt_8192", 512):
        (home / "test" / folder).mkdir(parents=True)
        np.save(home / "test" / folder / "ball.npy", ball(count, count))
    (home / "test" / "meshes").mkdir()
    BALL.export(home / "test" / "meshes" / "ball.off")
    np.save(home / "scan.npy", ball(100))
    arguments = ["--cfg=smoke.yaml", f"--train={home}/test/meshes", "--accelerator=cpu"]
    arguments += [f"--{key}={home / key}" for key in ("out", "root", "test")]
    main([*arguments, "--only=tables"])
    return arguments, home


def row(text, title, label):
    section = text.split(f"### {title}")[1].split("###")[0]
    return re.search(rf"^\| {re.escape(label)} \| (.*) \|$", section, re.MULTILINE)[1].split(" | ")


def test_the_tables_hold_our_figures_beside_the_papers(finished):
    text = (finished[1] / "out" / "tables.md").read_text("utf-8")
    assert all(f"### Table {number}:" in text for number in range(1, 7))
    squared = cdist(ball(128, 128), ball(512, 512), "sqeuclidean")
    repeated = 1000 * (squared.min(0).mean() + squared.min(1).mean())
    assert float(row(text, "Budgets", "Input, repeated")[1]) == pytest.approx(repeated, abs=1e-3)
    assert row(text, "Budgets", "MPU")[0].startswith("6 steps, 1 patch")
    assert row(text, "Table 1", "ReLPU (MPU)")[1::2] == ["4.528 / 45.769 / 25.894", "1.128 / 25.364 / 13.086"]
    assert row(text, "Table 2", "MPU")[2:] == ["76,155", "76k"]
    assert "standing in for ABC" in text
    for error in ("cd_raw", "p2f", "hd"):
        section = text.split(f"### Change in {error}")[1].split("###")[0]
        controls = re.findall(r"^\| ([^|]*MPU[^|]*) \|", section, re.MULTILINE)
        assert sorted(controls) == ["MPU", "MPU, widened", "ReLPU- (MPU)"]
        assert len(set(row(text, f"Change in {error}", "Control")[1:])) == 6
    changes = []  # For each control and kind of input, the change in each error.
    for control in ("MPU", "MPU, widened", "ReLPU- (MPU)"):
        rows = [row(text, f"Change in {error}", control) for error in ("cd_raw", "p2f", "hd")]
        interval_over, *kinds = zip(*rows, strict=True)
        assert set(interval_over) == {"2 seeds"} and len(kinds) == 6
        changes += kinds
    assert len(set(changes)) == 18 and all(re.match(r"[-+].* ± ", cd_raw) for cd_raw, _, _ in changes)


def test_all_variants_see_the_same_steps_and_share_the_stages_that_they_can(finished):
    kept = {path.name.rsplit("-", 1)[0]: path for path in (finished[1] / "out" / "weights").glob("mpu-*-seed0-*")}
    stages = {"baseline": (1, 2, 3), "widened": (1, 2, 3), "sequential": (2, 3), "parallel": (3,)}
    assert kept.keys() == {f"mpu-{variant}-seed0-stage{n}" for variant in stages for n in stages[variant]}
    assert [describe_weights(kept[f"mpu-{variant}-seed0-stage3"])["card"]["steps"] for variant in stages] == [6] * 4


def test_a_second_start_redoes_only_what_is_missing(finished, capsys):
    arguments, home = finished
    before = (home / "out" / "tables.md").read_text("utf-8")
    next((home / "out" / "scores" / "midpoints").iterdir()).unlink()
    (kept,) = (home / "out" / "weights").glob("mpu-parallel-seed1-*")
    kept.unlink()
    shutil.rmtree(home / "out" / "runs")  # The kept weights are all that a new machine has.
    main([*arguments, "--only=tables"])
    said = capsys.readouterr().out
    assert said.count("Training") == said.count("Scoring midpoints") == 1
    assert (home / "out" / "tables.md").read_text("utf-8") == before


def test_another_budget_or_other_points_never_pick_up_old_results(finished):
    home = finished[1]
    paths = {"out": str(home / "other"), "root": str(home / "root"), "train": str(home / "test" / "meshes")}
    plans = [
        Plan(**paths, test=str(home / "test"), generated=1, budgets={"mpu": {"epochs": 1, "patches": patches}})
        for patches in (1, 2)
    ]
    assert len({runs.trained(plan, Run("mpu")).read_bytes() for plan in plans}) == 2
    results = Results(plans[0])
    (shape,) = results.test[2048]
    assert results.score("repeated", [shape])["p2f"] < 1e-6 < results.score("repeated", [shape.noisy(0.01)])["p2f"]


def test_every_figure_is_drawn(finished, monkeypatch):
    pytest.importorskip("open3d")
    arguments, home = finished
    monkeypatch.setattr(figures, "PIXELS", 60)
    main([*arguments, "--only=figures", f"--scan={home}/scan.npy"])
    pictures = list((home / "out" / "figures").glob("*.png"))
    assert len(pictures) == 10 and all(imread(path)[..., :3].std() > 0.02 for path in pictures)


@pytest.mark.parametrize("name", ["mpu", "pugcn", "dispu", "pucrn"])
def test_the_widened_baseline_has_about_relpus_parameters(name):
    wide, relpu = (runs.count_parameters(**runs.model_arguments(Plan(), Run(name, v))) for v in ("widened", "parallel"))
    assert wide == pytest.approx(relpu, rel=0.03)


def test_the_interval_is_the_paired_t_tests():
    a, b = np.random.default_rng(0).normal(size=(2, 4))
    gap, half = paired_difference(a, b)
    np.testing.assert_allclose([gap - half, gap + half], stats.ttest_rel(a, b).confidence_interval())


def test_noise_is_a_share_of_the_radius_and_spares_the_truth():
    shape = sets.Shape("ball", 7 * ball(3000), ball(9), Surface(BALL.vertices, BALL.faces))
    noisy = shape.noisy(0.02)
    assert (noisy.pos - shape.pos).std() == pytest.approx(0.14, rel=0.05) and noisy.target is shape.target


def test_abc_is_used_where_it_is_on_disk(tmp_path):
    for count in 512, 2048:
        (folder := tmp_path / "ABC" / "models" / "10k" / "test" / str(count)).mkdir(parents=True)
        np.save(folder / "part.npy", ball(count, count))
    title, dataset, (shape,) = sets.cad_shapes(Plan(root=str(tmp_path)))
    assert (title, dataset, shape.name, len(shape.target)) == ("ABC", "abc", "part", 2048)


@pytest.mark.parametrize(
    "argument", ["--backbones=[surfnet]", "--budgets={mpu: {step: 1}}", "--noise_stride=0", "--test=missing"]
)
def test_bad_settings_stop_before_any_training(tmp_path, argument):
    with pytest.raises(SystemExit) as stop:
        main(["--cfg=smoke.yaml", f"--out={tmp_path}/out", f"--root={tmp_path}", argument])
    assert str(stop.value).startswith("error: ") and not (tmp_path / "out").exists()


def test_the_queue_finds_the_shipped_weights_and_the_kept_stages(monkeypatch):
    """A change to the budget or to its digest would orphan hours of training."""
    plans = []
    monkeypatch.setitem(main.__globals__, "reproduce", lambda plan, only: plans.append(plan))
    monkeypatch.setattr(runs, "_describe_data", lambda plan: MESHES_DIGEST)
    main(["--cfg=shipped.yaml"])
    stages = [runs.Stage(run, number) for run in plans[0].runs() for number in range(3)]
    recipes = {runs._recipe(plans[0], stage) for stage in stages}
    files = [name for name in list_pretrained() if not name.endswith(("surfnet", "fast", "raynet"))]
    files += (Path(__file__).parents[2] / plans[0].weights).glob("*.safetensors")
    assert files and {describe_weights(file)["card"]["recipe"] for file in files} <= recipes
