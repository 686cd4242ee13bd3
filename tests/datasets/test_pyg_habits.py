"""Pairs under PyG's own transforms and loader."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.loader import DataLoader

from relpu_pyg import create_model, transforms
from relpu_pyg.datasets.pairs import Pairs, Table


def pairs(**arguments):
    """Each input is the start of its target, and the sizes differ."""
    targets = [np.random.default_rng(size).random((4 * size, 3), np.float32) + 2 for size in (30, 45)]
    return Pairs(Table(Path(), ["a", "b"], [target[: len(target) // 4] for target in targets], targets), **arguments)


@pytest.mark.parametrize("argument", ["transform", "pre_transform"])
@pytest.mark.parametrize(
    "move",
    [
        T.RandomRotate((20, 160), axis=1),
        T.NormalizeScale(),
        T.NormalizeRotation(),
        T.RandomFlip(0, p=1),
        T.RandomScale((2, 3)),
        T.RandomShear(0.5),
        T.Compose([T.Center(), T.Compose([T.RandomRotate(90)]), transforms.RandomRotation()]),
    ],
    ids=lambda move: type(move).__name__,
)
def test_a_move_takes_the_target_along(move, argument):
    torch.manual_seed(0)
    data = pairs(**{argument: move})[1]
    assert (data.pos - pairs()[1].pos).abs().max() > 0.01
    assert data.target.shape == (180, 3)
    torch.testing.assert_close(data.target[:45], data.pos)


def test_jitter_is_noise_on_the_input_alone():
    data, clean = pairs(transform=T.RandomJitter(0.1))[0], pairs()[0]
    assert torch.equal(data.target, clean.target) and not torch.equal(data.pos, clean.pos)


def test_a_pre_transform_runs_once_and_its_result_cannot_be_spoilt():
    data = pairs(pre_transform=T.RandomRotate(180))
    first = data[1].pos.clone()
    data[1].pos.zero_()
    assert torch.equal(data[1].pos, first) and torch.equal(data[[1]][0].pos, first)


def test_pairs_batch_without_follow_batch():
    (batch,), model = DataLoader(pairs(), batch_size=2), create_model("mpu", "baseline", width=0.125)
    assert batch.target_batch.tolist() == [0] * 120 + [1] * 180
    alone = [model.loss(data)["loss"] for data in pairs()]
    torch.testing.assert_close(model.loss(batch)["loss"], sum(alone) / 2)
