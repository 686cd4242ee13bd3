"""What passes between inference and a backbone of LiDAR sweeps: the measured rays, the new rings, and their hits."""

from typing import NamedTuple

from torch import Tensor


class Rays(NamedTuple):
    """The rings of one sweep or more, stacked, each sweep's from its lowest. The last column adjoins the first.

    Attributes:
        reach: `[R, W]`, the horizontal distance of each ray's return, in its sweep's median one, or 0 for none.
        slope: `[R, W]`, the tangent of each ray's elevation.
        step: `[R]`, the angle between two columns.
        batch: `[R]`, each ring's sweep.
    """

    reach: Tensor
    slope: Tensor
    step: Tensor
    batch: Tensor


class NewRings(NamedTuple):
    """Q rings, each between the measured ring `below [Q]` and the next, at the share `place [Q]` of the way up."""

    below: Tensor
    place: Tensor


class Hits(NamedTuple):
    """What each ray of the new rings meets, all `[Q, W]`.

    Attributes:
        reach: As in `Rays`, if the ray returns; 0 where nothing near it was measured.
        returns: The log odds that a sensor would get a return.
    """

    reach: Tensor
    returns: Tensor
