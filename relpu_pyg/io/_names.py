"""The names that files give their columns, and the standard ones that a cloud uses."""

import re
from collections.abc import Iterable

AXES = ("x", "y", "z")
VECTORS = {"color": ("red", "green", "blue"), "normal": ("nx", "ny", "nz")}
#: Metres in each unit of length that a column's name may state.
METRES = {"m": 1.0, "mm": 0.001, "cm": 0.01, "km": 1000.0, "ft": 0.3048, "feet": 0.3048}

_SPELLINGS = {
    "x": "x e east easting lon long lng longitude points0 posx positionx xcoord coordx pointx",
    "y": "y n north northing lat latitude points1 posy positiony ycoord coordy pointy",
    "z": "z h elev elevation height alt altitude points2 posz positionz zcoord coordz pointz rl",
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
    "withheld": "withheld",
    "return_number": "returnnumber",
    "number_of_returns": "numberofreturns",
    "scan_direction_flag": "scandirectionflag",
    "edge_of_flight_line": "edgeofflightline",
    "scan_angle_rank": "scananglerank",
    "user_data": "userdata",
    "point_source_id": "pointsourceid",
}
_KNOWN = {word: (rank, name) for name, words in _SPELLINGS.items() for rank, word in enumerate(words.split())}
_UNIT = re.compile(rf"[_ (\[]({'|'.join(METRES)})[)\]]?$")
# Beyond ASCII only white space goes: `\W` would also take the vowel signs out of Indic and Thai words.
_UNSAFE = re.compile(r"(?:\s|[^\w\x80-\U0010ffff])+")


def plain(name: str) -> str:
    """A name without case, punctuation, a unit or CloudCompare's `scalar_` prefix."""
    without_unit = _UNIT.sub("", name.strip().lower())
    return re.sub(r"^scalar_|\(.*\)|\[.*\]|[\W_]", "", without_unit)


def unit_of(name: str) -> float | None:
    """Metres in the unit that a name such as `z [ft]` or `x_m` states."""
    found = _UNIT.search(name.strip().lower())
    return METRES[found[1]] if found else None


def is_known(name: str) -> bool:
    return plain(name) in _KNOWN


def canonical_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to its standard spelling. Of rivals the most usual wins, and the others stay as they are."""
    renamed = {name: name for name in names}
    winners: dict[str, str] = {}
    for name in sorted(filter(is_known, renamed), key=lambda name: (_KNOWN[plain(name)][0], name not in _SPELLINGS)):
        winners.setdefault(_KNOWN[plain(name)][1], name)
    for group in (AXES, *VECTORS.values()):
        if not all(part in winners for part in group):  # a lone `r` is a range, not red
            winners = {standard: name for standard, name in winners.items() if standard not in group}
    return renamed | {name: standard for standard, name in winners.items()}


def axis_places(names: Iterable[str]) -> list[int]:
    """Where x, y and z are among the names. Empty unless all three are there."""
    names = list(names)
    standard = canonical_names(names)
    places = {standard[name]: place for place, name in enumerate(names)}
    return [places[axis] for axis in AXES] if places.keys() >= set(AXES) else []


def header_word(name: str) -> str:
    """A name in any script as one word that any header can hold, and that no spreadsheet takes for a formula."""
    return _UNSAFE.sub("_", name).strip("_") or "field"
