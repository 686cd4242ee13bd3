"""Exact kNN in plain torch for an accelerator, at a linear cost and without a copy to the host.

Runs of points along a Z-order curve form nested boxes. Each query goes down through them and keeps the nearest few at
each level. Its result is exact if no box that it dropped is nearer than its last neighbour. The others try again with
more boxes, and to find those is the only wait for the device.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg.ops.order import morton_order

#: The points in a leaf, and the boxes in a larger box.
FAN = 8
#: Up to this many pairs of a query and a point or a box are compared at once, in about half a gigabyte.
PAIRS = 1 << 23
#: Each new try keeps this many times as many boxes.
WIDENING = 4


class Queries(NamedTuple):
    """Each one's `pos`, the `span [M, 2]` of rows that its cloud has, and its `own` row there, or -1."""

    pos: Tensor
    span: Tensor
    own: Tensor

    def at(self, rows: Tensor | slice) -> "Queries":
        return Queries(*(values[rows] for values in self))


def nested_boxes(x: Tensor, fan: int, levels: int) -> list[Tensor]:
    """Boxes around runs of `fan` rows of `x`, around runs of those, and so on: a low corner and minus a high one."""
    x = torch.cat([x, x[-1].expand(-len(x) % fan**levels, 3)])
    boxes = [torch.cat([x, -x], 1)]
    for _ in range(levels):
        boxes.append(boxes[-1].view(-1, fan, 6).amin(1))
    return boxes[1:]


def cloud_spans(batch: Tensor, query_batch: Tensor) -> Tensor:
    """`[M, 2]`: the first row of each query's cloud, and the first of the next."""
    return torch.searchsorted(batch.contiguous(), torch.stack([query_batch, query_batch + 1], 1))


def knn(
    x: Tensor, k: int, batch: Tensor | None, query: Tensor, query_batch: Tensor | None, own: bool
) -> tuple[Tensor, Tensor]:
    """The arguments are those of `ops.knn`. Both batch vectors are given, or neither."""
    rows = torch.arange(len(query), device=x.device)
    if batch is None or query_batch is None:
        span = torch.stack([0 * rows, 0 * rows + len(x)], 1)
    else:
        span = cloud_spans(batch, query_batch)
    queries = Queries(query, span, rows if own else torch.full_like(rows, -1))
    if len(x) * len(query) <= PAIRS:
        return _nearest(x, torch.arange(len(x), device=x.device), [], queries, k, len(x))[:2]

    order = morton_order(x, batch)  # It keeps each cloud within its span.
    levels = max(0, (len(x).bit_length() - 4) // 3)  # The top one has fewer than 64 boxes.
    boxes = nested_boxes(x[order], FAN, levels)
    index, sq_distance = rows.new_empty(len(query), k), x.new_empty(len(query), k)
    width = FAN + k // 2  # On a surface, that settles over 95% of the queries.
    while len(rows):
        step = max(1, PAIRS // (width * FAN))
        parts = [_nearest(x, order, boxes, queries.at(part), k, width) for part in rows.split(step)]
        index[rows], sq_distance[rows], is_exact = map(torch.cat, zip(*parts, strict=True))
        rows, width = rows[~is_exact], width * WIDENING
    return index, sq_distance


def _nearest(
    x: Tensor, order: Tensor, boxes: list[Tensor], queries: Queries, k: int, width: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Rows and squared distances in the `width` nearest leaves, and whether those are the nearest of all."""
    pos, (start, stop) = queries.pos[:, None], queries.span.T[..., None]
    dropped = torch.full_like(pos[:, 0, 0], torch.inf)
    children = torch.arange(FAN, device=x.device)
    node = torch.arange(len(boxes[-1]) if boxes else len(x), device=x.device)[None]
    for level, box in reversed(list(enumerate(boxes, 1))):
        if node.shape[1] > width:
            gap = (box[node] + torch.cat([-pos, pos], 2)).relu().square().sum(2)
            is_other_cloud = (node * FAN**level >= stop) | ((node + 1) * FAN**level <= start)
            gap, column = gap.masked_fill(is_other_cloud, torch.inf).topk(width + 1, largest=False)
            dropped = dropped.minimum(gap[:, -1])
            node = node.expand(len(pos), -1).gather(1, column[:, :-1])
        node = (FAN * node[..., None] + children).flatten(1)

    row = order[node.clamp(max=len(x) - 1)]
    own = queries.own[:, None]
    distance = (x[row] - pos).square().sum(2).masked_fill((node < start) | (node >= stop) | (row == own), torch.inf)
    distance = torch.cat([torch.where(own < 0, torch.inf, -1).to(distance), distance], 1)  # Its own row comes first.
    distance, column = distance.topk(min(k, distance.shape[1]), largest=False)
    index = torch.cat([own, row.expand(len(pos), -1)], 1).gather(1, column)

    found = (distance < torch.inf).sum(1)
    slot = torch.arange(k, device=x.device).minimum(found[:, None] - 1).clamp(min=0)  # Too few repeat the farthest.
    is_exact = torch.where(found < k, torch.inf, distance[:, -1]) <= dropped
    return index.gather(1, slot).clamp(min=0), distance.gather(1, slot).clamp(min=0), is_exact | dropped.isnan()
