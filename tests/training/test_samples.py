import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from torch_geometric.data import Data

from relpu_pyg.training.config import PairConfig
from relpu_pyg.training.samples import TrainingSample, shape_weights
from relpu_pyg.transforms import DrawPatches


@pytest.mark.parametrize("even", [False, True])
def test_a_patchs_input_is_drawn_from_its_target_and_fills_it(sphere, even):
    torch.manual_seed(0)
    data = DrawPatches(64, 5, even=even)(Data(target=torch.from_numpy(sphere(2048))))
    assert 512 <= len(data.pos) < 560
    for rows, target in zip(data.patch_index.T, data.target.split(256), strict=True):
        assert len(rows.unique()) == 64 and KDTree(target).query(data.pos[rows])[0].max() == 0
    gap = KDTree(data.pos).query(data.pos, 2)[0][:, 1]
    assert (gap.std() / gap.mean() < 0.2) == even


def test_inputs_come_in_the_shares_asked_for(sphere):
    torch.manual_seed(0)
    pair = Data(pos=torch.from_numpy(sphere(64, 1)), target=torch.from_numpy(sphere(256)))
    draw = TrainingSample(PairConfig(inputs={"poisson": 3, "random": 1}, noise=(0.01, 0.03), noisy=0.4), 4, None)
    samples = [draw(pair) for _ in range(400)]
    noise = np.array([data.pos.norm(dim=1).std() for data in samples])
    noisy = noise > 1e-4
    assert noisy.mean() == pytest.approx(0.4, abs=0.07)
    assert noise[noisy].mean() == pytest.approx(0.02, rel=0.1)
    drawn = [KDTree(data.target).query(data.pos)[0].max() == 0 for data in samples]
    assert np.mean(drawn, where=~noisy) == pytest.approx(0.25, abs=0.07)


def test_a_share_is_split_among_the_names_that_match():
    assert shape_weights(["a1", "a2", "b", "c"], {"a*": 1, "b": 1}).tolist() == [0.25, 0.25, 0.5, 0]
    with pytest.raises(ValueError, match="no training shape matches 'd'"):
        shape_weights(["a"], {"d": 1})
