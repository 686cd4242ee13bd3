"""The message-passing layer of `surfnet`."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from relpu_pyg import ops
from relpu_pyg.ops.messages import GATES, can_fuse, pool_messages


class SurfaceConv(MessagePassing):
    """A residual graph layer whose only work for each edge is one linear map of a short geometric code.

    With h_ij = ReLU(U x_j + V x_i + W code_ij), node i receives four means of h_ij, each weighted by a learned
    linear function of the code, and so sees on which side each message came from. A residual MLP follows.
    """

    def __init__(self, channels: int, hidden: int, code_channels: int) -> None:
        super().__init__(aggr=None, node_dim=0)
        self.norm = nn.LayerNorm(channels)
        self.source = nn.Linear(channels, hidden, bias=False)
        self.target = nn.Linear(channels, hidden)
        self.edge = nn.Linear(code_channels, hidden, bias=False)
        self.gate = nn.Linear(code_channels, GATES)
        self.probe = nn.Parameter(torch.randn(hidden) * 0.1)
        self.mix = nn.Linear(GATES * hidden, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 2 * channels), nn.ReLU(True), nn.Linear(2 * channels, channels)
        )
        nn.init.normal_(self.edge.weight, std=0.4)
        nn.init.normal_(self.gate.weight, std=0.4)

    def sources(self, x: Tensor) -> Tensor:
        """U x, for all nodes."""
        return self.source(self.norm(x))

    def forward(
        self, x: Tensor, u: Tensor, index: Tensor, code: Tensor, weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """New features `[N, C]` and edge scores `[N, k]` of any N nodes.

        `index [N, k]` holds rows of the `sources` u. The edges have `code [F, N, k]` and `weight [N, k]`.
        """
        v = self.target(self.norm(x))
        gate = torch.addmm(self.gate.bias[:, None], self.gate.weight, code.flatten(1)).unflatten(1, index.shape)
        gate = gate if weight is None else gate * weight
        if u.dtype == code.dtype and can_fuse(u):
            pooled, score = pool_messages(u, v, code, gate, self.edge.weight, self.probe, index)
        else:
            pooled, score = self.propagate(ops.to_edge_index(index), u=u, v=v, code=code, gate=gate)
        x = torch.add(x, self.mix(pooled.flatten(1)), alpha=1 / index.shape[1])
        return x + self.mlp(x), score

    def message(self, u_j: Tensor, v: Tensor, code: Tensor) -> Tensor:
        edge = self.edge(code.permute(1, 2, 0))
        return (u_j.view_as(edge) + v[:, None] + edge).relu()

    def aggregate(self, inputs: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
        return gate.transpose(0, 1) @ inputs, inputs @ self.probe
