"""Attributes of new points, from their nearest measured points."""

import re
from collections.abc import Mapping

import numpy as np

_NORMALS = {"normal", "normals", "norm"}
_CONTINUOUS = {"color", "colors", "colour", "colours", "rgb", "rgba", "red", "green", "blue", "alpha", "nir"}
_CONTINUOUS |= {"infrared", "intensity", "reflectance", "reflectivity", "remission", "amplitude", "ambient"}
_TIMES = {"t", "time", "times", "timestamp", "timestamps", "gpstime", "stamp"}
_DISCRETE = {"label", "labels", "class", "classes", "classification", "category", "id", "ids", "index", "ring"}
_DISCRETE |= {"instance", "segment", "batch", "mask", "flag", "flags", "azimuth", "wavepacket"}
_SOURCES = ("point_source_id", "scan_id", "scanner_channel")
_SWEEP = 0.02  # seconds; a spinning LiDAR comes round again after 0.05 or more, an aircraft after minutes
_BLOCK = 16_384  # rows at once, so that the gathered neighbours stay in the cache


def transfer(fields: Mapping[str, np.ndarray], index: np.ndarray, distance: np.ndarray) -> dict[str, np.ndarray]:
    """Give M new points the attributes `fields` (each of N rows) of their k nearest input points.

    `index [M, k]` and `distance [M, k]` (not squared) are sorted by distance. Each result keeps its field's dtype and
    depends on its own row of neighbours alone. Weights are inverse squared distances. By name and dtype:

    - Colour and intensity are interpolated.
    - Normals are interpolated among the neighbours that face the nearest one's way, and have unit length.
    - Time, in float seconds, is interpolated among the neighbours from the nearest one's sweep or flight line.
    - Labels, ids, and all other integers are copied from the nearest.
    - Other floats are interpolated, except for whole numbers, which may be labels, one-hot codes or no-data marks.
    - `synthetic` is true.

    A value that is not finite is never mixed in; it is copied only where it is the nearest.
    """
    rules = {name: _rule(name, values) for name, values in fields.items()}
    nearest = np.ascontiguousarray(index[:, 0])
    result = {name: values.take(nearest, axis=0) for name, values in fields.items()}
    if "synthetic" in result:
        result["synthetic"].fill(True)
    mixed = [name for name, rule in rules.items() if rule != "copy"]
    sources = [fields[name] for name in _SOURCES if name in fields]
    for start in range(0, len(index) if mixed else 0, _BLOCK):
        rows = slice(start, start + _BLOCK)
        near = np.ascontiguousarray(index[rows].T)  # [k, m]: sums over k then run along whole rows
        weight = _weights(np.ascontiguousarray(distance[rows].T))
        for name in mixed:
            values = fields[name].take(near, axis=0).reshape(*near.shape, -1)
            if rules[name] == "normal":
                blended = _blend_normals(values, weight)
            elif rules[name] == "time":
                blended = _blend_times(values, weight, [source.take(near) for source in sources])
            elif rules[name] == "unknown":
                fractional = values != np.rint(values)
                blended = _blend(values, weight, fractional & fractional[0])
            else:
                blended = _blend(values, weight)
            result[name][rows] = blended.reshape(result[name][rows].shape)
    return result


def _rule(name: str, values: np.ndarray) -> str:
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    kind = values.dtype.kind
    if kind not in "iuf" or words & _DISCRETE or not values.size:
        return "copy"
    if words & _NORMALS and kind == "f" and values.shape[1:] == (3,):
        return "normal"
    if words & _TIMES and name not in ("x_t", "y_t", "z_t"):  # those are LAS's waveform directions
        return "time" if kind == "f" else "copy"  # an integer clock has no known unit to tell sweeps apart by
    if words & {"rgb", "rgba", "color", "colour"} and values.ndim == 1:  # packed, or an index into a palette
        return "copy"
    if words & _CONTINUOUS:
        return "continuous"
    return "unknown" if kind == "f" else "copy"


def _weights(distance: np.ndarray) -> np.ndarray:
    """[k, m, 1], relative to the nearest neighbour's, so that they hold in any unit and at distance 0."""
    ratio = np.divide(distance[0], distance, out=np.ones(distance.shape), where=distance > 0)
    return np.square(ratio, dtype=np.float32)[..., None]


def _blend(values: np.ndarray, weight: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
    """The weighted mean of `values [k, m, c]` where `allowed`; the nearest value where none is.

    It is taken over differences from the nearest, which keeps a constant exact and GPS time precise.
    """
    base, exact = values[0], values.dtype.kind != "f"
    with np.errstate(invalid="ignore", over="ignore"):
        if exact and values.itemsize > 2:
            offset = (values.astype(np.int64) - base.astype(np.int64)).astype(np.float64)
        else:
            offset = np.subtract(values, base, dtype=np.promote_types(values.dtype, np.float32))
    if not exact and not (finite := np.isfinite(offset)).all():
        offset[~finite] = 0
        allowed = finite if allowed is None else allowed & finite
    if allowed is not None:
        weight = weight * allowed
    offset *= weight
    mean = _sum(offset) / np.maximum(_sum(weight), np.finfo(np.float32).tiny)
    return (base.astype(np.int64) + np.rint(mean).astype(np.int64) if exact else base + mean).astype(values.dtype)


def _sum(terms: np.ndarray) -> np.ndarray:
    """Sum over the neighbours in one fixed order; the rounding of ndarray.sum changes with the shape."""
    total = terms[0].copy()
    for term in terms[1:]:
        total += term
    return total


def _blend_normals(normals: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A neighbour that faces away is on the far side of a sheet, or has the other sign; it is left out."""
    normals = normals.astype(np.promote_types(normals.dtype, np.float32), copy=False)
    facing = np.einsum("kmc,mc->km", normals, normals[0])[..., None] >= 0
    blended = _blend(normals, weight, facing)
    length = np.sqrt(np.einsum("mc,mc->m", blended, blended))[:, None]
    return np.divide(blended, length, out=normals[0].copy(), where=(length > 0) & np.isfinite(length))


def _blend_times(times: np.ndarray, weight: np.ndarray, sources: list[np.ndarray]) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        together = np.abs(times - times[0]) <= _SWEEP
    for source in sources:
        together &= (source == source[0])[..., None]
    return _blend(times, weight, together)
