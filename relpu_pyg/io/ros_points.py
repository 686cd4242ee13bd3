"""ROS's PointCloud2 messages as clouds, and back. Fields keep their names, types and offsets."""

from dataclasses import replace
from typing import Any

import numpy as np

from relpu_pyg.io import _frames
from relpu_pyg.io._names import AXES
from relpu_pyg.io.cloud import Cloud
from relpu_pyg.io.errors import FileError

#: PointField's codes.
_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
_CODES = {kind: code for code, kind in _TYPES.items()}
_NORMAL = ("normal_x", "normal_y", "normal_z")


def to_cloud(message: Any) -> Cloud:
    dtype, height, width = _record(message), message.height, message.width
    if not height * width:
        raise FileError("the frame holds no points")
    row_step = max(message.row_step, width * dtype.itemsize)  # Some drivers leave it zero.
    if len(message.data) < (height - 1) * row_step + width * dtype.itemsize:
        raise FileError(f"the frame announces {height * width:,} points and holds only {len(message.data):,} bytes")
    records = np.ndarray((height, width), dtype, message.data, strides=(row_step, dtype.itemsize)).ravel()
    fields = {name: records[name].astype(dtype[name].base.newbyteorder("=")) for name in dtype.names or ()}
    if not set(AXES) <= fields.keys():
        raise FileError(f"no x, y and z among the fields ({', '.join(fields)})")
    pos = np.stack([fields.pop(axis) for axis in AXES], 1)
    if set(_NORMAL) <= fields.keys():
        fields["normal"] = np.stack([fields.pop(name) for name in _NORMAL], 1)
    return Cloud(pos, fields, _frames.organised(pos, height))


def to_message(cloud: Cloud, like: Any) -> Any:
    """The cloud with the header and the layout of the message `like`. Fields that it lacks are added at the end."""
    columns = dict(zip(AXES, cloud.pos.T, strict=True)) | cloud.fields
    if "normal" in columns:
        columns |= zip(_NORMAL, columns.pop("normal").T, strict=True)
    fields, end = list(like.fields), like.point_step
    for name, values in columns.items():
        if name not in (field.name for field in fields):
            code = _CODES["u1" if values.dtype == bool else values.dtype.str[1:]]
            fields.append(replace(fields[0], name=name, offset=end, datatype=code, count=1))
            end += max(4, values.itemsize)
    message = replace(like, fields=fields, point_step=end, height=1, width=len(cloud), row_step=end * len(cloud))
    records = np.zeros(len(cloud), _record(message))
    for name, values in columns.items():
        records[name] = values
    return replace(message, data=records.view(np.uint8), is_dense=True)


def _record(message: Any) -> np.dtype:
    fields = [field for field in message.fields if field.name != "_"]  # PCL's padding.
    order = ">" if message.is_bigendian else "<"
    try:
        formats = [(order + _TYPES[field.datatype], (field.count,) if field.count > 1 else ()) for field in fields]
        layout = {"names": [field.name for field in fields], "offsets": [field.offset for field in fields]}
        return np.dtype({**layout, "formats": formats, "itemsize": message.point_step})  # type: ignore[call-overload]
    except (KeyError, ValueError) as error:
        raise FileError(f"the frame's fields do not fit its points ({error})") from error
