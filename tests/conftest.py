import os

import numpy as np
import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported, which PyG may cause.


@pytest.fixture
def sphere():
    """Points on the unit sphere: a randomly turned Fibonacci lattice, or independent samples."""

    def make(count, seed=0, even=True):
        rng = np.random.default_rng(seed)
        if not even:
            pos = rng.normal(size=(count, 3))
            return pos / np.linalg.norm(pos, axis=1, keepdims=True)
        z, angle = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - 5**0.5)
        pos = np.stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z], 1)
        return pos @ np.linalg.qr(rng.normal(size=(3, 3))).Q

    return make


@pytest.fixture
def sweep():
    """A LiDAR's returns, and their beams, 1.7 m above the ground of a yard whose walls are at several distances."""

    def make(degrees, heights=0, columns=600):
        beam, column = np.indices((len(degrees), columns)).reshape(2, -1)
        up, turn = np.radians(degrees)[beam], (column + 0.5) * 2 * np.pi / columns
        height = np.broadcast_to(heights, len(degrees))[beam]
        to_wall = np.array([9, 30, 5, 18, 12])[column * 5 // columns]
        to_ground = np.where(up < 0, (1.7 + height) / np.tan(np.maximum(-up, 1e-9)), np.inf)
        reach = np.minimum(to_wall, to_ground) + np.random.default_rng(0).normal(0, 0.005, len(up))
        return np.c_[reach * np.cos(turn), reach * np.sin(turn), height + reach * np.tan(up)], beam

    return make
