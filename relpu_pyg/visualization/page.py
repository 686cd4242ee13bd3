"""One self-contained web page in which panels turn and zoom together."""

import base64
import json
from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from relpu_pyg.geometry.points import nearest
from relpu_pyg.geometry.surface import Surface
from relpu_pyg.visualization.scene import Panel, View, color_scale, dot_radius, value_limits

MAX_POINTS = 1_000_000
MESH_SAMPLES = 100_000


def panels_html(
    panels: Sequence[Panel], view: View | None = None, *, label: str = "", limits: tuple[float, float] | None = None
) -> str:
    """The page's text. A mesh is drawn as a dense sample. A cloud past `MAX_POINTS` is thinned, and says so."""
    center, rotation, half = (view or View()).fit(panels)
    limits = limits or value_limits(panels)
    shown, cloud_dot = [], dot_radius(panels)
    for panel in panels:
        title, pos, color = panel.title, panel.pos, panel.colors(limits)
        dot = cloud_dot
        if panel.faces is not None:
            surface = Surface(pos, panel.faces)
            pos, dot = surface.sample(MESH_SAMPLES), 1.5 * (surface.area / MESH_SAMPLES) ** 0.5
            color = color[nearest(panel.pos, pos)[1]]
        elif len(pos) > MAX_POINTS:
            rows = np.random.default_rng(0).choice(len(pos), MAX_POINTS, replace=False)
            title, pos, color = f"{title} ({MAX_POINTS:,} shown)", pos[rows], color[rows]
        # Centred first: single precision cannot hold survey coordinates.
        pos = ((pos - center) @ rotation.T / half).astype("<f4")
        shown.append({"title": title, "pos": _encode(pos), "color": _encode(_bytes(color)), "dot": dot / half})
    scale = limits and {"label": label, "limits": limits, "colors": _bytes(color_scale(np.linspace(0, 1, 17))).tolist()}
    data = json.dumps({"panels": shown, "scale": scale})
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return template.replace("@DATA@", data.replace("<", "\\u003c"))


def _bytes(color: np.ndarray) -> np.ndarray:
    return (255 * color.clip(0, 1)).round().astype(np.uint8)


def _encode(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()
