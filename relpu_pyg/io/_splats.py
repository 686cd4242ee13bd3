"""Gaussian splats, which are stored as PLY vertices."""

import re
import warnings
from pathlib import Path

import numpy as np

from relpu_pyg.io._names import VECTORS

_BASE_COLOR = ("f_dc_0", "f_dc_1", "f_dc_2")
_OWN_FIELD = re.compile(r"(f_dc|f_rest|scale|rot)_\d+|opacity")
#: The spherical harmonic of degree 0. A splat's colour is mid-grey plus this times its first coefficient.
_HARMONIC = 0.5 / np.sqrt(np.pi)


def holds_splats(columns: dict[str, np.ndarray]) -> bool:
    return columns.keys() >= {*_BASE_COLOR, "opacity"}


def to_centres(columns: dict[str, np.ndarray], path: Path) -> dict[str, np.ndarray]:
    """The centres with their colour. A splat's size, rotation and opacity mean nothing at another point."""
    kept = {name: values for name, values in columns.items() if not _OWN_FIELD.fullmatch(name)}
    if not any(kept[name].any() for name in VECTORS["normal"] if name in kept):  # Trainers write zeros here.
        kept = {name: values for name, values in kept.items() if name not in VECTORS["normal"]}
    for channel, name in zip(VECTORS["color"], _BASE_COLOR, strict=True):
        share = (0.5 + _HARMONIC * np.nan_to_num(columns[name])).clip(0, 1)
        kept[channel] = np.rint(255 * share).astype(np.uint8)
    left_out = "opacity, scale, rotation and view-dependent colour"
    warnings.warn(f"{path}: Gaussian splats are read as coloured centres; {left_out} are left out", stacklevel=2)
    return kept
