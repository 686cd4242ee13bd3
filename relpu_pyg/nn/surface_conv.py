"""The message-passing layer of `surfnet`."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from relpu_pyg import ops
from relpu_pyg.ops.messages import GATES, pool_messages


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

    def forward(self, x: Tensor, index: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
        """New features `[N, C]` and edge scores `[N, k]`, from neighbours `index [N, k]`, `code [F, N, k]`."""
        y, code = self.norm(x), code.flatten(1)
        u, v, edge = self.source(y), self.target(y), self.edge(code.T).unflatten(0, index.shape)
        gate = torch.addmm(self.gate.bias[:, None], self.gate.weight, code).T.unflatten(0, index.shape)
        if x.is_cpu and u.dtype == x.dtype and not torch.compiler.is_compiling():
            pooled, score = pool_messages(u, v, edge, gate, self.probe, index)
        else:
            pooled, score = self.propagate(ops.to_edge_index(index), u=u, v=v, edge=edge, gate=gate)
        x = torch.add(x, self.mix(pooled.flatten(1)), alpha=1 / index.shape[1])
        return x + self.mlp(x), score

    def message(self, u_j: Tensor, v: Tensor, edge: Tensor) -> Tensor:
        return (u_j.view_as(edge) + v[:, None] + edge).relu()

    def aggregate(self, inputs: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
        return gate.mT @ inputs, inputs @ self.probe
