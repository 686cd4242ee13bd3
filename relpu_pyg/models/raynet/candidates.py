"""The reaches that a new ray might have, each of which continues some measured surface."""

from typing import NamedTuple

import torch
from torch import Tensor

from relpu_pyg.models.raynet.encoder import squash
from relpu_pyg.models.raynet.graph import ring_beside
from relpu_pyg.models.rays import NewRings

CANDIDATES = 8
FEATURES = 19
#: A surface is continued to at most this log ratio of its last measured reach: about 2.7 times.
FURTHEST = 1.0
#: Half-widths, in columns, of the windows in which the background is looked for. Each is one less than a power of 2.
NARROW, WIDE = 3, 15
#: A surface may bulge this far, in log reach, in front of the returns around it.
BULGE = 0.01
#: A borrowed surface that lies this far, in log reach, in front of the returns around it has ended.
EDGE = 0.1
#: Stands for the log reach of a ray without one, in a maximum.
NOTHING = -99.0


class Sides(NamedTuple):
    """For G gaps between rings, all `[G, W]`. Depths are log reaches, and a side without one has the other's.

    Attributes:
        low: The depth of the ring below.
        high: That of the ring above.
        low_rate: The change of inverse reach over the gap, as a share, if the surface below runs straight on.
        high_rate: The same for the surface above, downwards.
        level_rate: The same for level ground from below.
        low_limit: The depth at which the surface below would pass behind the ring above.
        high_limit: The same for the surface above.
        behind: The greatest depth in the narrow window.
        far_behind: That in the wide one.
        clear: The depth up to which the measured rays on both sides met nothing.
        passed: Where a side's depth is only borrowed, that up to which the rays which did return met nothing.
        known: 1 where either side has a depth, and else 0.
    """

    low: Tensor
    high: Tensor
    low_rate: Tensor
    high_rate: Tensor
    level_rate: Tensor
    low_limit: Tensor
    high_limit: Tensor
    behind: Tensor
    far_behind: Tensor
    clear: Tensor
    passed: Tensor
    known: Tensor

    def take(self, gaps: Tensor) -> "Sides":
        return Sides(*(plane[gaps] for plane in self))


def sides_of_gaps(nodes: Tensor, batch: Tensor) -> Sides:
    """The `Sides` of the gap above each ring, from `ray_nodes`."""
    depth, slope, state = nodes.permute(2, 0, 1).contiguous()
    has = state > 0
    down, up = ring_beside(batch, -1), ring_beside(batch, 1)
    gap = slope[up] - slope

    def rate(other: Tensor) -> Tensor:
        """The change of each ray's inverse reach, as a share, for each unit of slope towards the ring `other`."""
        apart = slope[other] - slope
        return torch.where(has & has[other] & (apart != 0), ((depth - depth[other]).exp() - 1) / apart, 0)

    def limit(own: Tensor, other: Tensor) -> Tensor:
        return torch.where(other > own, other, own + FURTHEST)

    low, high = torch.where(has, depth, depth[up]), torch.where(has[up], depth[up], depth)
    furthest = torch.where(has | has[up], torch.maximum(low, high), NOTHING)
    nearest = torch.where(has | has[up], torch.minimum(low, high), -NOTHING)
    returned = _window_max(torch.where(state == 1, -depth, NOTHING), 1)
    returned = torch.maximum(returned, returned[up])
    borrows = ((state == 0.5) | (state[up] == 0.5)) & (returned > NOTHING)
    return Sides(
        low=low,
        high=high,
        low_rate=rate(down) * gap,
        high_rate=-rate(up)[up] * gap,
        level_rate=torch.where(has & (slope != 0), gap / slope, 0),
        low_limit=limit(low, high),
        high_limit=limit(high, low),
        behind=torch.maximum(_window_max(furthest, NARROW), low),
        far_behind=torch.maximum(_window_max(furthest, WIDE), low),
        clear=torch.where(has & has[up], -_window_max(-nearest, 1) - BULGE, low - FURTHEST),
        passed=torch.where(borrows, -returned - EDGE, NOTHING),
        known=(has | has[up]).to(depth.dtype),
    )


def candidates(sides: Sides, new: NewRings) -> tuple[Tensor, Tensor]:
    """The depths `[CANDIDATES, Q, W]` that the new rays might have, and `[FEATURES, Q, W]` that tell them apart.

    `sides` has a row for each new ring.
    """
    place = new.place[:, None]

    def continued(depth: Tensor, change: Tensor, limit: Tensor) -> Tensor:
        return torch.minimum(depth - (1 + change).clamp_(min=1e-3).log_(), limit).clamp_(min=sides.clear)

    straight = -torch.lerp((-sides.low).exp(), (-sides.high).exp(), place).log_()
    from_below = continued(sides.low, sides.low_rate * place, sides.low_limit)
    from_above = continued(sides.high, sides.high_rate * (1 - place), sides.high_limit)
    level = continued(sides.low, sides.level_rate * place, sides.low_limit)
    depths = torch.stack(
        [straight, sides.low, sides.high, from_below, from_above, level, sides.behind, sides.far_behind]
    )

    apart = depths[1:] - straight
    to_corner = torch.stack([from_below - sides.high, level - sides.high, from_above - sides.low])
    places = torch.stack([2 * place - 1, 4 * place * (1 - place)]).expand(-1, -1, straight.shape[1])
    return depths, torch.cat([squash(apart, 0.02), squash(apart, 0.3), squash(to_corner, 0.03), places])


def _window_max(x: Tensor, half_width: int) -> Tensor:
    """The maximum over the columns that are up to `half_width` away, round the turn."""
    covered = 0
    while covered < half_width:
        shift = covered + 1
        x = torch.maximum(x, torch.maximum(x.roll(shift, 1), x.roll(-shift, 1)))
        covered += shift
    return x
