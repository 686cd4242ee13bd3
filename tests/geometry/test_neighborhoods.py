import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from relpu_pyg import ops
from relpu_pyg.evaluation.scene_holdout import in_spacings
from relpu_pyg.geometry.neighborhoods import build_graph, components


@pytest.mark.parametrize("seed", range(5))
def test_components_are_scipys(seed):
    rng = np.random.default_rng(seed)
    neighbors, is_link = rng.integers(300, size=(300, 16)), rng.random((300, 16)) < 0.02 * (1 + seed)
    here, column = np.nonzero(is_link)
    links = coo_array((np.ones(len(here)), (here, neighbors[here, column])), (300, 300))
    assert np.array_equal(components(neighbors, is_link), connected_components(links, directed=False)[1])


@pytest.mark.parametrize("scale", [1e-30, 1, 1e90])
def test_covariances_are_numpys_at_any_scale(scale):
    pos = np.random.default_rng(0).normal(size=(50, 3)) + 1e4
    graph = build_graph(pos * scale)
    expected = np.stack([np.cov(pos[rows[:6]].T) for rows in graph.neighbors])
    assert graph.covariances(count=6) == pytest.approx(
        expected / np.einsum("mii->m", expected)[:, None, None], abs=1e-9
    )


def test_training_and_scoring_agree_on_the_local_spacing():
    pos = np.random.default_rng(0).normal(size=(200, 3))
    spacing = np.linalg.norm(pos, axis=1) / in_spacings(pos, np.zeros((1, 3)), pos)
    assert ops.local_spacing(torch.from_numpy(pos)).numpy() == pytest.approx(spacing)
