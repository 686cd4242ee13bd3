"""The points of a file that describe a surface."""

import numpy as np

from relpu_pyg.io.cloud import Cloud
from relpu_pyg.io.units import axis_scale, check_units

#: ASPRS's low and high noise.
NOISE_CLASSES = (7, 18)


def is_surface(cloud: Cloud) -> np.ndarray:
    """For each point, false if the file has withheld it or classed it as noise."""
    surface = np.ones(len(cloud), bool)
    withheld, classes = cloud.fields.get("withheld"), cloud.fields.get("classification")
    if withheld is not None and withheld.ndim == 1:
        surface &= withheld != 1
    if classes is not None and classes.ndim == 1:
        surface &= ~np.isin(classes, NOISE_CLASSES)
    return surface


def surface_points(cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """The finite surface points, with all axes in the unit of x, and their rows. Degrees are refused."""
    check_units(cloud)
    rows = np.flatnonzero(is_surface(cloud) & np.isfinite(cloud.pos).all(axis=1))
    return cloud.pos[rows] * axis_scale(cloud).astype(cloud.pos.dtype), rows
