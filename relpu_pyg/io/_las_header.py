"""A LAS header, mended so that it describes the points rightly and can start another file."""

import copy

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesVlr
from laspy.vlrs.vlrlist import VLRList

from relpu_pyg.io import _names
from relpu_pyg.io.cloud import Header

#: The first version that has each point format. It is 1.4 for the others, and laspy cannot write 1.0.
_FIRST_VERSION = {0: (1, 1), 1: (1, 1), 2: (1, 2), 3: (1, 2), 4: (1, 3), 5: (1, 3)}
#: Under the user id LASF_Spec: the waveforms' descriptors, and their samples.
_WAVEFORM_RECORDS = {*range(100, 355), 65535}


def describe(source: laspy.LasHeader) -> Header:
    """The header of a cloud that is read from a file with the header `source`."""
    las = _portable(source)
    crs_records = [record for record in [*las.vlrs, *las.evlrs] if record.user_id == "LASF_Projection"]
    degrees = units = None
    if crs_records:
        from relpu_pyg.io._crs import read_axes  # pyproj is slow to import

        degrees, plan, height = read_axes(crs_records)
        units = (plan, plan, height) if plan and height else None
    return Header(degrees=degrees, units=units, no_data=_no_data(las), las=las)


def _portable(source: laspy.LasHeader) -> laspy.LasHeader:
    """A copy without the records that hold only for the source: compression, spatial indices and waveforms."""

    def keep(record: laspy.VLR) -> bool:
        is_waveform = record.user_id == "LASF_Spec" and record.record_id in _WAVEFORM_RECORDS
        is_index = record.user_id == "copc" or (record.user_id, record.record_id) == ("LAStools", 30)
        return not (is_waveform or is_index or record.user_id == "laszip encoded" or isinstance(record, ExtraBytesVlr))

    las = copy.copy(source)
    las.vlrs = VLRList(filter(keep, source.vlrs))
    las.evlrs = VLRList(filter(keep, source.evlrs or []))
    version = max(tuple(source.version), _FIRST_VERSION.get(source.point_format.id, (1, 4)))
    las.set_version_and_point_format(laspy.header.Version(*version), _point_format(source))
    return las


def _point_format(source: laspy.LasHeader) -> laspy.PointFormat:
    """The format with all of its extra dimensions. laspy reads only the first record of them, and no no-data mark."""
    point_format = laspy.PointFormat(source.point_format.id)
    records = [record for record in [*source.vlrs, *(source.evlrs or [])] if isinstance(record, ExtraBytesVlr)]
    for record in records:
        for entry, dimension in zip(record.extra_bytes_structs, record.type_of_extra_dims(), strict=True):
            fits = point_format.size + dimension.type.itemsize <= source.point_format.size
            if fits and dimension.name not in point_format.dimension_names:
                dimension.no_data = entry.no_data if entry.data_type else None
                point_format.add_extra_dimension(dimension)
    # Bytes that nothing describes become one dimension each: laspy cannot reopen a file with a long run of them.
    for number in range(source.point_format.size - point_format.size):
        point_format.add_extra_dimension(laspy.ExtraBytesParams(f"ExtraBytes_{number}", np.uint8))
    return point_format


def _no_data(las: laspy.LasHeader) -> dict[str, np.ndarray]:
    """Each declared mark, scaled as the field's values are."""
    standard = _names.canonical_names(las.point_format.dimension_names)
    marks = {}
    for dimension in las.point_format.extra_dimensions:
        if (mark := dimension.no_data) is not None:
            marks[standard[dimension.name]] = (
                mark * dimension.scales + dimension.offsets if dimension.is_scaled else mark
            )
    return marks


def drop_waveforms(las: laspy.LasHeader) -> bool:
    """Stop announcing waveforms, which are not copied. Returns whether there were any."""
    encoding = las.global_encoding
    announced = encoding.waveform_data_packets_internal or encoding.waveform_data_packets_external
    encoding.value &= ~(encoding.WAVEFORM_INTERNAL_MASK | encoding.WAVEFORM_EXTERNAL_MASK)
    las.start_of_waveform_data_packet_record = 0
    return announced


def drop_ranges(las: laspy.LasHeader) -> None:
    """Announce no least and greatest value for the extra dimensions: laspy would give the first point's for both."""
    for record in las.vlrs.get("ExtraBytesVlr"):
        for entry in record.extra_bytes_structs:
            if entry.data_type:  # For plain bytes the options hold the length.
                entry.options &= ~(entry.MIN_BIT_MASK | entry.MAX_BIT_MASK)
