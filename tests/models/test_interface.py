"""A user's own backbone of each kind, from Python and through the command."""

import textwrap

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from torch import nn

from relpu_pyg import Upsampler, create_model, io, list_models, upsample
from relpu_pyg.cli import main
from relpu_pyg.evaluation.model import Shape, network_method, score_method
from relpu_pyg.models import Backbone, Cells, Output, ReLPU, load_model, registry, save_model


class WholeCloud(Backbone):
    """Children a fixed step from their parent, in the units that a backbone of whole clouds is given."""

    patch_size = None

    def __init__(self, wrap, ratio):
        super().__init__()
        self.offset = nn.Parameter(0.5 * torch.tensor([[1.0, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]]))

    def forward(self, views):
        return Output(*views.children(self.offset.repeat(len(views.pos), 1)))


class Direct(Backbone):
    """Puts each cell's children on top of its point, lifted by a feature. The upper cells are three times as large."""

    patch_size, fills_directly, evening = None, True, 1

    def __init__(self, wrap, ratio):
        super().__init__()
        self.lift = nn.Parameter(torch.tensor(0.25))

    def describe_tile(self, views):
        z = views.pos[:, 2]
        return Cells(1 + 2 * (z > 0).double(), torch.ones_like(z), features={"area": self.lift * views.pos})

    def fill_tile(self, tile, network):
        return (tile.pos + tile.features["area"]).repeat_interleave(tile.count, 0)[: tile.own_count]


def test_a_whole_cloud_backbone_upsamples_as_its_forward_does_in_any_units(sphere):
    model, pos = ReLPU(WholeCloud, "whole"), sphere(500)
    expected = model(torch.from_numpy(pos)).pos.detach().numpy()
    found = (upsample(pos * 80 + 4e6, model=model) - 4e6) / 80
    assert KDTree(found).query(expected)[0].max() < 1e-5 and len(found) == 2000
    step = KDTree(pos).query(found)[0]
    assert step == pytest.approx(0.5 * np.sqrt(4 * np.pi / 500 / 12), rel=0.1)


@pytest.mark.parametrize("ratio", [2.5, 11])
def test_a_whole_cloud_backbone_gives_any_count_over_tiles(sphere, ratio):
    pos = sphere(4000)
    dense = Upsampler(ReLPU(WholeCloud, "whole"))(pos, ratio, tile_points=1024)
    assert len(np.unique(dense, axis=0)) == 4000 * ratio
    assert KDTree(dense).query(pos)[0].max() < 0.02 and np.abs(np.linalg.norm(dense, axis=1) - 1).max() < 0.02


def test_a_backbone_can_describe_and_fill_by_itself(sphere):
    dense = Upsampler(ReLPU(Direct, "direct"))(sphere(4000), tile_points=1024)
    assert np.linalg.norm(dense, axis=1) == pytest.approx(1.25)
    assert len(dense) == 16_000 and (dense[:, 2] > 0).mean() == pytest.approx(0.75, abs=0.002)


def test_forward_and_scoring_take_the_users_path_on_duplicates_and_strays(sphere):
    model, clean = load_model("relpu-surfnet-fast"), sphere(400, even=False)
    pos = np.concatenate([clean, clean[:300], [[9, 9, 9]]])
    dense = upsample(pos, model=model)
    with torch.no_grad():
        np.testing.assert_allclose(model(torch.from_numpy(pos)).pos, dense, atol=1e-12)
    assert score_method(network_method(model), [Shape("ball", pos, dense, None)])["ball"]["cd_raw"] == 0


@pytest.mark.parametrize("options", [{}, {"spacing": 0.05, "confidence": True}])
def test_a_callers_autocast_changes_nothing(sphere, options):
    cloud = io.Cloud(sphere(400))
    with torch.autocast("cpu"):
        within = upsample(cloud, model="relpu-surfnet-fast", **options)
    assert np.array_equal(within.pos, upsample(cloud, model="relpu-surfnet-fast", **options).pos)


def test_an_installed_backbone_reaches_the_command(tmp_path, monkeypatch, sphere):
    source = """
        import torch
        from relpu_pyg.models import Backbone, Output

        class Still(Backbone):
            def __init__(self, wrap, ratio):
                super().__init__()
                self.offset = torch.nn.Parameter(1e-3 * torch.randn(ratio, 3))

            def forward(self, views):
                return Output(*views.children(self.offset.repeat(len(views.pos), 1)))
    """
    (tmp_path / "their_package.py").write_text(textwrap.dedent(source))
    (record := tmp_path / "their_package-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: their-package\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[relpu_pyg.backbones]\nstill = their_package:Still\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_BACKBONES", dict(registry._BACKBONES))
    assert "still" in list_models()
    save_model(create_model("still"), "still.safetensors")
    del registry._BACKBONES["still"]
    np.save("in.npy", pos := sphere(300))
    assert main(["upsample", "in.npy", "out.npy", "--model", "still.safetensors"]) == 0
    distance, _ = KDTree(pos).query(io.read("out.npy").pos)
    assert len(distance) == 1200 and distance.max() < 0.01
