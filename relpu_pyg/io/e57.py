"""E57, for reading: all scans of a file, each moved by its pose."""

from pathlib import Path

import numpy as np

from relpu_pyg.io import _columns
from relpu_pyg.io.cloud import Cloud

try:
    import pye57
except ImportError as error:
    raise ImportError("reading E57 needs pye57: pip install 'relpu-pyg[e57]'") from error

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_COLOR = ("colorRed", "colorGreen", "colorBlue")
_NORMAL = ("nor:normalX", "nor:normalY", "nor:normalZ")
_SCALARS = {
    "intensity": ("intensity", np.float32),
    "timeStamp": ("time", np.float64),
    "returnIndex": ("return_index", np.uint8),
    "returnCount": ("return_count", np.uint8),
    "rowIndex": ("row_index", np.int32),
    "columnIndex": ("column_index", np.int32),
}


def read(path: Path) -> Cloud:
    with pye57.E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        scans = [_read_scan(file, header) for header in headers if header.point_count]
    if not scans:
        raise ValueError("the file holds no points")
    examples = {name: values for scan in scans for name, values in scan.fields.items()}
    for index, scan in enumerate(scans):
        for name, values in examples.items():
            scan.fields.setdefault(name, np.zeros((len(scan), *values.shape[1:]), values.dtype))
        if len(scans) > 1:
            scan.fields["scan_id"] = np.full(len(scan), index, np.uint16)
    cloud = Cloud.concatenate(scans)
    if "color" in cloud.fields:
        cloud.fields["color"] = _columns.settle_color(cloud.fields["color"])
    return cloud


def _read_scan(file: pye57.E57, header: pye57.ScanHeader) -> Cloud:
    # pye57's own read_scan has 8-bit colour buffers only, and skips time and normals.
    wanted = {*_CARTESIAN, *_SPHERICAL, *_COLOR, *_NORMAL, *_SCALARS, "cartesianInvalidState", "sphericalInvalidState"}
    data = {name: np.empty(header.point_count) for name in header.point_fields if name in wanted}
    buffers = pye57.libe57.VectorSourceDestBuffer()
    for name, values in data.items():
        buffers.append(pye57.libe57.SourceDestBuffer(file.image_file, name, values, len(values), True, True))
    reader = header.points.reader(buffers)
    found = reader.read()
    reader.close()
    if found < header.point_count:
        raise ValueError(f"the file is cut short: a scan announces {header.point_count} points and holds {found}")

    def stack(names: tuple[str, ...]) -> np.ndarray:
        return np.column_stack([data[name] for name in names])

    system = "cartesian" if _CARTESIAN[0] in data else "spherical"
    pos = stack(_CARTESIAN) if system == "cartesian" else pye57.utils.convert_spherical_to_cartesian(stack(_SPHERICAL))
    if f"{system}InvalidState" in data:
        pos[data[f"{system}InvalidState"] != 0] = np.nan
    fields = {name: data[key].astype(dtype) for key, (name, dtype) in _SCALARS.items() if key in data}
    if _COLOR[0] in data:
        fields["color"] = stack(_COLOR).astype(np.float32)
    if _NORMAL[0] in data:
        fields["normal"] = (stack(_NORMAL) @ header.rotation_matrix.T).astype(np.float32)
    return Cloud(pos @ header.rotation_matrix.T + header.translation, fields)
