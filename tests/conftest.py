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
