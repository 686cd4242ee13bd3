"""The message-passing layer of `surfnet`."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import degree

from relpu_pyg import ops
from relpu_pyg.nn.dense import LayerNorm, Linear
from relpu_pyg.nn.linear import reset_children
from relpu_pyg.ops.blocks import join_blocks
from relpu_pyg.ops.messages import GATES, can_fuse, pool_messages

#: The spread of the first weights on a geometric code. It is above torch's, so that geometry leads from the start.
CODE_WEIGHT_STD = 0.4
#: The spread of the first probe, at which all edges score about the same.
PROBE_STD = 0.1


class SurfaceConv(MessagePassing):
    """A residual graph layer whose only work for each edge is one linear map of a short geometric code.

    With h_ij = ReLU(U x_j + V x_i + W code_ij), node i receives four means of h_ij, each weighted by a learned
    linear function of the code, and so sees on which side each message came from. A residual MLP follows.
    """

    def __init__(self, channels: int, hidden: int, code_channels: int) -> None:
        super().__init__(aggr="sum", node_dim=0)
        self.norm = LayerNorm(channels)
        self.source = Linear(channels, hidden, bias=False)
        self.target = Linear(channels, hidden)
        self.edge = nn.Linear(code_channels, hidden, bias=False)
        self.gate = nn.Linear(code_channels, GATES)
        self.probe = nn.Parameter(torch.randn(hidden) * PROBE_STD)
        self.mix = Linear(GATES * hidden, channels)
        # The identity keeps the numbers that the layers have in weights files.
        self.mlp = nn.Sequential(
            LayerNorm(channels),
            Linear(channels, 2 * channels, relu=True),
            nn.Identity(),
            Linear(2 * channels, channels),
        )
        self._reset_code_weights()

    def reset_parameters(self) -> None:
        reset_children(self)
        nn.init.normal_(self.probe, std=PROBE_STD)
        self._reset_code_weights()

    def _reset_code_weights(self) -> None:
        nn.init.normal_(self.edge.weight, std=CODE_WEIGHT_STD)
        nn.init.normal_(self.gate.weight, std=CODE_WEIGHT_STD)

    def sources(self, *blocks: Tensor) -> Tensor:
        """U x, for all nodes."""
        return join_blocks([self.source(self.norm(x)) for x in blocks])

    def forward(
        self, x: Tensor, u: Tensor, index: Tensor, code: Tensor, weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """New features `[N, C]` and edge scores `[N, k]` of any N nodes.

        `index [N, k]` holds rows of the `sources` u. The edges have `code [F, N, k]` and `weight [N, k]`.
        """
        v = self.target(self.norm(x))
        gate = torch.addmm(self.gate.bias[:, None], self.gate.weight, code.flatten(1)).unflatten(1, index.shape)
        if weight is not None:
            gate = gate.mul_(weight)
        if u.dtype == code.dtype and can_fuse(u):
            pooled, score = pool_messages(u, v, code, gate, self.edge.weight, self.probe, index)
        else:
            # An encoder reads no score, and DDP needs a gradient for every parameter.
            v = v + 0 * self.probe.to(v.dtype)
            pooled, score = self.pool_unfused(u, v, code, gate, index)
        return self._update(x.add(self.mix(pooled.flatten(1)), alpha=1 / index.shape[1])), score

    def pool_unfused(self, u: Tensor, v: Tensor, code: Tensor, gate: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """The reference of `ops.messages.pool_messages`."""
        hidden = self._hidden(ops.gather(u, index), v[:, None], code.permute(1, 2, 0))  # [N, k, hidden]
        return gate.transpose(0, 1) @ hidden, hidden @ self.probe

    def on_edges(self, x: Tensor, edge_index: Tensor, code: Tensor) -> Tensor:
        """New features for a graph of any degree, whose edges have `code [E, F]`."""
        pooled = self.propagate(edge_index, u=self.sources(x), v=self.target(self.norm(x)), code=code)
        edges = degree(edge_index[1], x.shape[0], x.dtype).clamp(min=1)
        return self._update(x + self.mix(pooled) / edges[:, None])

    def message(self, u_j: Tensor, v_i: Tensor, code: Tensor) -> Tensor:
        return (self.gate(code)[:, :, None] * self._hidden(u_j, v_i, code)[:, None]).flatten(1)

    def _hidden(self, u_j: Tensor, v_i: Tensor, code: Tensor) -> Tensor:
        return (u_j + v_i + self.edge(code)).relu()

    def _update(self, x: Tensor) -> Tensor:
        return x + self.mlp(x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source.in_features}, hidden={self.source.out_features})"
