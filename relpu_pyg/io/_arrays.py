"""Clouds from the arrays of NPY, NPZ and HDF5 files."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from relpu_pyg.io import _columns, _frames, _names, _unnamed
from relpu_pyg.io.cloud import Cloud, Header, Stream
from relpu_pyg.io.errors import FileError
from relpu_pyg.io.layout import Layout

_POSITIONS = ("pos", "points", "xyz", "positions", "coords", "coord", "vertices", "pointcloud", "pc", "data")
#: In a sensor's frame, adjacent points are nearer than this share of the distance between any two.
_ADJACENT = 0.25


def from_array(array: np.ndarray, layout: Layout | None) -> Cloud:
    """A cloud from a structured array, or from a table [N, C], [1, N, C] or [C, N], or a sensor's frame [H, W, C]."""
    if array.dtype.names:
        return _columns.from_columns({name: array.ravel()[name] for name in array.dtype.names}, Header(structured=True))
    if array.dtype.kind not in "iuf":
        raise FileError(f"the array holds {array.dtype}, not real numbers")
    table = array
    if array.ndim == 3 and len(array) == 1:
        table = array[0]
    elif array.ndim == 3 and array.size:
        if not _is_frame(array, _names.axis_places(layout.names) if layout else [0, 1, 2]):
            raise FileError(f"the array of shape {list(array.shape)} is a batch; save each cloud as [N, 3] on its own")
        table = array.reshape(-1, array.shape[2])
    if table.ndim == 2 and _is_transposed(table, layout):
        table = table.T
    if table.ndim != 2 or table.shape[1] < 3:
        raise FileError(f"the array has shape {list(array.shape)}, but points need [N, 3] or more columns")
    first_row = " ".join(f"{value:.10g}" for value in table[:1].ravel().tolist())
    with np.errstate(invalid="ignore"):  # A packed colour can have the bits of a signalling NaN.
        cloud = _columns.from_untyped(_unnamed.name_columns(table, layout, first_row), table.T)
    if array.ndim == 3 and len(array) > 1:
        cloud.header = _frames.organised(cloud.pos, len(array))
    return cloud


def _is_transposed(table: np.ndarray, layout: Layout | None) -> bool:
    rows, columns = table.shape
    if layout and len(layout.names) in table.shape:
        return columns != len(layout.names)
    return 3 <= rows <= _unnamed.WIDEST < columns


def _is_frame(array: np.ndarray, axes: list[int]) -> bool:
    """Whether neighbours along both of the first two dimensions are neighbours in space, unlike those in a batch."""
    if array.shape[1] < 2 or array.shape[2] <= max(axes):
        return False
    pos = array[..., axes].astype(np.float64)

    def typical(offsets: np.ndarray) -> float:
        lengths = np.linalg.norm(offsets, axis=-1)
        lengths = lengths[np.isfinite(lengths) & (lengths > 0)]  # Sensors mark a missed return by NaN or by zeros.
        return float(np.median(lengths)) if len(lengths) else np.nan

    points = pos.reshape(-1, 3)
    any_two = typical(points - np.random.default_rng(0).permutation(points))
    return all(typical(np.diff(pos, axis=dimension)) < _ADJACENT * any_two for dimension in (0, 1))


def from_arrays(arrays: Mapping[str, np.ndarray], path: Path, layout: Layout | None) -> Cloud:
    """A cloud from named arrays: one holds the coordinates, and others of the same length are its attributes."""
    leaves = {name: name.rpartition("/")[2] for name in arrays}
    if len(set(leaves.values())) == len(leaves):
        arrays = {leaves[name]: array for name, array in arrays.items()}
    keys = [name for word in _POSITIONS for name in arrays if _names.plain(name) == word]
    standard = {new: old for old, new in _names.canonical_names(arrays).items()}
    if not keys and set(_names.AXES) <= standard.keys():
        key, cloud, columns, count = None, None, {}, len(arrays[standard["x"]])
    else:
        keys = keys[:1] or [name for name, array in arrays.items() if array.ndim > 1 or array.dtype.names]
        if len(keys) != 1:
            raise FileError(f"cannot tell which array holds the points ({', '.join(arrays)}); name it pos or points")
        key, cloud = keys[0], from_array(arrays[keys[0]], layout)
        columns, count = dict(cloud.fields), len(cloud)
    left_out = []
    for name, array in arrays.items():
        values = array[0] if array.shape[:2] == (1, count) else array
        if name != key and values.shape[:1] == (count,) and values.dtype.kind in "biuf":
            columns[f"{name}_" if name in columns else name] = values[:, 0] if values.shape[1:] == (1,) else values
        elif name != key:
            left_out.append(name)
    if left_out:
        warnings.warn(f"{path}: arrays without one number per point are left out: {', '.join(left_out)}", stacklevel=2)
    if cloud is None:
        return _columns.from_columns(columns)
    return Cloud(cloud.pos, _columns.settle(_columns.group_fields(columns)), replace(cloud.header or Header(), key=key))


def to_arrays(cloud: Cloud, stream: Stream) -> dict[str, np.ndarray]:
    key = stream.header.key or "pos"
    if _names.plain(key) not in _POSITIONS and any(values.ndim > 1 for values in cloud.fields.values()):
        key = "pos"  # it would not be found again among several tables
    return {key: cloud.pos} | {f"{name}_" if name == key else name: values for name, values in cloud.fields.items()}
