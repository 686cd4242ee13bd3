"""What is no clean surface: wires, small things, repeated frames, thick noise and classes. Default options."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from relpu_pyg import Upsampler, clean, io, upsample
from relpu_pyg.cli import main
from relpu_pyg.datasets.clutter import cluttered_scan
from relpu_pyg.evaluation import midpoint_upsample, score_scene
from relpu_pyg.evaluation.scene_holdout import in_spacings
from relpu_pyg.models import create_model


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def gaps(pos, query):
    return KDTree(pos).query(query)[0]


def ground(rng, count=2500):
    return np.c_[rng.uniform(0, 30, (count, 2)), rng.normal(0, 0.02, count)]


def wires(x, apart):
    return np.concatenate([np.c_[x, 0 * x + 15 + y, 8 + (x - 15) ** 2 / 200] for y in (-apart, 0, apart)])


def classified(*parts):
    codes = np.concatenate([np.full(len(pos), code, np.uint8) for code, pos in parts])
    return io.Cloud(np.concatenate([pos for _, pos in parts]), {"classification": codes})


def of_class(cloud, code):
    return cloud.pos[cloud.fields["classification"] == code]


@pytest.mark.parametrize(("apart", "step"), [(1.3, 0.3), (5, 0.2)])
@pytest.mark.parametrize("tile_points", [1024, 32_768])
def test_wires_stay_thin_and_get_points_along_their_length(rng, apart, step, tile_points):
    measured = wires(np.arange(0, 30, step), apart)
    pos = np.r_[ground(rng), measured + rng.normal(0, 0.01, measured.shape)]
    dense = Upsampler()(pos, tile_points=tile_points)
    aloft, true = dense[dense[:, 2] > 2], wires(np.arange(0, 30 - step, 0.01), apart)
    assert gaps(true, aloft).max() < 0.15
    assert gaps(aloft, true).mean() < 0.6 * gaps(measured, true).mean()


def test_a_lone_curve_is_followed():
    def helix(t):
        return np.c_[np.cos(t), np.sin(t), 0.4 * t]

    dense, true = upsample(helix(np.linspace(0, 12, 800))), helix(np.linspace(0, 12, 100_000))
    assert gaps(true, dense).max() < 0.001 and gaps(dense, true).max() < 0.004


def test_scan_lines_on_a_slanted_part_are_no_wires(rng):
    def grid(x, y):
        return np.stack([*np.meshgrid(x, y), np.zeros((len(y), len(x)))], -1).reshape(-1, 3)

    dense = upsample(np.r_[grid(np.arange(50.0), np.arange(-50.0, 0)), grid(np.arange(50.0), np.arange(0.0, 50, 5))])
    assert gaps(dense, grid(np.arange(5.0, 45), np.arange(2.5, 45, 5))).mean() < 1


@pytest.mark.parametrize("size", [4, 7, 20])
def test_small_objects_stay_apart_and_none_vanishes(rng, sphere, size):
    centers = 10 * np.indices((4, 4, 4)).reshape(3, -1).T + rng.uniform(-2, 2, (64, 3))
    dense = upsample((centers[:, None] + 0.1 * sphere(size)).reshape(-1, 3))
    assert gaps(centers, dense).max() < 0.101
    assert np.bincount(KDTree(centers).query(dense)[1], minlength=64).min() > size


def test_strays_among_strays_stay_single(rng):
    strays = rng.uniform([0, 0, 15], [30, 30, 120], (60, 3))
    dense = upsample(np.r_[ground(rng), strays])
    assert np.array_equal(dense[dense[:, 2] > 1], strays)


@pytest.mark.parametrize(("copies", "noise", "even"), [(3, 1e-7, False), (25, 1e-7, False), (10, 0.004, True)])
def test_repeated_frames_count_as_one(rng, sphere, copies, noise, even):
    once = sphere(400, even=even)
    dense = upsample(np.tile(once, (copies, 1)) + rng.normal(0, noise, (400 * copies, 3)))
    assert gaps(dense, sphere(5000)).mean() < 1.1 * gaps(upsample(once, 4 * copies), sphere(5000)).mean()
    assert abs(np.linalg.norm(dense, axis=1) - 1).mean() < 0.002


def test_more_points_give_no_worse_surface(rng, sphere):
    def error(count):
        dense = upsample(sphere(count, even=False) + rng.normal(0, 0.06, (count, 3)), 1.5)
        return abs(np.linalg.norm(dense, axis=1) - 1).mean()

    assert error(500) > error(2000) > error(8000)


@pytest.mark.parametrize("model", ["relpu-surfnet", "relpu-surfnet-fast"])
@pytest.mark.parametrize("spacings", [1, 2])
def test_thick_noise_is_removed_by_upsampling_and_by_cleaning(rng, model, spacings):
    road = np.c_[rng.uniform(0, 70, (4900, 2)), rng.normal(0, spacings, 4900)]
    for result in (upsample(road, 1.5, model=model), clean(road, model=model)):
        assert result[:, 2].std() < 0.3 * spacings


def test_ground_is_fitted_from_ground_alone(rng):
    grass = ground(rng) + np.c_[np.zeros((2500, 2)), rng.uniform(0.1, 0.5, 2500)]
    dense = upsample(classified((2, ground(rng)), (3, grass)))
    assert abs(of_class(dense, 2)[:, 2]).mean() < 0.012
    assert of_class(dense, 3)[:, 2].mean() == pytest.approx(0.3, abs=0.03)


def test_nothing_is_placed_between_classes_that_do_not_touch(rng):
    dense = upsample(classified((6, ground(rng)), (17, ground(rng) + np.array([0, 0, 0.5]))))
    assert abs(of_class(dense, 6)[:, 2]).max() < 0.1 and abs(of_class(dense, 17)[:, 2] - 0.5).max() < 0.1


@pytest.mark.parametrize("options", [{}, {"classes": [14]}, {"spacing": 0.3, "normals": True}, {"max_gap": 5}])
def test_a_wire_class_is_wires_however_sparse(rng, options):
    measured = wires(np.arange(0, 30, 0.7), 2)[rng.random(129) < 0.85]
    new = of_class(upsample(classified((2, ground(rng, 900)), (14, measured)), **options), 14)
    assert len(new) > 2 * len(measured) and gaps(wires(np.arange(0, 30, 0.01), 2), new).max() < 0.05


def test_a_class_that_is_scattered_over_the_ground_is_no_surface(rng):
    scattered = ground(rng, 60) + np.array([0, 0, 0.3])
    assert np.array_equal(of_class(upsample(classified((2, ground(rng)), (1, scattered))), 1), scattered)


def test_classes_that_say_nothing_of_the_geometry_change_nothing(rng, sphere):
    pos = sphere(600)
    dense = upsample(io.Cloud(pos, {"classification": rng.integers(20, 60, 600)}))
    assert np.array_equal(dense.pos, upsample(pos))


def test_a_point_is_no_outlier_for_being_alone_in_its_class(rng):
    cloud = classified((2, ground(rng)), (1, ground(rng, 60)), (5, np.array([[15.0, 15, 40]])))
    kept = clean(cloud, remove_outliers=True).fields["classification"]
    assert np.array_equal(kept, cloud.fields["classification"][:-1])


def test_cleaning_leaves_wires_and_crowns_where_they_are(rng):
    wire, crown = wires(np.arange(0, 30, 0.3), 3), rng.normal([5, 5, 6], [1.5, 1.5, 1], (600, 3))
    cleaned = clean(np.r_[wire, crown, ground(rng)])
    assert np.array_equal(cleaned[:300], wire)
    assert cleaned[300:900].std(0) == pytest.approx(crown.std(0), rel=0.1)


@pytest.fixture(scope="module")
def clutter():
    return np.random.default_rng(0).permutation(cluttered_scan(np.random.default_rng(12345)))


def test_clutter_gets_fewer_invented_points_and_holes_than_by_midpoints(clutter):
    rows = score_scene(clutter, {"model": lambda pos, count: upsample(pos, num_points=count), "mid": midpoint_upsample})
    assert rows["model"]["invented"] < 0.7 * rows["mid"]["invented"] and rows["model"]["holes"] < rows["mid"]["holes"]


def test_confidence_is_the_chance_of_matter(clutter):
    sparse, truth = clutter[: len(clutter) // 16], clutter[len(clutter) // 8 :]
    dense = upsample(io.Cloud(sparse), confidence=True)
    confidence, invented = dense.fields["confidence"], in_spacings(dense.pos, truth, sparse) > 0.5
    assert np.array_equal(dense.pos, upsample(sparse)) and 0 <= confidence.min() < confidence.max() <= 1
    assert 1 - confidence.mean() == pytest.approx(invented.mean(), rel=0.5)
    assert invented[confidence <= np.quantile(confidence, 0.2)].sum() > 0.6 * invented.sum()


@pytest.mark.parametrize("suffix", [".laz", ".ply"])
def test_the_command_writes_confidence_and_keeps_a_field_of_that_name(sphere, tmp_path, suffix):
    source, target = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    io.write(source, io.Cloud(sphere(300), {"confidence": np.full(300, 7, np.uint8)}))
    assert main(["upsample", str(source), str(target), "--confidence", "--keep-input"]) == 0
    fields = io.read(target).fields
    assert (fields["input_confidence"] == 7).all() and (fields["confidence"][:300] == 1).all()
    assert 0.9 < fields["confidence"][300:].mean() < 1


def test_confidence_is_refused_where_there_is_none(sphere, sweep):
    with pytest.raises(ValueError, match="no place for confidence"):
        upsample(sphere(300), confidence=True)
    with pytest.raises(ValueError, match="needs a model that has learnt it"):
        upsample(io.Cloud(sphere(300)), model=create_model("surfnet", scenes=False), confidence=True)
    with pytest.raises(ValueError, match="sweep"):
        upsample(io.Cloud(sweep(np.linspace(-15, 15, 16))[0]), confidence=True)
