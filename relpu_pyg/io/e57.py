"""E57, for reading: all scans of a file, each moved by its pose."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from relpu_pyg.io import _color
from relpu_pyg.io.cloud import Cloud, Header
from relpu_pyg.io.errors import FileError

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
#: Flags that say that a point has no value for a field.
_INVALID = {"isIntensityInvalid": "intensity", "isTimeStampInvalid": "time", "isColorInvalid": "color"}
_STATES = ("cartesianInvalidState", "sphericalInvalidState")


def read(path: Path) -> Cloud:
    with pye57.E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        scans = [_read_scan(file, header) for header in headers if header.point_count]
        sensors = np.array([_scanner_position(header) for header in headers if header.point_count])
    if not scans:
        raise FileError("the file holds no points")
    if len({scan.fields["color"].dtype for scan in scans if "color" in scan.fields}) > 1:
        scans = [_color.with_depth(scan, np.uint16) for scan in scans]
    examples = {name: values for scan in scans for name, values in scan.fields.items()}
    for index, scan in enumerate(scans):
        for name, values in examples.items():
            scan.fields.setdefault(name, np.zeros((len(scan), *values.shape[1:]), values.dtype))
        if len(scans) > 1:
            scan.fields["scan_id"] = np.full(len(scan), index, np.uint16)
    cloud = Cloud.concatenate(scans)
    cloud.header = None if np.isnan(sensors).all() else Header(sensors=sensors)
    return cloud


def _scanner_position(header: pye57.ScanHeader) -> np.ndarray:
    """NaN for a plain list of points that no pose moves: it may be a model, or many scans merged."""
    _, translation = _pose(header.node)
    is_one_setup = bool({_SPHERICAL[0], "rowIndex"} & set(header.point_fields))
    return translation if is_one_setup or translation.any() else np.full(3, np.nan)


def _read_scan(file: pye57.E57, header: pye57.ScanHeader) -> Cloud:
    data = _read_points(file, header)

    def stack(names: tuple[str, ...]) -> np.ndarray:
        return np.column_stack([data[name] for name in names])

    system = "cartesian" if _CARTESIAN[0] in data else "spherical"
    pos = stack(_CARTESIAN) if system == "cartesian" else pye57.utils.convert_spherical_to_cartesian(stack(_SPHERICAL))
    if f"{system}InvalidState" in data:
        pos[data[f"{system}InvalidState"] != 0] = np.nan
    rotation, translation = _pose(header.node)
    fields = {name: data[key].astype(dtype) for key, (name, dtype) in _SCALARS.items() if key in data}
    if _COLOR[0] in data:
        fields["color"] = _scaled_color(stack(_COLOR), header)
    if _NORMAL[0] in data:
        fields["normal"] = (stack(_NORMAL) @ rotation.T).astype(np.float32)
    for flag, name in _INVALID.items():
        if flag in data and name in fields:
            fields[name][data[flag] != 0] = 0 if name == "color" else np.nan
    return Cloud(pos @ rotation.T + translation, fields)


def _read_points(file: pye57.E57, header: pye57.ScanHeader) -> dict[str, np.ndarray]:
    """pye57's own read_scan has 8-bit colour buffers only, and skips time and normals."""
    wanted = {*_CARTESIAN, *_SPHERICAL, *_COLOR, *_NORMAL, *_SCALARS, *_INVALID, *_STATES}
    data = {name: np.empty(header.point_count) for name in header.point_fields if name in wanted}
    buffers = pye57.libe57.VectorSourceDestBuffer()
    for name, values in data.items():
        buffers.append(pye57.libe57.SourceDestBuffer(file.image_file, name, values, len(values), True, True))
    reader = header.points.reader(buffers)
    found = reader.read()
    reader.close()
    if found < header.point_count:
        raise FileError(f"the file is cut short: a scan announces {header.point_count} points and holds {found}")
    return data


def _numbers(scan: pye57.libe57.StructureNode, paths: list[str]) -> np.ndarray | None:
    """The values at these paths, if the scan has them all. The file may store them in any order."""
    if not all(map(scan.isDefined, paths)):
        return None
    nodes = [scan[path] for path in paths]
    return np.array([node.scaledValue() if hasattr(node, "scaledValue") else node.value() for node in nodes], float)


def _pose(scan: pye57.libe57.StructureNode) -> tuple[np.ndarray, np.ndarray]:
    """A rotation matrix and a translation."""
    quaternion = _numbers(scan, [f"pose/rotation/{part}" for part in "xyzw"])
    translation = _numbers(scan, [f"pose/translation/{part}" for part in "xyz"])
    is_rotated = quaternion is not None and quaternion.any()
    rotation = Rotation.from_quat(quaternion).as_matrix() if is_rotated else np.eye(3)
    return rotation, np.zeros(3) if translation is None else translation


def _scaled_color(color: np.ndarray, header: pye57.ScanHeader) -> np.ndarray:
    """Colour in 8 or 16 bits, by the scan's own limits. Where it has none that hold its values, by the values."""
    low, high = (
        _numbers(header.node, [f"colorLimits/{name}{end}" for name in _COLOR]) for end in ("Minimum", "Maximum")
    )
    if low is None or high is None or (high <= low).any() or (color > high).any():
        return _color.settle(color.astype(np.float32))
    share = (color - low) / (high - low)
    return _color.convert(share, np.uint8 if (high - low == 255).all() else np.uint16)
