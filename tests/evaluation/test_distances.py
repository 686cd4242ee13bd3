import numpy as np
import pytest
from scipy.spatial.distance import cdist, directed_hausdorff

from relpu_pyg.evaluation import cloud_distances, spacing_cv
from relpu_pyg.geometry import points


@pytest.mark.parametrize("seed", range(3))
def test_against_all_pairs(seed):
    rng = np.random.default_rng(seed)
    pred, gt = rng.normal(size=(200, 3)) + 0.2, rng.normal(size=(150, 3))
    a, b = (pos - pos.mean(0) for pos in (pred, gt))
    size = np.sqrt((b**2).sum(1).max())
    unit, raw = cdist(a / np.sqrt((a**2).sum(1).max()), b / size, "sqeuclidean"), cdist(pred, gt)
    precision, recall = (raw.min(1) < 0.1 * size).mean(), (raw.min(0) < 0.1 * size).mean()
    assert cloud_distances(pred, gt, 0.1) == pytest.approx(
        {
            "cd": unit.min(0).mean() + unit.min(1).mean(),
            "hd": unit.min(0).max() + unit.min(1).max(),
            "cd_raw": (raw.min(0) ** 2).mean() + (raw.min(1) ** 2).mean(),
            "chamfer": (raw.min(0).mean() + raw.min(1).mean()) / 2,
            "hausdorff": max(directed_hausdorff(pred, gt)[0], directed_hausdorff(gt, pred)[0]),
            "fscore": 2 / (1 / precision + 1 / recall),
        }
    )


def test_only_the_pugcn_convention_hides_a_shift_and_a_scale():
    gt = np.random.default_rng(0).random((100, 3))
    scores = cloud_distances(2 * gt + 10, gt)
    assert scores["cd"] < 1e-20 and scores["hd"] < 1e-20
    assert scores["chamfer"] > 10 and scores["fscore"] == 0


def test_spacing_of_a_lattice_and_of_random_points():
    assert spacing_cv(np.indices((9, 9, 1)).reshape(3, -1).T) == 0
    random = np.random.default_rng(0).random((20_000, 3)) * [1, 1, 0]
    assert spacing_cv(random) == pytest.approx(np.sqrt(4 / np.pi - 1), abs=0.01)
    assert np.isnan(spacing_cv(np.tile(random[:5], (2, 1))))


@pytest.mark.parametrize(
    ("pred", "message"),
    [
        (np.zeros((4, 2)), "shape"),
        (np.zeros((0, 3)), "two distinct"),
        (np.ones((4, 3)), "two distinct"),
        ([[0, 0, 0], [1, 1, np.nan]], "1 of 2 points"),
    ],
)
def test_bad_clouds_are_named(pred, message):
    with pytest.raises(ValueError, match=f"the prediction .*{message}"):
        cloud_distances(pred, np.eye(3))


def test_a_pile_of_points_at_one_place_reaches_the_tree_only_once(sphere, monkeypatch):
    """A k-d tree takes quadratic time over a pile, as its points and as its queries."""
    sizes = []

    class CountingTree(points.KDTree):
        def query(self, query, *args, **kwargs):
            sizes.extend([self.n, len(query)])
            return super().query(query, *args, **kwargs)

    monkeypatch.setattr(points, "KDTree", CountingTree)
    pred, gt = np.concatenate([np.zeros((1000, 3)), sphere(50, 1)]), sphere(100)
    between, within = cdist(pred, gt), cdist(pred, pred) + np.diag(np.full(1050, np.inf))
    assert cloud_distances(pred, gt)["chamfer"] == pytest.approx((between.min(0).mean() + between.min(1).mean()) / 2)
    assert spacing_cv(pred) == pytest.approx(within.min(1).std() / within.min(1).mean())
    assert max(sizes) == 100
