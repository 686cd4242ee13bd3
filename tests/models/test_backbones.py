import pytest
import torch
from torch_geometric.data import Batch, Data

from relpu_pyg import create_encoder, create_model, ops, transforms
from relpu_pyg.models import warm_start
from relpu_pyg.models.views import patch_views


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("name", "baseline", "extra_encoder", "widening"),
    [
        ("mpu", 76_155, 17_016, 33_792),
        ("pugcn", 75_971, 28_352, 12_352),
        ("dispu", 1_046_966, 58_128, 122_880),
        ("pucrn", 847_145, 523_392, 122_880),
        ("punet", 814_307, 408_032, 265_216),
        ("pointnet", 961_795, 887_296, 65_536),
        ("pointnet2", 1_016_611, 942_112, 65_536),
        ("pointnet2_msg", 1_779_911, 1_705_412, 65_536),
    ],
)
def test_parameter_counts(name, baseline, extra_encoder, widening):
    assert count(create_model(name, "baseline")) == baseline
    assert count(create_model(name, "sequential")) == baseline + widening
    assert count(create_model(name, "parallel")) == baseline + widening + extra_encoder
    assert count(create_model(name, "baseline", width=1.3)) == pytest.approx(1.69 * baseline, rel=0.05)


@pytest.mark.parametrize("name", ["mpu", "pugcn", "dispu", "pucrn", "punet"])
def test_outputs_follow_the_input_units_and_children_differ(name):
    model, pos = create_model(name, ratio=6, width=0.5).eval(), torch.rand(40, 3, dtype=torch.float64)
    out = model(pos).pos
    torch.testing.assert_close((model(pos * 250 + 4e6).pos - 4e6) / 250, out, atol=1e-4, rtol=0)
    assert len(out.unique(dim=0)) == 240


def test_punet_first_level_keeps_its_rows():
    encoder, pos, batch = create_encoder("punet"), torch.rand(60, 3) * 0.2, torch.zeros(60, dtype=torch.long)
    order = torch.cat([torch.zeros(1, dtype=torch.long), 1 + torch.randperm(59)])  # Sampling starts at row 0.
    torch.testing.assert_close(encoder(pos[order], batch), encoder(pos, batch)[order])


def test_gradient_matches_finite_differences_on_held_graphs():
    model, pos, record = create_model("pucrn", width=0.125).double().eval(), torch.rand(300, 3).double(), []
    patches, direction = ops.knn(pos, 20).index[:2], torch.randn_like(pos)

    def value(points):
        with ops.hold_graphs(record):
            return model(points, patches=patches).pos.square().sum()

    (gradient,) = torch.autograd.grad(value(pos.requires_grad_()), pos)
    slope = (value(pos + 1e-7 * direction) - value(pos - 1e-7 * direction)) / 2e-7
    assert slope.item() == pytest.approx((gradient * direction).sum().item(), rel=1e-4)


def two_shapes(fusion):
    pos, batch = torch.rand(100, 3) * 7, torch.tensor([0] * 60 + [1] * 40)
    patches = ops.knn(pos, 20, batch).index[[0, 1, 2, 60, 61]]
    return pos, batch, patches, patch_views(pos, batch, torch.tensor([3, 2]), patches, fusion)


def test_fusion_by_point_links_each_point_to_itself_through_all_stages():
    pos, batch, patches, views = two_shapes("point")
    _, center, radius = transforms.unit_ball(pos, batch)
    torch.testing.assert_close(views.restore(views.pos, views.batch), pos[patches.flatten()])
    for _ in range(3):
        shape = batch[patches[:, 0]][views.batch]
        linked = views.segment_pos[views.match] * radius[shape] + center[shape]
        owners = views.owner[views.match]
        torch.testing.assert_close(linked, views.restore(views.pos, views.batch)[owners])
        parents = views.segment_batch[views.match]
        views = views.grow(0.1 * torch.randn(2 * len(views.pos), 3))
        assert torch.equal(views.segment_batch[views.match], parents.repeat_interleave(2))


def test_fusion_by_row_pairs_a_patch_with_one_segment_of_its_shape():
    *_, views = two_shapes("row")
    assert views.match.view(5, 20).tolist() == [list(range(20 * s, 20 * s + 20)) for s in (0, 1, 2, 4, 3)]


def test_batched_patch_loss_is_the_mean_of_the_shapes():
    model, cut = create_model("mpu", width=0.25), transforms.Patches(32, 2)
    shapes = [cut(Data(pos=dense[:80], target=dense)) for dense in torch.rand(2, 320, 3)]
    alone = [model.loss(Batch.from_data_list([shape]))["loss"] for shape in shapes]
    torch.testing.assert_close(model.loss(Batch.from_data_list(shapes))["loss"], sum(alone) / 2)


def test_warm_start_keeps_the_function_and_unties_the_encoders():
    trained, model = (create_model("pucrn", mode, width=0.125).eval() for mode in ("sequential", "parallel"))
    warm_start(model, trained)
    pos = torch.rand(300, 3)
    assert torch.equal(model(pos).pos, trained(pos).pos)
    assert count(model) > count(trained)
    with pytest.raises(ValueError, match="cannot start"):
        warm_start(trained, model)
    with pytest.raises(ValueError, match="cannot start"):
        warm_start(model, create_model("pucrn", "baseline", width=0.25))


def test_punet_joint_loss():
    model, dense = create_model("punet", "baseline", width=0.25), torch.rand(128, 3)
    data = Batch.from_data_list([Data(pos=dense[:32], target=dense)], follow_batch=["target"])
    terms = model.loss(data)
    last = "backbone.head.2"
    penalty = sum(p.square().sum() / 2 for name, p in model.named_parameters() if not name.startswith(last))
    torch.testing.assert_close(terms["loss"], 100 * terms["emd"] / 3 + terms["repulsion"] + 1e-5 * penalty)
    with pytest.raises(ValueError, match="2 target points"):
        create_model("punet", ratio=2, width=0.25).loss(data)
