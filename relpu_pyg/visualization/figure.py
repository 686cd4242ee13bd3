"""Still pictures of clouds and meshes, side by side."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from relpu_pyg.visualization.coloring import Coloring, color_by, find_name
from relpu_pyg.visualization.raster import render
from relpu_pyg.visualization.scene import Panel, View, color_scale, dot_radius, value_limits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANEL_INCHES, TITLE_INCHES, BAR_INCHES = 3.0, 0.45, 0.6
#: The room for one kind of point in a legend.
KIND_INCHES, LINE_INCHES = 1.45, 0.16
MAX_PIXELS = 2000


def draw_panels(
    rows: Sequence[Sequence[Panel]],
    view: View | Sequence[View] | None = None,
    *,
    label: str = "",
    limits: tuple[float, float] | None = None,
    pixels: int = 600,
    color: str | None = None,
) -> "Figure":
    """A matplotlib figure of a grid of panels, each `pixels` wide; save it with `savefig`.

    A row shares its camera and its point size. `view` is one for all rows or one for each, so a close-up is the same
    row again with a `zoom` and a `focus`. Values get one colour bar, with `label` and `limits`.
    `color` is `height` or the name of a field, to colour all the panels by, with a legend.
    """
    from matplotlib.figure import Figure

    if not 50 <= pixels <= MAX_PIXELS:
        raise ValueError(f"a panel is 50 to {MAX_PIXELS} pixels wide, not {pixels}")
    views = view if isinstance(view, Sequence) else [view or View()] * len(rows)
    panels = [panel for row in rows for panel in row]
    coloring = color_by(panels, find_name(panels, color), views[0].upwards(rows[0])) if color else None
    label, limits = (coloring.label, coloring.limits) if coloring else (label, limits or value_limits(panels))
    colors = (coloring.palette[codes] for codes in coloring.codes) if coloring else (p.colors(limits) for p in panels)
    pitch = PANEL_INCHES + TITLE_INCHES
    width = PANEL_INCHES * max(map(len, rows))
    kind_lines = math.ceil(len(coloring.kinds) / int(width / KIND_INCHES)) if coloring else 0
    height = pitch * len(rows) + (
        BAR_INCHES if limits else BAR_INCHES / 2 + LINE_INCHES * kind_lines if coloring else 0
    )
    figure = Figure((width, height), dpi=pixels / PANEL_INCHES)
    for i, (row, camera) in enumerate(zip(rows, views, strict=True)):
        center, rotation, half = camera.fit(row)
        scale = pixels / half  # drawn at twice the size and averaged, for smooth edges
        dot = float(np.clip(scale * dot_radius(row), 1.2, pixels / 25))
        for j, panel in enumerate(row):
            screen = (panel.pos - center) @ rotation.T * [scale, -scale, -scale] + pixels - 0.5
            image = render(screen, panel.faces, next(colors), dot, 2 * pixels)
            box = j * PANEL_INCHES / width, 1 - (i + 1) * pitch / height, PANEL_INCHES / width, PANEL_INCHES / height
            axes = figure.add_axes(box)
            axes.imshow((image[::2, ::2] + image[::2, 1::2] + image[1::2, ::2] + image[1::2, 1::2]) / 4)
            size = min(10, 340 / max(1, *map(len, panel.title.split("\n"))))
            axes.set_title(panel.title, fontsize=size, pad=3, parse_math=False)
            axes.set_axis_off()
    _legend(figure, label, limits, coloring)
    return figure


def _legend(figure: "Figure", label: str, limits: tuple[float, float] | None, coloring: Coloring | None) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize
    from matplotlib.patches import Patch

    width, height = figure.get_size_inches()
    if limits:
        colors = ScalarMappable(Normalize(*limits), ListedColormap(color_scale(np.linspace(0, 1, 256))))
        axes = figure.add_axes((0.5 - 1.25 / width, 0.42 / height, 2.5 / width, 0.1 / height))
        figure.colorbar(colors, axes, orientation="horizontal").set_label(label, fontsize=8, parse_math=False)
        axes.tick_params(labelsize=7)
    elif coloring:
        patches = [
            Patch(color=color, label=kind) for kind, color in zip(coloring.kinds, coloring.palette, strict=False)
        ]
        columns = int(width / KIND_INCHES)
        legend = figure.legend(
            handles=patches, loc="lower center", ncols=columns, fontsize=7, frameon=False, title=label, title_fontsize=8
        )
        legend.get_title().set_parse_math(False)
