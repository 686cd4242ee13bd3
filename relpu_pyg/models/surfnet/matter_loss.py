"""Losses against the rest of a dense scan, which says where matter is but need not be a surface."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F
from torch_geometric.utils import scatter

from relpu_pyg import ops
from relpu_pyg.models.surfnet.fit import Fit
from relpu_pyg.models.surfnet.loss import Surface, cell_losses
from relpu_pyg.models.surfnet.surfels import Surfels

#: From surfels and their batch to new points and theirs.
Fill = Callable[[Surfels, Tensor], tuple[Tensor, Tensor]]
#: A new point is invented if no matter lies within this many local spacings of it.
INVENTED = 0.5
#: The penalties start a little before a point counts as invented, at 0.5, and before matter is a hole, at 0.75.
INVENTED_SLACK, HOLE_SLACK = 0.3, 0.5
#: They grow in full for about this far, and then by the logarithm: what lies far off could not have been known.
SATURATION = 0.25
#: The cells over which the scan's density is taken to be constant.
DENSITY_NEIGHBORS = 16
#: On a surface, a cell's mean area is at most this many squared local spacings.
MAX_AREA = 1.15


def matter_losses(
    surfels: Surfels, fits: list[Fit], batch: Tensor, fill: Fill, matter: Surface
) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """The terms, and the new points that were scored with their batch."""
    new, new_batch = fill(surfels, batch)
    spacing = ops.local_spacing(surfels.pos, batch)

    def nearest(pos: Tensor, pos_batch: Tensor, query: Tensor, query_batch: Tensor) -> Tensor:
        return ops.knn(pos, 1, pos_batch, query, query_batch).index[:, 0]

    owner = nearest(surfels.pos, batch, matter.pos, matter.batch)
    terms = cell_losses(surfels, fits, batch, _capped(matter, owner, surfels.pos, batch, spacing))

    landed = nearest(matter.pos, matter.batch, new, new_batch)
    unit = spacing[nearest(surfels.pos, batch, new, new_batch)]
    offset = (new - matter.pos[landed]) / unit[:, None]
    terms["distance"] = (offset * matter.normal[landed]).sum(1).abs().mean()
    terms["invented"] = _penalty(offset.norm(dim=1) - INVENTED_SLACK)
    uncovered = matter.pos - ops.gather(new, nearest(new, new_batch, matter.pos, matter.batch))
    terms["holes"] = _penalty(uncovered.norm(dim=1) / spacing[owner] - HOLE_SLACK)
    return terms, new, new_batch


def _penalty(excess: Tensor) -> Tensor:
    return SATURATION * (excess.relu() / SATURATION).log1p().mean()


def _capped(matter: Surface, owner: Tensor, pos: Tensor, batch: Tensor, spacing: Tensor) -> Surface:
    """Areas mean little in a volume or on a wire. These keep the new points there from pushing each other far out."""
    area = scatter(matter.area, owner, dim_size=len(pos))
    around = ops.neighbor_mean(area, ops.knn(pos, DENSITY_NEIGHBORS, batch).index)
    return matter._replace(area=matter.area * (MAX_AREA * spacing.square() / around).clamp(max=1)[owner])


def confidence_loss(
    logit: Tensor, query: Tensor, query_batch: Tensor, pos: Tensor, batch: Tensor, truth: Surface
) -> Tensor:
    """Cross entropy of each query's `logit` that it is not invented, for the input `pos`."""
    unit = ops.local_spacing(pos, batch)[ops.knn(pos, 1, batch, query, query_batch).index[:, 0]]
    sq_distance = ops.knn(truth.pos, 1, truth.batch, query, query_batch).sq_distance[:, 0]
    return F.binary_cross_entropy_with_logits(logit.float(), (sq_distance.sqrt() < INVENTED * unit).float())
