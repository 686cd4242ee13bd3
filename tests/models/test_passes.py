import pytest
import torch
from scipy.spatial import KDTree
from torch import nn

from relpu_pyg import create_model
from relpu_pyg.models import Backbone, Output, ReLPU, Tile, passes


class Scatter(Backbone):
    """Children a hundredth of the patch's radius from their parent, so the right answer is known."""

    patch_size = 64

    def __init__(self, wrap, ratio):
        super().__init__()
        self.offset = nn.Parameter(0.01 * nn.functional.normalize(torch.randn(ratio, 3), dim=1))
        self.shape_sizes = []

    def forward(self, views):
        self.shape_sizes.append(len(views.segment_pos))
        return Output(*views.children(self.offset.repeat(len(views.pos), 1)))


def fill(model, pos, count, seed=0):
    counts = torch.zeros(len(pos), dtype=torch.long).index_fill(0, torch.tensor(0), count)
    return model.fill_tile(Tile(pos, torch.arange(len(pos)), {}, counts, pos[:, 0], len(pos), count / len(pos), seed))


def sphere(count):
    torch.manual_seed(0)
    return nn.functional.normalize(torch.randn(count, 3, dtype=torch.float64), dim=1)


@pytest.mark.parametrize(("size", "count"), [(8, 9), (8, 500), (65, 260), (700, 1751), (300, 4800), (9000, 36_000)])
def test_any_count_stays_on_the_input_and_covers_it(size, count):
    pos, model = sphere(size), ReLPU(Scatter, "scatter")
    out = (fill(model, pos * 30 + 5e6, count) - 5e6) / 30
    assert out.dtype == torch.float64
    assert len(out.unique(dim=0)) == count
    assert KDTree(pos).query(out)[0].max() < 0.04
    assert KDTree(out).query(pos)[0].max() < 0.04
    assert max(model.backbone.shape_sizes) <= passes.SHAPE_POINTS


def test_a_real_network_is_reproducible_and_seeded():
    pos = sphere(300).float()
    model = create_model("mpu", width=0.25).eval()
    nn.init.normal_(model.backbone.expand.lin.weight, std=0.1)  # The columns that read the segments start at zero.
    first, again, other = (fill(model, pos, 1200, seed) for seed in (0, 0, 1))
    assert first.dtype == torch.float32
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    with pytest.raises(ValueError, match="ratio 1 cannot"):
        fill(create_model("mpu", ratio=1), pos, 1200)
