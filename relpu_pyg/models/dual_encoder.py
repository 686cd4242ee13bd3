"""ReLPU's pair of encoders."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from relpu_pyg import ops
from relpu_pyg.models.views import Views

Mode = Literal["baseline", "sequential", "parallel"]


class DualEncoder(nn.Module):
    """A backbone's encoder as the mode wants it.

    `baseline` reads the local graph alone. `parallel` (ReLPU) adds a second encoder, with its own weights, over the
    Average Segments, and concatenates the two. `sequential` (ReLPU-) runs one encoder over both.
    """

    def __init__(self, make: Callable[[], Any], mode: Mode) -> None:
        super().__init__()
        self.mode = mode
        self.local: Any = make()
        self.segment = make() if mode == "parallel" else None
        self.out_channels: int = self.local.out_channels * (1 if mode == "baseline" else 2)
        #: The layers that read the output, each with the column of its input at which the local features end.
        self.readers: list[tuple[nn.Linear, int]] = []

    @torch.no_grad()
    def feeds(self, layer: nn.Module, first_column: int = 0) -> None:
        """Declare a linear layer whose input holds this encoder's output from `first_column` on.

        Its columns that read the segments are set to zero, so ReLPU starts as the plain network does. With random
        columns it spends its first steps on unlearning them. Call this after any other initialisation.
        """
        if not isinstance(layer, nn.Linear):
            raise TypeError(f"an encoder feeds a torch.nn.Linear, not a {type(layer).__name__}")
        end_of_local = first_column + self.local.out_channels
        layer.weight[:, end_of_local : first_column + self.out_channels] = 0
        self.readers.append((layer, end_of_local))

    def forward(
        self, views: Views, local_known: Mapping[str, Any] | None = None, segment_known: Mapping[str, Any] | None = None
    ) -> Tensor:
        """Features `[N, out_channels]` of the local rows. Each encoder is called as `(pos, batch, **known)`."""
        local_known, segment_known = local_known or {}, segment_known or {}
        if self.mode == "baseline":
            return self.local(views.pos, views.batch, **local_known)
        if self.mode == "sequential" and self.training and not local_known and not segment_known:
            x, context = self._encode_together(views)
        else:
            segment_encoder = self.local if self.segment is None else self.segment
            x = self.local(views.pos, views.batch, **local_known)
            context = segment_encoder(views.segment_pos, views.segment_batch, **segment_known)
        return torch.cat([x, ops.gather(context, views.match)], 1)

    def _encode_together(self, views: Views) -> tuple[Tensor, Tensor]:
        """Both views as one batch. In two, a batch norm would train on each one's statistics and run on their mean."""
        pos = torch.cat([views.pos, views.segment_pos])
        batch = torch.cat([views.batch, views.segment_batch + views.batch[-1] + 1])
        return self.local(pos, batch).split([len(views.pos), len(views.segment_pos)])


#: Turns a function that builds one encoder into the `DualEncoder` of the model's mode.
Wrap = Callable[[Callable[[], nn.Module]], DualEncoder]
