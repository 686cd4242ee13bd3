import numpy as np
import pytest
import trimesh
from scipy.spatial.distance import cdist

from relpu_pyg.evaluation import Surface, mean_scores, score_shape
from relpu_pyg.evaluation.disks import disk_centers

PERCENTS = (0.4, 0.8, 1.2)


@pytest.fixture(scope="module")
def sphere():
    ball = trimesh.creation.icosphere(3)
    return Surface(ball.vertices, ball.faces)


def test_a_lattice_on_the_sphere(sphere):
    z, turn = 1 - (2 * np.arange(8192) + 1) / 8192, np.pi * (3 - 5**0.5) * np.arange(8192)
    scores = score_shape(np.c_[np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z], mesh=sphere)
    assert [1e3 * scores[f"uniformity_{p}"] for p in PERCENTS] == pytest.approx([0.02] * 3, abs=0.007)
    assert [scores[f"nuc_{p}"] for p in PERCENTS] == pytest.approx([0.034, 0.023, 0.017], rel=0.15)
    assert scores["density_1.2"] == pytest.approx(1, abs=0.005)


def test_random_points_on_the_sphere_against_great_circles(sphere):
    pos, centers = (
        p / np.linalg.norm(p, axis=1, keepdims=True)
        for p in (sphere.sample(8192, seed=1), sphere.locate(*disk_centers(sphere, 0)))
    )
    scores = score_shape(pos, mesh=sphere)
    for p in PERCENTS:
        radius, expected = np.sqrt(4 * p / 100), 8192 * p / 100
        inside, terms = centers @ pos.T >= np.cos(radius), []
        for disk in map(pos.__getitem__, inside):
            gaps, ideal = np.sort(cdist(disk, disk))[:, 1], np.sqrt(2 * np.pi * radius**2 / (1.732 * len(disk)))
            terms.append((len(disk) - expected) ** 2 / expected * np.mean((gaps - ideal) ** 2 / ideal))
        assert scores[f"uniformity_{p}"] == pytest.approx(np.mean(terms), rel=0.01)
        assert scores[f"nuc_{p}"] == pytest.approx(inside.sum(1).std() / expected, rel=0.01)
        assert scores[f"nuc_{p}"] == pytest.approx(expected**-0.5, rel=0.15)


def test_uniformity_of_one_clump_by_the_formula():
    """All points lie in a speck, so nearly every disk that counts holds all of them."""
    surface = Surface([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]])
    pos = np.random.default_rng(0).random((30, 3)) * [1e-5, 1e-5, 0] + [1 / 3, 1 / 3, 0]
    gaps, ideal = np.sort(cdist(pos, pos))[:, 1], np.sqrt(2 * 0.01 * 0.5 / (1.732 * 30))
    expected = (30 - 0.3) ** 2 / 0.3 * np.mean((gaps - ideal) ** 2 / ideal)
    assert score_shape(pos + np.array([0, 0, 7]), mesh=surface)["uniformity_1.0"] == pytest.approx(expected)


def test_disks_do_not_leak_through_a_thin_plate():
    plate = trimesh.creation.box([1, 1, 0.002])
    surface = Surface(plate.vertices, plate.faces)
    pos = surface.sample(8000)
    assert score_shape(pos, mesh=surface)["density_1.2"] == pytest.approx(1, abs=0.03)  # balls would give 2
    assert score_shape(pos[pos[:, 2] > 0], mesh=surface)["nuc_0.4"] > 0.9  # half the disks are empty


def test_too_few_points_have_no_uniformity(sphere):
    scores = score_shape(sphere.vertices[::100], mesh=sphere)
    assert np.isnan(scores["uniformity_0.4"]) and scores["nuc_0.4"] > 1


def test_the_summary_pools_points_and_disks():
    rng = np.random.default_rng(0)
    floor = Surface([[-9, -9, 0], [9, -9, 0], [0, 9, 0]], [[0, 1, 2]])
    clouds, densities = [rng.random((10, 3)), 3 * rng.random((50, 3))], rng.random((2, 100)) * [[1], [3]]
    rows = [score_shape(pos, mesh=floor, disks=False) for pos in clouds]
    assert list(rows[0]) == ["points", "spacing_cv", "p2f", "p2f_std"]
    mean = mean_scores(row | {"nuc_1": d.std(), "density_1": d.mean()} for row, d in zip(rows, densities, strict=True))
    height = np.concatenate(clouds)[:, 2]
    assert [mean["p2f"], mean["p2f_std"], mean["nuc_1"]] == pytest.approx(
        [height.mean(), height.std(), densities.std()]
    )
    with pytest.raises(ValueError, match="same metrics"):
        mean_scores([rows[0], score_shape(clouds[0])])
