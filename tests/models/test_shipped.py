"""A ceiling on each shipped model's error, on a torus: a shape whose true surface is a formula."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from relpu_pyg import ops, upsample
from relpu_pyg.models import describe_weights, list_pretrained
from relpu_pyg.models.checkpoint import weights_path

MODES = {"plain": "baseline", "relpu": "parallel"}
RING, TUBE = 0.7, 0.3
#: About a fifth above what was measured: the mean distance from the surface, and the largest hole, times 1,000.
CEILINGS = {
    "relpu-surfnet": (0.125, 48),
    "relpu-surfnet-fast": (0.105, 54),
    "plain-mpu": (1.8, 62),
    "relpu-mpu": (1.8, 56),
    "plain-pugcn": (1.55, 54),
    "relpu-pugcn": (1.55, 54),
    "plain-pucrn": (1.3, 52),
    "relpu-pucrn": (1.3, 50),
    "plain-dispu": (1.2, 48),
    "relpu-dispu": (1.25, 52),
    "plain-punet": (6.1, 64),
    "relpu-punet": (5.9, 66),
}


def torus(count, seed):
    rng = np.random.default_rng(seed)
    around, along, chance = rng.random((3, 8 * count)) * [[2 * np.pi], [2 * np.pi], [RING + TUBE]]
    reach = RING + TUBE * np.cos(around)
    pos = np.stack([reach * np.cos(along), reach * np.sin(along), TUBE * np.sin(around)], 1)[chance < reach]
    return pos[ops.poisson_disk(torch.from_numpy(pos), count).numpy()]


def errors(name):
    dense = upsample(torus(1024, 0), model=name)
    x, y, z = dense.T
    off_surface = np.abs(np.hypot(np.hypot(x, y) - RING, z) - TUBE)
    return 1000 * off_surface.mean(), 1000 * KDTree(dense).query(torus(4096, 1))[0].max()


@pytest.mark.parametrize("name", sorted(set(list_pretrained()) - {"relpu-raynet"}))
def test_accuracy(name):
    assert np.less(errors(name), CEILINGS[name]).all()


@pytest.mark.parametrize(
    "name", [name for name in list_pretrained() if not name.endswith(("surfnet", "fast", "raynet"))]
)
def test_a_published_backbone_is_what_its_name_says_and_has_its_card(name):
    kind, backbone = name.split("-")
    stored = describe_weights(name)
    assert (stored["model"]["name"], stored["model"]["mode"]) == (backbone, MODES[kind])
    assert stored["card"]["license"] == "MIT"
    card = weights_path(name).with_name("MODEL_CARD.md").read_text("utf-8")
    (row,) = [line for line in card.splitlines() if line.startswith(f"| `{name}` |")]
    assert f"| {stored['card']['steps']:,} | {stored['card']['cpu_seconds'] / 60:.0f} |" in row
