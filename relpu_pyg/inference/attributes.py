"""Attributes of new points, from their nearest measured points."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from relpu_pyg import io

# What is known to be continuous, by `io.plain_name`.
_NORMALS = {"normal", "normals", "norm"}
_COLORS = {"color", "colors", "colour", "colours", "rgb", "rgba"}
_CHANNELS = {"red", "green", "blue", "intensity", "intensities", "rawintensity"}
_TIMES = {"t", "time", "times", "timestamp", "timestamps", "gpstime"}
_SOURCES = ("point_source_id", "scan_id", "scanner_channel")
#: Surveying and GIS programs write these for "none" without declaring them, and also float32's largest value.
_USUAL_MARKS, _HUGE = (-999, -9999, -99999, -32767, -32768), 1e38
_SWEEP = 0.02  # seconds; a spinning LiDAR comes round again after 0.05 or more, an aircraft after minutes
_BLOCK = 16_384  # rows at once, so that the gathered neighbours stay in the cache


class Blend(Enum):
    MEAN = auto()
    NORMAL = auto()  # among the neighbours that face the nearest one's way, and to unit length
    TIME = auto()  # among the neighbours from the nearest one's sweep or flight line


class Rules(NamedTuple):
    """How to interpolate each field that is not just copied, and the no-data marks that the file declares."""

    blends: Mapping[str, Blend]
    no_data: Mapping[str, np.ndarray]


def choose_rules(cloud: io.Cloud, interpolate: Sequence[str] = ()) -> Rules:
    """Colour, intensity, normals and time in float seconds are interpolated, and so are the fields `interpolate`."""
    blends = {_find(name, cloud.fields): Blend.MEAN for name in interpolate}
    blends |= {name: blend for name, values in cloud.fields.items() if (blend := _known_blend(name, values))}
    if "normal" not in cloud.fields:
        blends["normal"] = Blend.NORMAL  # for those that a job may add
    return Rules(blends, cloud.header.no_data if cloud.header else {})


def _find(name: str, fields: Mapping[str, np.ndarray]) -> str:
    """The field that the user means. The file may have spelt it otherwise."""
    alike = [field for field in fields if io.plain_name(field) == io.plain_name(name)]
    found = name if name in fields else next(iter(alike), None)
    if found is None:
        raise ValueError(f"there is no field {name!r} to interpolate; the fields are: {', '.join(fields) or 'none'}")
    if fields[found].dtype.kind not in "iuf":
        raise ValueError(f"field {found!r} holds {fields[found].dtype}, which cannot be interpolated")
    return found


def _known_blend(name: str, values: np.ndarray) -> Blend | None:
    word, kind = io.plain_name(name), values.dtype.kind
    if word in _NORMALS and kind == "f" and values.shape[1:] == (3,):
        return Blend.NORMAL
    if word in _TIMES and kind == "f":  # An integer clock has no known unit to tell sweeps apart by.
        return Blend.TIME
    is_color = word in _COLORS and values.shape[1:] in ((3,), (4,))  # One number is packed, or indexes a palette.
    return Blend.MEAN if kind in "iuf" and (is_color or word in _CHANNELS) else None


def transfer(
    fields: Mapping[str, np.ndarray], index: np.ndarray, distance: np.ndarray, rules: Rules
) -> dict[str, np.ndarray]:
    """Give M new points the attributes `fields` (each of N rows) of their k nearest input points.

    `index [M, k]` and `distance [M, k]` (not squared) are sorted by distance. Each result keeps its field's dtype and
    depends on its own row of neighbours alone. A field is copied from the nearest, unless `rules` has a blend for it,
    whose weights are inverse squared distances. `synthetic` is true.

    A no-data mark, or a value that is not finite, is never mixed in; it is copied only where it is the nearest.
    """
    nearest = np.ascontiguousarray(index[:, 0])
    result = {name: values.take(nearest, axis=0) for name, values in fields.items()}
    if "synthetic" in result:
        result["synthetic"].fill(True)
    blends = {name: blend for name, blend in rules.blends.items() if name in fields and fields[name].size}
    marked = {name: _find_marks(fields[name], rules.no_data.get(name)) for name in blends}
    sources = [fields[name] for name in _SOURCES if name in fields]
    for start in range(0, len(index) if blends else 0, _BLOCK):
        rows = slice(start, start + _BLOCK)
        near = np.ascontiguousarray(index[rows].T)  # [k, m]: sums over k then run along whole rows
        weight = _weights(np.ascontiguousarray(distance[rows].T))
        for name, blend in blends.items():
            values = fields[name].take(near, axis=0).reshape(*near.shape, -1)
            usable = weight
            if (marks := marked[name]) is not None:
                is_mark = marks.take(near, axis=0)
                usable = weight * ~(is_mark | is_mark[0])
            if blend is Blend.NORMAL:
                blended = _blend_normals(values, usable)
            elif blend is Blend.TIME:
                blended = _blend_times(values, usable, [source.take(near) for source in sources])
            else:
                blended = _blend(values, usable)
            result[name][rows] = blended.reshape(result[name][rows].shape)
    return result


def _find_marks(values: np.ndarray, declared: np.ndarray | None) -> np.ndarray | None:
    """Which of the values, as `[N, c]`, stand for none. None if none does."""
    flat = values.reshape(len(values), -1)
    marks = np.zeros(flat.shape, bool) if declared is None else flat == declared
    if flat.dtype.kind != "u":
        marks |= np.isin(flat, _USUAL_MARKS) | (np.abs(flat) >= np.float64(_HUGE))
    return marks if marks.any() else None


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
    measured = (length > 0) & np.isfinite(length) & weight[0].all(axis=1, keepdims=True)
    return np.divide(blended, length, out=normals[0].copy(), where=measured)


def _blend_times(times: np.ndarray, weight: np.ndarray, sources: list[np.ndarray]) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        together = np.abs(times - times[0]) <= _SWEEP
    for source in sources:
        together &= (source == source[0])[..., None]
    return _blend(times, weight, together)
