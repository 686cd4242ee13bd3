"""What the built-in encoders share."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from relpu_pyg.nn.graph import Graph
from relpu_pyg.nn.linear import reset_children


class Encoder(nn.Module):
    """Features for each point of a batch of clouds. A subclass implements `encode` and `_add_inputs`."""

    #: The width of the features that go in beside the coordinates.
    in_channels: int = 0
    out_channels: int

    def forward(
        self,
        pos: Tensor | Data,
        batch: Tensor | None = None,
        x: Tensor | None = None,
        edge_index: Graph | None = None,
        **known: Any,
    ) -> Tensor:
        """Features `[N, out_channels]`.

        Args:
            pos: Coordinates `[N, 3]`; or a `Data` or `Batch`, which brings its `batch` and, if any is read, its `x`.
            batch: Each point's cloud `[N]`, sorted. By default there is one cloud.
            x: Features `[N, in_channels]`, such as colour.
            edge_index: A graph to use, in place of their own searches, in all the layers that read every point.
            known: What a backbone has worked out already, and its encoder would otherwise repeat.
        """
        if isinstance(pos, Data):
            pos, batch, x = pos.pos, pos.batch, pos.x if self.in_channels else None
        if batch is None:
            batch = torch.zeros_like(pos[:, 0], dtype=torch.long)
        if x is None:
            x = pos[:, :0]
        if x.dim() != 2 or x.shape[1] != self.in_channels:
            raise ValueError(f"the encoder was made with in_channels={self.in_channels}, and x is {list(x.shape)}")
        return self.encode(pos, batch, x, edge_index, **known)

    def encode(self, pos: Tensor, batch: Tensor, x: Tensor, edge_index: Graph | None) -> Tensor:
        """As `forward`, where `x` may have no columns."""
        raise NotImplementedError

    def add_inputs(self, count: int, zero: bool) -> None:
        """Read `count` more features. With `zero` weights for them, a trained encoder keeps its output."""
        self.in_channels += count
        self._add_inputs(count, zero)

    def _add_inputs(self, count: int, zero: bool) -> None:
        raise NotImplementedError

    def reset_parameters(self) -> None:
        reset_children(self)

    def extra_repr(self) -> str:
        return f"in_channels={self.in_channels}, out_channels={self.out_channels}"
