"""What a LAS file's coordinate reference system says of its axes. pyproj reads the definitions."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import pyproj
from pyproj.exceptions import CRSError

# GeoTIFF's keys, whose values are EPSG codes, and the values of its model type.
_MODEL_TYPE, _GEODETIC_CRS, _PROJECTED_CRS, _PLAN_UNIT, _VERTICAL_CRS, _HEIGHT_UNIT = 1024, 2048, 3072, 3076, 4096, 4099
_IS_GEOGRAPHIC = {1: False, 2: True, 3: False}


class Axes(NamedTuple):
    """Each is None where the file does not say."""

    degrees: bool | None = None
    plan_unit: float | None = None  # metres in a unit of x and y
    height_unit: float | None = None


def read_axes(records: Iterable[Any]) -> Axes:
    """From laspy's records of a CRS. WKT counts first, and GeoTIFF keys fill in what it leaves open."""
    records = list(records)
    stated = [_from_wkt(record.string) for record in records if hasattr(record, "string")]
    stated += [_from_keys(record.geo_keys) for record in records if hasattr(record, "geo_keys")]
    return Axes(*(next((value for value in values if value is not None), None) for values in zip(*stated, strict=True)))


def _from_wkt(text: str) -> Axes:
    with suppress(CRSError):  # Writers leave empty and broken definitions, and the points are still good.
        return _from_crs(pyproj.CRS.from_wkt(text))
    return Axes()


def _from_code(code: int | None) -> Axes:
    with suppress(CRSError):  # 32767 stands for a definition in further keys.
        return _from_crs(pyproj.CRS.from_epsg(code)) if code else Axes()
    return Axes()


def _from_crs(crs: pyproj.CRS) -> Axes:
    plan = [axis.unit_conversion_factor for axis in crs.axis_info if axis.direction not in ("up", "down")]
    height = [axis.unit_conversion_factor for axis in crs.axis_info if axis.direction in ("up", "down")]
    plan_unit = plan[0] if plan and not crs.is_geographic else None
    return Axes(crs.is_geographic if plan else None, plan_unit, height[0] if height else None)


def _from_keys(geo_keys: Iterable[Any]) -> Axes:
    """A key for a unit overrides the unit of a CRS: NAVD88 in feet is usually stored with the code for metres."""
    keys = {key.id: key.value_offset for key in geo_keys if key.tiff_tag_location == 0}
    plan = _from_code(keys.get(_PROJECTED_CRS, keys.get(_GEODETIC_CRS)))
    height = _from_code(keys.get(_VERTICAL_CRS))
    units = pyproj.get_units_map("EPSG", "linear").values()
    metres = {int(unit.code): unit.conv_factor for unit in units}
    return Axes(
        _IS_GEOGRAPHIC.get(keys.get(_MODEL_TYPE, 0), plan.degrees),
        metres.get(keys.get(_PLAN_UNIT, 0), plan.plan_unit),
        metres.get(keys.get(_HEIGHT_UNIT, 0), height.height_unit),
    )
