"""`create_encoder`: other features, trained weights, given graphs, and the three ways of tracing."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer

from relpu_pyg import create_encoder, create_model, list_models, nn, ops
from relpu_pyg.models import load_model, save_model

every_encoder = pytest.mark.parametrize("name", list_models())
pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")


def options(name):
    return {"channels": 16, "hidden": 16} if name == "surfnet" else {"width": 0.125}


def small(name, **arguments):
    torch.manual_seed(0)
    return create_encoder(name, **arguments, **options(name)).eval()


def clouds(*sizes):
    return torch.rand(sum(sizes), 3) / 2, torch.repeat_interleave(torch.tensor(sizes))


@every_encoder
def test_features_go_in_beside_the_coordinates(name):
    encoder, (pos, batch), x = small(name, in_channels=2), clouds(45, 21), torch.rand(66, 2, requires_grad=True)
    out = encoder(pos, batch, x)
    assert out.shape == (66, encoder.out_channels)
    (gradient,) = torch.autograd.grad(out[:45].sum(), x)
    assert gradient[:45].any(0).all() and not gradient[45:].any()
    assert_close(encoder(pos[:45], x=x[:45]), out[:45], atol=1e-4, rtol=1e-4)
    assert torch.equal(encoder(Batch.from_data_list([Data(x[:45], pos=pos[:45]), Data(x[45:], pos=pos[45:])])), out)
    with pytest.raises(ValueError, match="in_channels=2"):
        encoder(pos, batch)


@every_encoder
def test_trained_weights_keep_their_output_when_features_are_added(name, tmp_path):
    save_model(model := create_model(name, "baseline", **options(name)).eval(), tmp_path / "mine.safetensors")
    trained = next(module.local for module in model.modules() if hasattr(module, "local"))
    encoder, (pos, batch) = create_encoder(name, 4, tmp_path / "mine.safetensors").eval(), clouds(45, 21)
    assert_close(encoder(pos, batch, torch.randn(66, 4)), trained(pos, batch), atol=1e-4, rtol=1e-4)


def test_pretrained_takes_the_shipped_weights():
    shipped = load_model("relpu-surfnet").backbone.encoder.local
    assert_close(create_encoder("surfnet", pretrained=True).state_dict(), shipped.state_dict())
    with pytest.raises(ValueError, match="no weights of pointnet are shipped"):
        create_encoder("pointnet", pretrained=True)
    with pytest.raises(ValueError, match="weights of surfnet, not of mpu"):
        create_encoder("mpu", pretrained="relpu-surfnet")


@pytest.mark.parametrize("name", ["pucrn", "surfnet"])
def test_an_encoder_given_its_own_graph_gives_its_own_result(name):
    encoder, (pos, batch) = small(name), clouds(45, 21)
    edge_index = ops.to_edge_index(nn.knn_graph(pos, 16, batch, loop=True).index)
    assert_close(encoder(pos, batch, edge_index=edge_index), encoder(pos, batch), atol=1e-4, rtol=1e-4)


class Regressor(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, x, edge_index, batch):
        return self.encoder(x, batch, edge_index=edge_index).sum(1)


@pytest.mark.parametrize("name", sorted(set(list_models()) - {"pointnet"}))
def test_the_explainer_finds_edges_of_the_explained_points_own_cloud(name):
    model, (pos, batch) = Regressor(small(name)), clouds(30, 20)
    edge_index = ops.to_edge_index(nn.knn_graph(pos, 5, batch).index)
    task = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(epochs=3), "model", task, edge_mask_type="object")
    mask = explainer(pos, edge_index, index=0, batch=batch).edge_mask
    assert mask[edge_index[1] == 0].any() and not mask[batch[edge_index[1]] == 1].any()


@every_encoder
@torch.no_grad()
def test_a_trace_is_right_on_other_clouds(name):
    encoder = small(name)
    traced, other = torch.jit.trace(encoder, clouds(45, 21), check_trace=False), clouds(30, 50, 25)
    assert_close(traced(*other), encoder(*other), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["mpu", "pugcn", "pucrn", "punet", "surfnet"])
@torch.no_grad()
def test_an_export_is_right_on_other_clouds(name):
    encoder, points = small(name), {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(encoder, clouds(45, 21), dynamic_shapes=(points, points)).module()
    other = clouds(30, 50, 25)
    assert_close(exported(*other), encoder(*other), atol=1e-4, rtol=1e-4)


@every_encoder
def test_it_compiles_to_one_graph(name):
    torch.compiler.reset()
    encoder, (pos, batch) = small(name), clouds(45, 21)
    compiled = torch.compile(encoder, backend="eager", fullgraph=True)
    for points in (pos, pos.flip(0)):
        assert_close(compiled(points, batch), encoder(points, batch), atol=1e-4, rtol=1e-4)


def test_a_whole_model_refuses_to_be_traced():
    model = create_model("mpu", width=0.125).requires_grad_(False)
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit.trace(lambda pos: model(pos).pos, torch.rand(40, 3))
