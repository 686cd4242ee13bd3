"""One self-contained web page in which panels turn and zoom together."""

import base64
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from relpu_pyg.geometry.points import nearest
from relpu_pyg.geometry.surface import Surface
from relpu_pyg.visualization.coloring import MISSING, Coloring, color_by, color_names, find_name
from relpu_pyg.visualization.scene import Panel, View, bulk, color_scale, dot_radius, value_limits

MAX_POINTS = 1_000_000
MESH_SAMPLES = 100_000


def panels_html(
    panels: Sequence[Panel],
    view: View | None = None,
    *,
    label: str = "",
    limits: tuple[float, float] | None = None,
    color: str | None = None,
) -> str:
    """The page's text. A mesh is drawn as a dense sample. A cloud past `MAX_POINTS` is thinned, and says so.

    Its menu has the panels' own colours, height, and each field that varies. `color` names the one to start with.
    """
    view = view or View()
    (center, rotation, half), upwards = view.fit(panels), view.upwards(panels)
    limits, first = limits or value_limits(panels), color and find_name(panels, color)
    drawn, dots = zip(*map(_as_points, panels), strict=True)
    cloud_dot = dot_radius([shown for shown, dot in zip(drawn, dots, strict=True) if dot is None])
    colorings = {name: color_by(drawn, name, upwards) for name in color_names(drawn)}
    menu = {name: coloring for name, coloring in colorings.items() if name == first or _varies(coloring)}
    frame, _ = bulk(panels)
    data = {
        "panels": [
            {
                "title": panel.title,
                # Centred first: single precision cannot hold survey coordinates.
                "pos": _encode(((panel.pos - center) @ rotation.T / half).astype("<f4")),
                "color": _encode(_bytes(panel.colors(limits))),
                "dot": (cloud_dot if dot is None else dot) / half,
            }
            for panel, dot in zip(drawn, dots, strict=True)
        ],
        "scale": limits
        and {"label": label, "limits": limits, "palette": _bytes(color_scale(np.linspace(0, 1, MISSING))).tolist()},
        "menu": [_as_entry(coloring) for coloring in menu.values()],
        "first": 1 + list(menu).index(first) if first else 0,
        "axes": [
            {"direction": direction, "center": middle, "low": low, "high": high}
            for direction, middle, low, high in zip(
                *(v.tolist() for v in (rotation.T, center, frame.min(0), frame.max(0))), strict=True
            )
        ],
        "upwards": (rotation @ upwards).tolist(),
        "unit": half,
    }
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return template.replace("@DATA@", json.dumps(data).replace("<", "\\u003c"))


def _as_points(panel: Panel) -> tuple[Panel, float | None]:
    """The panel as the points to draw, and for a mesh their radius."""
    title, dot = panel.title, None
    if panel.faces is not None:
        surface = Surface(panel.pos, panel.faces)
        pos, dot = surface.sample(MESH_SAMPLES), 1.5 * (surface.area / MESH_SAMPLES) ** 0.5
        rows = nearest(panel.pos, pos)[1]
    elif len(panel.pos) > MAX_POINTS:
        rows = np.sort(np.random.default_rng(0).choice(len(panel.pos), MAX_POINTS, replace=False))
        title, pos = f"{title} ({MAX_POINTS:,} shown)", panel.pos[rows]
    else:
        return panel, None
    values, color = None if panel.values is None else panel.values[rows], panel.colors(None)[rows]
    return Panel(title, pos, values, color=color, fields={k: v[rows] for k, v in panel.fields.items()}), dot


def _varies(coloring: Coloring) -> bool:
    return bool(np.ptp(np.concatenate(coloring.codes)))


def _as_entry(coloring: Coloring) -> dict[str, Any]:
    return coloring._asdict() | {"codes": [*map(_encode, coloring.codes)], "palette": _bytes(coloring.palette).tolist()}


def _bytes(color: np.ndarray) -> np.ndarray:
    return (255 * color.clip(0, 1)).round().astype(np.uint8)


def _encode(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()
