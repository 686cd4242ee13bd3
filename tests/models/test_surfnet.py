import pytest
import torch

from relpu_pyg import ops
from relpu_pyg.models import load_model
from relpu_pyg.models.surfnet.conv import SurfaceConv
from relpu_pyg.models.surfnet.fit import height
from relpu_pyg.models.surfnet.loss import Surface, cover_loss, projection_loss
from relpu_pyg.models.surfnet.neighborhoods import bridged, neighborhood
from relpu_pyg.ops import blocks
from relpu_pyg.ops.messages import pool_messages


@pytest.mark.parametrize(("k", "width", "features"), [(8, 32, 16), (7, 12, 3), (2, 40, 21)])
def test_fused_messages_match_message_passing(k, width, features):
    torch.manual_seed(0)
    conv, index = SurfaceConv(8, width, features).double(), torch.randint(30, (30, k))
    shapes = (30, width), (30, width), (features, 30, k), (4, 30, k)
    u, v, code, gate = (torch.randn(shape).double().requires_grad_() for shape in shapes)
    inputs = u, v, code, gate, conv.edge.weight, conv.probe
    fused = pool_messages(*inputs, index)
    plain = conv.pool_unfused(u, v, code, gate, index)
    upstream = [torch.randn_like(out) for out in plain]
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, upstream) for out in (fused, plain)))


@torch.no_grad()
def test_blocks_do_not_change_the_result(sphere, monkeypatch):
    model, pos = load_model("relpu-surfnet").double(), torch.from_numpy(sphere(300, even=False))
    record = []  # Seeds lie on lattices, where rounding could break a tie between two neighbours the other way.
    with ops.hold_graphs(record):
        dense = model(pos).pos
    surfels = model.backbone.estimate(model.views(pos)).surfels
    monkeypatch.setattr(blocks, "CPU_ROWS", 70)
    assert len(blocks.row_blocks(pos)) == 5
    torch.testing.assert_close(model.backbone.estimate(model.views(pos))[0], surfels)
    with ops.hold_graphs(record):
        assert (model(pos).pos - dense).norm(dim=1).max() < 1e-9


def test_bridges_reach_the_next_scan_line():
    along, line = torch.cartesian_prod(torch.arange(200.0), torch.arange(5.0)).T
    pos = torch.stack([along, 12 * line, 0 * line], 1)
    graph, others = neighborhood(pos, None, 16, pos.dtype), ops.knn(pos, 120).index[:, ::7]
    wider = bridged(graph, others, ((pos[others] - pos[:, None]) / graph.spacing[:, None, None]).permute(2, 0, 1), 4)
    crosses = (line[wider.index] != line[:, None])[(along > 30) & (along < 170)]
    assert not crosses[:, :16].any()
    assert crosses[:, 16:].float().mean() > 0.9
    torch.testing.assert_close(
        pos[:, None] + wider.offset.permute(1, 2, 0) * graph.spacing[:, None, None], pos[wider.index]
    )


def test_cover_loss_counts_only_gross_errors():
    grid = torch.cartesian_prod(torch.arange(10.0), torch.arange(10.0), torch.zeros(1))
    batch, lift = torch.zeros(100, dtype=torch.long), torch.tensor([0, 0, 1.0])
    surface = Surface(grid, grid, batch, 1.0)
    assert cover_loss(grid + 0.5 * lift, batch, surface) == 0
    assert cover_loss(grid + lift, batch, surface).item() == pytest.approx((0.1**2 + 0.4**2) / 2)


def test_least_squares_recovers_a_quadric():
    torch.manual_seed(0)
    quadric, (x, y) = torch.randn(6, 5).double(), torch.randn(2, 5, 16).double()
    local = torch.stack([x, y, height(quadric[..., None], x, y)])
    zero = torch.zeros_like(quadric)
    torch.testing.assert_close(ops.fit_quadrics(local, torch.rand_like(x), zero, zero), quadric)


def test_projection_loss_is_the_distance_to_the_surface(sphere):
    samples, batch = torch.from_numpy(sphere(20_000)), torch.zeros(50, dtype=torch.long)
    surface = Surface(samples, samples, torch.zeros(20_000, dtype=torch.long), 1.0)
    query = torch.from_numpy(sphere(50, even=False))[None].expand(2, -1, -1)
    distance, _ = projection_loss(query, query * torch.tensor([1.1, 0.8])[:, None, None], batch, surface)
    assert distance.tolist() == pytest.approx([0.1, 0.2], abs=1e-3)


@torch.no_grad()
def test_surfels_turn_with_the_cloud_and_their_areas_add_up(sphere):
    model, pos = load_model("relpu-surfnet"), torch.from_numpy(sphere(1000, even=False))
    turn = torch.linalg.qr(torch.randn(3, 3, generator=torch.Generator().manual_seed(0)).double()).Q
    before, after = (model.backbone.estimate(model.views(points))[0] for points in (pos, pos @ turn))
    torch.testing.assert_close(after.frame, before.frame @ turn.float(), atol=2e-3, rtol=0)
    torch.testing.assert_close(after.cell_area(), before.cell_area(), atol=0, rtol=2e-3)
    assert before.cell_area().sum() == pytest.approx(4 * torch.pi, rel=0.06)
