"""Your own backbone, from stock PyG layers, as baseline, ReLPU- and ReLPU: `python examples/custom_backbone.py`."""

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MLP, EdgeConv

from relpu_pyg import create_model, ops, register_backbone
from relpu_pyg.models import Backbone, Output, Views, Wrap
from relpu_pyg.transforms import Patches


class Encoder(nn.Module):
    out_channels = 32

    def __init__(self) -> None:
        super().__init__()
        self.conv = EdgeConv(MLP([6, 32, self.out_channels], norm=None))

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        return self.conv(pos, ops.to_edge_index(ops.knn(pos, 8, batch).index))


@register_backbone("tiny")
class Tiny(Backbone):
    def __init__(self, wrap: Wrap, ratio: int) -> None:
        super().__init__()
        self.encoder = wrap(Encoder)  # One encoder or two, as the mode says.
        self.head = nn.Linear(self.encoder.out_channels, 3 * ratio)
        self.encoder.feeds(self.head)  # ReLPU then starts as the plain network does.

    def forward(self, views: Views) -> Output:
        return Output(*views.children(self.head(self.encoder(views)).view(-1, 3)))


def main() -> dict[str, list[float]]:
    torch.manual_seed(0)
    sphere = nn.functional.normalize(torch.randn(2048, 3), dim=1)
    batch = Batch.from_data_list([Patches()(Data(pos=sphere[:512], target=sphere))])
    curves: dict[str, list[float]] = {}
    for mode in ("baseline", "sequential", "parallel"):
        model = create_model("tiny", mode)
        optimizer = torch.optim.Adam(model.parameters(), 3e-3)
        for _ in range(30):
            optimizer.zero_grad()
            loss = model.loss(batch)["loss"]
            loss.backward()
            optimizer.step()
            curves.setdefault(mode, []).append(loss.item())
        print(f"{mode}: Chamfer loss {curves[mode][0]:.4f} -> {curves[mode][-1]:.4f}")
    return curves


if __name__ == "__main__":
    main()
