"""Clouds from the arrays of NPY, NPZ and HDF5 files."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from relpu_pyg.io import _columns
from relpu_pyg.io.cloud import Cloud, Header, Stream

_POSITIONS = ("pos", "points", "xyz", "positions", "coords", "coord", "vertices", "pointcloud", "pc", "data")


def from_array(array: np.ndarray) -> Cloud:
    """A cloud from a structured array, or from a table [N, 3 or more], [1, N, 3 or more] or [3, N]."""
    if array.dtype.names:
        return _columns.from_columns({name: array.ravel()[name] for name in array.dtype.names}, Header(structured=True))
    if array.dtype.kind not in "iuf":
        raise ValueError(f"the array holds {array.dtype}, not real numbers")
    if array.ndim == 3 and len(array) > 1:
        raise ValueError(f"the array of shape {list(array.shape)} is a batch; save each cloud as [N, 3] on its own")
    table = array[0] if array.ndim == 3 and len(array) else array
    if table.ndim == 2 and 3 <= len(table) <= 11 < table.shape[1]:
        table = table.T
    if table.ndim != 2 or table.shape[1] < 3:
        raise ValueError(f"the array has shape {list(array.shape)}, but points need [N, 3] or more columns")
    return _columns.from_table(table)


def from_arrays(arrays: Mapping[str, np.ndarray], path: Path) -> Cloud:
    """A cloud from named arrays: one holds the coordinates, and others of the same length are its attributes."""
    leaves = {name: name.rpartition("/")[2] for name in arrays}
    if len(set(leaves.values())) == len(leaves):
        arrays = {leaves[name]: array for name, array in arrays.items()}
    keys = [name for word in _POSITIONS for name in arrays if _columns.plain(name) == word]
    standard = {new: old for old, new in _columns.canonical_names(arrays).items()}
    if not keys and set(_columns.AXES) <= standard.keys():
        key, cloud, columns, count = None, None, {}, len(arrays[standard["x"]])
    else:
        keys = keys[:1] or [name for name, array in arrays.items() if array.ndim > 1 or array.dtype.names]
        if len(keys) != 1:
            raise ValueError(f"cannot tell which array holds the points ({', '.join(arrays)}); name it pos or points")
        key, cloud = keys[0], from_array(arrays[keys[0]])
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
    return Cloud(cloud.pos, _columns.settle(_columns.group_fields(columns)), Header(key=key))


def to_arrays(cloud: Cloud, stream: Stream) -> dict[str, np.ndarray]:
    key = stream.header.key or "pos"
    if _columns.plain(key) not in _POSITIONS and any(values.ndim > 1 for values in cloud.fields.values()):
        key = "pos"  # it would not be found again among several tables
    return {key: cloud.pos} | {f"{name}_" if name == key else name: values for name, values in cloud.fields.items()}
