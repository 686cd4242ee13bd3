"""Clouds whose axes are not in one unit: lengths are converted, and degrees are refused."""

import numpy as np

from relpu_pyg.io.cloud import Cloud

_SAMPLE = 1000


def axis_scale(cloud: Cloud) -> np.ndarray:
    """Factors `[3]` that bring x, y and z to the unit of x. They are 1 unless the file states different units."""
    units = cloud.header.units if cloud.header else None
    return np.divide(units, units[0]) if units else np.ones(3)


def check_units(cloud: Cloud) -> None:
    """Raise ValueError if x and y are longitude and latitude in degrees: distances would then mean nothing.

    The file's CRS or column names decide. Where it has neither, the numbers do.
    """
    pos = cloud.pos[:: max(1, len(cloud) // _SAMPLE)].astype(np.float64)
    pos = pos[np.isfinite(pos).all(axis=1)]
    if not len(pos):
        return
    stated = cloud.header.degrees if cloud.header else None
    latitude, longitude = np.sort(np.abs(np.median(pos[:, :2], axis=0)))
    if stated is False or latitude > 90 or longitude > 360:
        return
    if stated or (longitude > 1 and _is_squeezed_terrain(pos)):
        evidence = "are" if stated else "appear to be"
        raise ValueError(
            f"x and y {evidence} longitude and latitude in degrees, while z is a length; "
            "reproject the cloud to a metric CRS such as UTM first (for example with PDAL or las2las)"
        )


def _is_squeezed_terrain(pos: np.ndarray) -> bool:
    """A degree is about 100 km, so in degrees a landscape becomes a needle, far thinner than any pole."""
    if len(pos) < 10:
        return False
    low, high = np.percentile(pos, [2, 98], axis=0)
    width, height = (high - low)[:2].max(), (high - low)[2]
    if not 1e-5 < width < 2 or height < 50 * width:
        return False
    plan = pos[((pos >= low) & (pos <= high))[:, :2].all(axis=1), :2]
    major, minor = np.linalg.svd(plan - plan.mean(axis=0), compute_uv=False)
    if minor < 0.002 * major:  # a leaning line
        return False
    if height > 1000 * width:
        return True
    # Either a thin pole or very flat land. Only on land are neighbours in plan at like heights.
    gap = np.linalg.norm(pos[:, None, :2] - pos[None, :, :2], axis=2)
    nearest = np.where(gap > 0, gap, np.inf).argmin(axis=1)
    return bool(np.median(np.abs(pos[nearest, 2] - pos[:, 2])) < 0.05 * height)
