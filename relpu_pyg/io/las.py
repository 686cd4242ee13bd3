"""LAS, LAZ and (for reading) COPC, in chunks."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import laspy
import lazrs
import numpy as np

from relpu_pyg.io import _color, _columns, _las_header, _names, _numbers
from relpu_pyg.io.cloud import Cloud, Header, Stream
from relpu_pyg.io.errors import FileError

_WAVEFORM_LINK = ("wavepacket_index", "wavepacket_offset", "wavepacket_size")
#: LAS allows a name 32 bytes, which leaves room for a prefix or a number that makes it unique.
_NAME_BYTES = 28
_STEPS_PER_SPACING = 100
_INT32_MAX = 2**31 - 1


def read(path: Path) -> Cloud:
    cloud = Cloud.concatenate(_chunks(path, 1_000_000))
    return cloud if _has_wide_color(cloud) else _narrow_color(cloud)


def read_chunks(path: Path, size: int) -> Iterator[Cloud]:
    wide = None
    for chunk in _chunks(path, size):
        if wide is None:  # the depth is a property of the file: a dark first chunk does not settle it
            wide = _has_wide_color(chunk) or (len(chunk) == size and any(map(_has_wide_color, _chunks(path, size))))
        yield chunk if wide else _narrow_color(chunk)


def _has_wide_color(cloud: Cloud) -> bool:
    """Whether the colour, if there is any, needs its 16 bits. Many files hold 0 to 255 there."""
    return "color" not in cloud.fields or bool(cloud.fields["color"].max() > 255)


def _narrow_color(cloud: Cloud) -> Cloud:
    fields = cloud.fields | {"color": cloud.fields["color"].astype(np.uint8)}
    return Cloud(cloud.pos, fields, replace(cloud.header or Header(), narrow_color=True))


def _chunks(path: Path, size: int) -> Iterator[Cloud]:
    with laspy.open(path) as reader:
        las = reader.header
        if not las.point_count:
            raise FileError("the file holds no points")
        found = max(0, path.stat().st_size - las.offset_to_point_data) // las.point_format.size
        if las.are_points_compressed:
            _check_chunk_table(path, las)
        elif found < las.point_count:
            raise FileError(f"the file is cut short: it announces {las.point_count} points and holds {found}")
        header = _las_header.describe(las)
        point_format = header.las.point_format
        for raw in reader.chunk_iterator(size):
            records = raw.array.view(point_format.dtype())
            points = laspy.ScaleAwarePointRecord(records, point_format, las.scales, las.offsets)
            columns = {name: np.asarray(points[name]) for name in _attributes(header.las)}
            yield Cloud(np.column_stack([points.x, points.y, points.z]), _columns.group_fields(columns), header)


def _check_chunk_table(path: Path, las: laspy.LasHeader) -> None:
    """lazrs allocates whatever a damaged table asks for, and that aborts the process instead of raising."""
    size = path.stat().st_size
    layout = lazrs.LazVlr(las.vlrs.get("LasZipVlr")[0].record_data)
    with path.open("rb") as file:
        file.seek(las.offset_to_point_data)
        start = int.from_bytes(file.read(8), "little", signed=True)
        if start == -1:  # written to a pipe: the offset is at the end
            file.seek(size - 8)
            start = int.from_bytes(file.read(8), "little", signed=True)
        if 0 < start <= size - 8:
            file.seek(start + 4)
            if int.from_bytes(file.read(4), "little") <= size // 4:
                file.seek(las.offset_to_point_data)
                table = lazrs.read_chunk_table(file, layout)
                if all(length <= size and count <= max(las.point_count, 10**7) for count, length in table):
                    return
    raise FileError("the file is cut short or damaged: its table of compressed chunks is missing or not valid")


def _attributes(las: laspy.LasHeader) -> list[str]:
    return list(las.point_format.dimension_names)[3:]


def write(path: Path, stream: Stream) -> list[str]:
    try:
        return _write(path, stream)
    except lazrs.LazrsError as error:  # It hides the system's own error.
        raise OSError(f"writing failed, and the disk may be full ({error})") from error


def _write(path: Path, stream: Stream) -> list[str]:
    las, sources = _layout(stream)
    las.scales, las.offsets = _grid(stream)
    _las_header.drop_ranges(las)
    had_waveforms = _las_header.drop_waveforms(las)
    if had_waveforms:
        sources = {name: source for name, source in sources.items() if name not in _WAVEFORM_LINK}
    gain, shift = _intensity_scaling(stream.first.fields.get("intensity"))
    skipped = 0
    compress = path.suffix.lower() == ".laz"
    with laspy.open(path, "w", header=las, do_compress=compress, encoding_errors="ignore") as writer:
        for chunk in stream.chunks:
            finite = np.isfinite(chunk.pos).all(axis=1)
            if not finite.all():
                skipped += int((~finite).sum())
                chunk = chunk[finite]
            points = laspy.ScaleAwarePointRecord.zeros(len(chunk), header=las)
            steps = np.rint((chunk.pos - las.offsets) / las.scales)
            if np.abs(steps).max(initial=0) > _INT32_MAX:
                raise FileError("points lie far outside the bounds that were stated for the file")
            points.X, points.Y, points.Z = steps.astype(np.int32).T
            points["return_number"] = points["number_of_returns"] = np.ones(len(chunk), np.uint8)
            columns = _flatten(chunk, stream.header)
            if "intensity" in columns and "intensity" not in sources:
                scaled = (np.nan_to_num(columns["intensity"]).astype(np.float64) + shift) * gain
                points["intensity"] = np.rint(scaled).clip(0, 65535).astype(np.uint16)
            for name, source in sources.items():
                dimension, values = las.point_format.dimension_by_name(name), columns[source]
                if dimension.is_standard and not _fits(values, dimension):
                    raise FileError(f"{source} has values outside LAS's range of {dimension.min} to {dimension.max}")
                points[name] = values.astype(dimension.dtype or np.uint8) if dimension.is_standard else values
            writer.write_points(points)
        if las.evlrs:
            writer.write_evlrs(las.evlrs)
    if skipped:
        warnings.warn(f"LAS cannot hold points that are not finite; {skipped} are left out", stacklevel=2)
    return ["the waveforms"] if had_waveforms else []


def _flatten(cloud: Cloud, header: Header) -> dict[str, np.ndarray]:
    """The columns to store. Those that the source file had keep their names and shapes."""
    cloud = _color.with_depth(cloud, np.uint8 if header.narrow_color else np.uint16)
    own = set(_attributes(header.las)) if header.las else set()
    columns = _columns.to_columns(_columns.select(cloud, [name for name in cloud.fields if name not in own]))
    return {k: v for k, v in columns.items() if k not in _names.AXES} | {
        name: values for name, values in cloud.fields.items() if name in own
    }


def _layout(stream: Stream) -> tuple[laspy.LasHeader, dict[str, str]]:
    """The header to write, and for each of its dimensions the column that fills it."""
    columns = _flatten(stream.first, stream.header)
    if stream.header.las:
        las = copy.deepcopy(stream.header.las)
    else:
        las = laspy.LasHeader(version="1.4", point_format=7 if "red" in columns else 6)
        las.global_encoding.wkt = True  # these point formats require it
    las.generating_software = "relpu-pyg"
    sources = {}
    for name, source in _names.canonical_names(_attributes(las)).items():
        dimension = las.point_format.dimension_by_name(name)
        if source in columns and _would_truncate(dimension, columns[source]):
            las.remove_extra_dim(name)
        elif source in columns and (not dimension.is_standard or _fits(columns[source], dimension)):
            sources[name] = source
    for source in [source for source in columns if source not in sources.values()]:
        name = _shortened(source)
        if name in las.point_format.dimension_names:
            name = f"raw_{name}"
        if name in las.point_format.dimension_names:
            name = f"{_shortened(name)}_{len(sources)}"
        las.add_extra_dim(laspy.ExtraBytesParams(name, columns[source].dtype))
        sources[name] = source
    return las, sources


def _would_truncate(dimension: laspy.DimensionInfo, values: np.ndarray) -> bool:
    """Whether the source file had whole numbers in an extra dimension, and the field now has others."""
    is_whole = not (dimension.is_scaled or dimension.kind == laspy.DimensionKind.FloatingPoint)
    return not dimension.is_standard and is_whole and values.dtype.kind == "f"


def _shortened(name: str) -> str:
    return name.encode()[:_NAME_BYTES].decode(errors="ignore")


def _fits(values: np.ndarray, dimension: laspy.DimensionInfo) -> bool:
    if dimension.kind == laspy.DimensionKind.FloatingPoint or not len(values):
        return True
    return _numbers.is_whole(values) and dimension.min <= values.min() and values.max() <= dimension.max


def _intensity_scaling(intensity: np.ndarray | None) -> tuple[float, float]:
    """Gain and shift that show any intensity in LAS's 16 bits. The exact values go to `raw_intensity`."""
    if intensity is None:
        return 1, 0
    if np.nanmin(intensity, initial=0) < 0:
        return 16, 2048  # PTS runs from -2048 to 2047
    return (65535 if np.nanmax(intensity, initial=0) <= 1 else 1), 0


def _grid(stream: Stream) -> tuple[np.ndarray, np.ndarray]:
    """Scales and offsets: the source's grid, divided by ten until it is fine enough or 32 bits are full."""
    source, (low, high) = stream.header.las, stream.bounds
    if source and len(stream.first) == stream.count:
        steps = (stream.first.pos - source.offsets) / source.scales
        if np.abs(steps - np.rint(steps)).max(initial=0) < 1e-4 and np.abs(steps).max(initial=0) < _INT32_MAX:
            return source.scales, source.offsets
    centre, extent = (low + high) / 2, (high - low).max() or 1.0
    reach = (high - low) / 2 + 0.05 * extent + 100 * stream.spacing
    base, offsets = (source.scales, source.offsets) if source else (np.ones(3), np.zeros(3))
    wanted = np.ceil(np.log10(base / max(stream.spacing / _STEPS_PER_SPACING, 1e-12 * extent)))
    possible = np.floor(np.log10(base * _INT32_MAX / (reach + base * bool(source))))
    digits = np.minimum(np.maximum(wanted, 0) if source else wanted + 1, possible)
    scales = base / 10.0**digits
    if stream.spacing and scales.max() > stream.spacing and not source:
        raise FileError(f"LAS cannot resolve a spacing of {stream.spacing:.3g} over {extent:.3g}; write .ply instead")
    step = np.maximum(base, scales) if source else scales
    moved = offsets + np.rint((centre - offsets) / step) * step
    return scales, np.where(np.abs(centre - offsets) + reach < scales * _INT32_MAX, offsets, moved)
