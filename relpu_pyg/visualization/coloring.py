"""Colouring panels by height or by a field, on one scale with one legend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relpu_pyg import io
from relpu_pyg.visualization.scene import Panel, color_scale

#: The code, and the colour, of a point that has no value. The others have the codes below.
MISSING, GREY = 255, (0.7, 0.7, 0.7)
HEIGHT = "height"
#: Whole numbers with up to this many values are kinds of point, and not amounts.
MOST_KINDS = 10
#: A field of up to this many columns, such as a normal, is offered column by column.
MOST_COLUMNS = 4
#: What users may say for a field, by `io.plain_name`.
ALIASES = {"class": "classification", "classes": "classification", "new": "synthetic", "measured": "synthetic"}
#: The names of ASPRS's classes, and colours like those of surveying programs.
CLASSES = {
    0: ("never classified", "#c8c8c8"),
    1: ("unclassified", "#9aa5b1"),
    2: ("ground", "#b5814a"),
    3: ("low vegetation", "#b5de6b"),
    4: ("medium vegetation", "#5cb85c"),
    5: ("high vegetation", "#1e7d3c"),
    6: ("building", "#e4572e"),
    7: ("low noise", "#e83e8c"),
    9: ("water", "#3b8ede"),
    10: ("rail", "#6f42c1"),
    11: ("road", "#555555"),
    13: ("wire guard", "#f7e463"),
    14: ("wire", "#ffc107"),
    15: ("tower", "#17becf"),
    17: ("bridge", "#8c6bb1"),
    18: ("high noise", "#ff7bd5"),
}
SYNTHETIC = {0: ("measured", "#e4572e"), 1: ("new", "#8cb8eb")}


class Coloring(NamedTuple):
    """Each panel's `codes [N]`, their colours in `palette [256, 3]`, and for the legend either `limits` or `kinds`."""

    label: str
    codes: list[np.ndarray]
    palette: np.ndarray
    limits: tuple[float, float] | None
    kinds: list[str]


def color_names(panels: Sequence[Panel]) -> list[str]:
    """What the panels can be coloured by."""
    return list(dict.fromkeys([HEIGHT, *(name for panel in panels for name in _columns(panel))]))


def find_name(panels: Sequence[Panel], wanted: str) -> str:
    """The one of `color_names` that a user means."""
    names, word = color_names(panels), io.plain_name(wanted)
    alike = [name for name in names if io.plain_name(name) in (word, ALIASES.get(word))]
    if wanted not in names and not alike:
        raise ValueError(f"there is no {wanted!r} to colour by; choose from {', '.join(names)}")
    return wanted if wanted in names else alike[0]


def color_by(panels: Sequence[Panel], name: str, upwards: np.ndarray) -> Coloring:
    """`name` is one of `color_names`. Height is measured along `upwards [3]`, unless a field has that name."""
    columns = [_columns(panel).get(name) for panel in panels]
    if all(column is None for column in columns):
        columns = [panel.pos @ upwards for panel in panels]
    present = np.concatenate([column for column in columns if column is not None])
    known = present[np.isfinite(present)]
    is_code = name in ("classification", "synthetic")
    kinds = np.unique(known) if is_code or (known.dtype.kind != "f" and name != "intensity") else known[:0]
    limits, labels = None, list[str]()
    if 0 < len(kinds) <= (MISSING if is_code else MOST_KINDS):
        labels, colors = _kinds(name, kinds)
    else:
        limits, colors = _limits(name, known), color_scale(np.linspace(0, 1, MISSING))
    palette = np.tile(GREY, (MISSING + 1, 1))
    palette[: len(colors)] = colors

    def encode(panel: Panel, column: np.ndarray | None) -> np.ndarray:
        values = np.full(len(panel.pos), np.nan) if column is None else column
        code = np.interp(values, limits, (0, MISSING - 1)).round() if limits else np.searchsorted(kinds, values)
        return np.where(np.isfinite(values), code, MISSING).astype(np.uint8)

    label = {"classification": "class", "synthetic": "measured or new"}.get(name, name)
    return Coloring(label, list(map(encode, panels, columns)), palette, limits, labels)


def _columns(panel: Panel) -> dict[str, np.ndarray]:
    columns = {}
    for name, values in panel.fields.items():
        if values.dtype.kind in "biuf" and values.ndim == 1:
            columns[name] = values
        elif values.dtype.kind in "biuf" and values.ndim == 2 and values.shape[1] <= MOST_COLUMNS:
            columns |= {f"{name}_{axis}": column for axis, column in zip("xyzw", values.T, strict=False)}
    return columns


def _kinds(name: str, kinds: np.ndarray) -> tuple[list[str], np.ndarray]:
    from matplotlib.colors import to_rgb

    named = {"classification": CLASSES, "synthetic": SYNTHETIC}.get(name, {})
    looks = [named.get(kind, ("", f"C{place}")) for place, kind in enumerate(kinds.tolist())]
    labels = [f"{kind:.15g} {text}".strip() for kind, (text, _) in zip(kinds.tolist(), looks, strict=True)]
    return [text for text, _ in looks] if name == "synthetic" else labels, np.array(
        [to_rgb(color) for _, color in looks]
    )


def _limits(name: str, values: np.ndarray) -> tuple[float, float]:
    """Without the hundredth at either end, so that a few wild values do not take the whole scale."""
    if name == "confidence" and ((values >= 0) & (values <= 1)).all():
        return 0, 1
    for share in (1, 0) if len(values) else ():
        low, high = np.percentile(values.astype(float), [share, 100 - share])
        if high > low:
            return float(low), float(high)
    only = float(values[0]) if len(values) else 0.0
    return only, only + max(1, abs(only) * 1e-6)
