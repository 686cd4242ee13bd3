"""Between a file's flat columns and a cloud's named fields."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from relpu_pyg.io import _color, _names, _numbers
from relpu_pyg.io._names import AXES, VECTORS
from relpu_pyg.io.cloud import Cloud, Header
from relpu_pyg.io.errors import FileError

#: The name of a column that is not read.
SKIP = "_"


def group_fields(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give columns their standard names, and join those of colour and normal. The order is kept."""
    columns = _with_channels(columns)
    names = _names.canonical_names(columns)
    named = {names[name]: values.astype(values.dtype.newbyteorder("=")) for name, values in columns.items()}
    vector_of = {part: name for name, parts in VECTORS.items() if set(parts) <= named.keys() for part in parts}
    fields = {}
    for name, values in named.items():
        if name in vector_of:
            if name == VECTORS[vector_of[name]][0]:
                fields[vector_of[name]] = np.stack([named[part] for part in VECTORS[vector_of[name]]], axis=1)
        elif name == "color" and values.shape[1:] == (4,):
            fields["color"], fields["alpha"] = values[:, :3], values[:, 3]
        elif name in VECTORS and values.shape[1:] != (3,):
            fields[f"{name}_value"] = values
        else:
            fields[name] = values.astype(bool) if name == "synthetic" else values
    return fields


def _with_channels(columns: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """The columns, with a packed colour replaced by its channels unless they are there already."""
    if "red" in _names.canonical_names(columns).values():
        return columns
    unpacked: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        unpacked |= _color.unpack(name, values) if _color.is_packed(name, values) else {name: values}
    return unpacked


def from_columns(columns: Mapping[str, np.ndarray], header: Header | None = None) -> Cloud:
    """Build a cloud from named columns, x, y and z among them."""
    fields = group_fields(columns)
    if not set(AXES) <= fields.keys():
        raise FileError(f"no x, y and z among the columns ({', '.join(columns)})")
    pos = np.stack([fields.pop(axis) for axis in AXES], axis=1)
    return Cloud(pos, settle(fields), header)


def from_untyped(names: Sequence[str], columns: Iterable[np.ndarray]) -> Cloud:
    """Build a cloud from the columns of text or of a plain table, where only the values tell the integers."""
    axes = [names[place] for place in _names.axis_places(names)]
    typed = {
        name: column if name in axes else _numbers.narrow(column)
        for name, column in zip(names, columns, strict=True)
        if name != SKIP
    }
    return from_columns(typed, _stated_by(axes))


def _stated_by(axes: list[str]) -> Header | None:
    """What the names of x, y and z say of their units."""
    if _names.plain(axes[1]).startswith("lat"):
        return Header(degrees=True)
    x, y, z = map(_names.unit_of, axes)
    return Header(units=(x, y, z)) if x and y and z else None


def settle(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give colour and normals the types that a cloud promises."""
    if "color" in fields:
        fields["color"] = _color.settle(fields["color"])
    if "normal" in fields and fields["normal"].dtype.kind != "f":
        fields["normal"] = fields["normal"].astype(np.float32)
    return fields


def from_text(columns: Sequence[np.ndarray], dtype: np.dtype) -> dict[str, np.ndarray]:
    """Columns of text in the types that a header declares.

    Coordinates stay float64 where they are declared float but hold more, as in georeferenced exports.
    """
    names = dtype.names or ()
    typed = {
        name: column if _color.is_packed(name, column) else _numbers.cast(column, dtype[name])
        for name, column in zip(names, columns, strict=True)
    }
    axes = {names[place]: columns[place] for place in _names.axis_places(names)}
    finite = [column[np.isfinite(column)] for column in axes.values()]
    extent = max((np.ptp(column) for column in finite if len(column)), default=0)
    lossy = any((np.abs(column.astype(np.float32) - column) > 1e-6 * extent).any() for column in finite)
    return typed | axes if lossy else typed


def to_columns(cloud: Cloud) -> dict[str, np.ndarray]:
    """Flatten a cloud to one-dimensional columns, x, y and z first, under names that any header can hold."""
    columns = dict(zip(AXES, cloud.pos.T, strict=True))
    for name, values in cloud.fields.items():
        if values.dtype.kind not in "biuf":
            raise FileError(f"field {name!r} is not numeric")
        flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
        flat = flat.astype({"b1": "u1", "f2": "f4"}.get(flat.dtype.str[1:], flat.dtype), copy=False)
        stem = _names.header_word(name)
        parts = [stem] if values.ndim == 1 else [f"{stem}_{i}" for i in range(flat.shape[1])]
        for part, column in zip(VECTORS[name] if is_vector(name, values) else parts, flat.T, strict=True):
            while part in columns:
                part += "_"
            columns[part] = column
    return columns


def to_records(columns: Mapping[str, np.ndarray], dtype: np.dtype) -> np.ndarray:
    return np.rec.fromarrays(list(columns.values()), dtype=dtype)


def record_dtype(columns: Mapping[str, np.ndarray]) -> np.dtype:
    return np.dtype([(name, values.dtype.newbyteorder("<")) for name, values in columns.items()])


def is_vector(name: str, values: np.ndarray) -> bool:
    return name in VECTORS and values.shape[1:] == (3,)


def select(cloud: Cloud, names: Iterable[str]) -> Cloud:
    return Cloud(cloud.pos, {name: cloud.fields[name] for name in names}, cloud.header)
