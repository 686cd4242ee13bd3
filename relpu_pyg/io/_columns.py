"""Between a file's flat columns and a cloud's named fields."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from relpu_pyg.io.cloud import Cloud, Header

AXES = ("x", "y", "z")
VECTORS = {"color": ("red", "green", "blue"), "normal": ("nx", "ny", "nz")}
_SPELLINGS = {
    "x": "x e east easting lon long lng longitude points0 posx positionx xcoord coordx",
    "y": "y n north northing lat latitude points1 posy positiony ycoord coordy",
    "z": "z h elev elevation height alt altitude points2 posz positionz zcoord coordz",
    "red": "red r rf diffusered colorred",
    "green": "green g gf diffusegreen colorgreen",
    "blue": "blue b bf diffuseblue colorblue",
    "nx": "nx normalx normals0",
    "ny": "ny normaly normals1",
    "nz": "nz normalz normals2",
    "color": "color colour colors colours rgb",
    "normal": "normal normals norm",
    "intensity": "intensity intensities",
    "classification": "classification",
    "gps_time": "gpstime",
    "synthetic": "synthetic",
    "return_number": "returnnumber",
    "number_of_returns": "numberofreturns",
    "scan_direction_flag": "scandirectionflag",
    "edge_of_flight_line": "edgeofflightline",
    "scan_angle_rank": "scananglerank",
    "user_data": "userdata",
    "point_source_id": "pointsourceid",
}
_KNOWN = {word: (rank, name) for name, words in _SPELLINGS.items() for rank, word in enumerate(words.split())}


def plain(name: str) -> str:
    """A name without case, punctuation, a unit in brackets or CloudCompare's `scalar_` prefix."""
    return re.sub(r"^scalar_|\(.*\)|\[.*\]|[\W_]", "", name.strip().lower())


def canonical_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to its standard spelling. Of rivals the most usual wins, and the others stay as they are."""
    renamed = {name: name for name in names}
    winners: dict[str, str] = {}
    known = [name for name in renamed if plain(name) in _KNOWN]
    for name in sorted(known, key=lambda name: (_KNOWN[plain(name)][0], name not in _SPELLINGS)):
        winners.setdefault(_KNOWN[plain(name)][1], name)
    for group in (AXES, *VECTORS.values()):
        if not all(part in winners for part in group):  # a lone `r` is a range, not red
            winners = {standard: name for standard, name in winners.items() if standard not in group}
    return renamed | {name: standard for standard, name in winners.items()}


def group_fields(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give columns their standard names, and join those of colour and normal. The order is kept."""
    names = canonical_names(columns)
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


def from_columns(columns: Mapping[str, np.ndarray], header: Header | None = None) -> Cloud:
    """Build a cloud from named columns, x, y and z among them."""
    fields = group_fields(columns)
    if not set(AXES) <= fields.keys():
        raise ValueError(f"no x, y and z among the columns ({', '.join(columns)})")
    pos = np.stack([fields.pop(axis) for axis in AXES], axis=1)
    return Cloud(pos, settle(fields), header)


def settle(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give colour and normals the types that a cloud promises."""
    if "color" in fields:
        fields["color"] = settle_color(fields["color"])
    if "normal" in fields and fields["normal"].dtype.kind != "f":
        fields["normal"] = fields["normal"].astype(np.float32)
    return fields


def to_columns(cloud: Cloud) -> dict[str, np.ndarray]:
    """Flatten a cloud to one-dimensional columns, x, y and z first, under names that any header can hold."""
    columns = dict(zip(AXES, cloud.pos.T, strict=True))
    for name, values in cloud.fields.items():
        if values.dtype.kind not in "biuf":
            raise ValueError(f"field {name!r} is not numeric")
        flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
        flat = flat.astype({"b1": "u1", "f2": "f4"}.get(flat.dtype.str[1:], flat.dtype), copy=False)
        stem = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "field"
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


def is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool(np.isfinite(values).all() and (values == np.rint(values)).all())


def narrow(values: np.ndarray) -> np.ndarray:
    """Whole numbers as integers: text and plain tables cannot say which columns are."""
    if is_whole(values) and np.abs(values).max(initial=0) < 2**31:
        return values.astype(np.int32)
    return values


def cast(column: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Text in its declared type, unless that would change an integer."""
    with np.errstate(invalid="ignore", over="ignore"):
        typed = column.astype(dtype)
    return typed if dtype.kind == "f" or (typed == column).all() else column


def precise_axes(table: np.ndarray, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Coordinates as float64 where the text is declared float but holds more, as georeferenced exports do."""
    standard = canonical_names(names)
    axes = {name: column for name, column in zip(names, table.T, strict=True) if standard[name] in AXES}
    finite = [column[np.isfinite(column)] for column in axes.values()]
    extent = max((np.ptp(column) for column in finite if len(column)), default=0)
    lossy = any((np.abs(column.astype(np.float32) - column) > 1e-6 * extent).any() for column in finite)
    return axes if lossy else {}


def settle_color(color: np.ndarray) -> np.ndarray:
    """Make the dtype tell the range. Files hold 8-bit colour in floats and in 16-bit fields."""
    top = np.nanmax(color, initial=0)
    if color.dtype.kind == "f" and top <= 1.01:
        return color
    dtype = np.uint8 if top < 256 else np.uint16
    return np.rint(np.nan_to_num(color)).clip(0, np.iinfo(dtype).max).astype(dtype)


def convert_color(color: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """Rescale colour to the full range of uint8 or uint16."""
    if color.dtype not in (np.uint8, np.uint16):
        color = settle_color(color)
    if color.dtype == dtype:
        return color
    if color.dtype == np.uint16:
        return (color >> 8).astype(np.uint8)  # exact for both usual widenings, by 256 and by 257
    scale = np.iinfo(dtype).max / (255 if color.dtype == np.uint8 else 1)
    return np.rint(np.nan_to_num(color) * np.float32(scale)).clip(0, np.iinfo(dtype).max).astype(dtype)


def with_color(cloud: Cloud, dtype: type[np.unsignedinteger]) -> Cloud:
    if "color" not in cloud.fields:
        return cloud
    return Cloud(cloud.pos, cloud.fields | {"color": convert_color(cloud.fields["color"], dtype)}, cloud.header)


def select(cloud: Cloud, names: Iterable[str]) -> Cloud:
    return Cloud(cloud.pos, {name: cloud.fields[name] for name in names}, cloud.header)


def from_table(table: np.ndarray, header: Header | None = None) -> Cloud:
    """Build a cloud from unnamed columns: x, y, z, then whatever the values show the others to be."""
    names = guess_names(table)
    columns = {name: column if name in AXES else narrow(column) for name, column in zip(names, table.T, strict=True)}
    return from_columns(columns, header)


def guess_names(table: np.ndarray) -> list[str]:
    """Name columns by their values. One of whole numbers may be a label, so it is never taken for intensity alone."""
    width = table.shape[1]
    names = [*AXES, *(f"column{i + 1}" for i in range(3, width))]
    rows = table[np.isfinite(table).all(axis=1)].astype(np.float64, copy=False)
    if not len(rows) or width > 11:  # wider tables are features
        return names
    free = set(range(3, width))

    def triples() -> list[int]:
        return [i for i in sorted(free) if {i + 1, i + 2} <= free]

    def claim(start: int, name: str) -> None:
        names[start : start + 3] = VECTORS[name]
        free.difference_update(range(start, start + 3))

    def is_normal(block: np.ndarray) -> bool:
        length = np.linalg.norm(block, axis=1)
        return bool(length.any() and (np.abs(length[length > 0] - 1) < 0.02).mean() > 0.95)

    def is_color(block: np.ndarray) -> bool:
        return bool(block.min() >= 0 and block.max() <= (65535 if is_whole(block) else 1))

    def discord(start: int) -> float:
        return float(np.ptp(rows[:, start : start + 3], axis=1).mean())

    if normals := [i for i in triples() if is_normal(rows[:, i : i + 3])]:
        claim(min(normals, key=lambda i: np.abs(np.linalg.norm(rows[:, i : i + 3], axis=1) - 1).mean()), "normal")
    if colors := [i for i in triples() if is_color(rows[:, i : i + 3])]:
        claim(min(colors, key=discord), "color")  # `i r g b` or `r g b label`: the channels resemble each other
    if free == {3} and (names[4:5] == ["red"] or not is_whole(rows[:, 3])):
        names[3] = "intensity"
    return names
