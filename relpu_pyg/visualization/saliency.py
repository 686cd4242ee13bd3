"""Pictures of saliency scores, and their regression on the radius."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import stats

from relpu_pyg.visualization.scene import Panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: What the colours mean, for each score.
LABELS = {
    "algorithm": "rank of -|gradient| r (red: smallest |gradient| r)",
    "radial": "rank of the radial score (red: moving inwards costs most)",
}


class Line(NamedTuple):
    slope: float
    intercept: float
    r2: float


def regress(radius: np.ndarray, values: np.ndarray) -> Line:
    """The least-squares line, and the share of the variance that it explains."""
    fit = stats.linregress(radius, values)
    return Line(float(fit.slope), float(fit.intercept), float(fit.rvalue**2))


def ranks(score: np.ndarray) -> np.ndarray:
    """From 0 for the lowest score to 1 for the highest. Equal scores share a rank."""
    return (stats.rankdata(score) - 1) / (len(score) - 1)


def rank_panel(title: str, pos: np.ndarray, score: np.ndarray) -> Panel:
    """For `draw_panels`, with `limits=(0, 1)`."""
    return Panel(title, pos, ranks(score))


def draw_regressions(
    radius: np.ndarray, plots: Mapping[str, Mapping[str, tuple[np.ndarray, np.ndarray]]], label: str
) -> "Figure":
    """A column for each plot, which maps the names of its groups to `(score, gradient size)`, each against `radius`.

    Every score has the radius as a factor, so it trends with the radius by construction. The lower row shows whether
    the gradient itself does.
    """
    from matplotlib.figure import Figure

    figure = Figure((0.6 + 3.6 * len(plots), 6), dpi=110, layout="constrained")
    columns = figure.subplots(2, len(plots), sharex=True, squeeze=False).T
    ends = np.array([radius.min(), radius.max()])
    for column, (title, groups) in zip(columns, plots.items(), strict=True):
        for row, axes in enumerate(column):
            for number, (name, pair) in enumerate(groups.items()):
                line, color = regress(radius, pair[row]), f"C{number}"
                axes.scatter(radius, pair[row], 3, color, alpha=0.2, linewidths=0)
                text = f"{name}: slope {line.slope:.2g}, R² {line.r2:.2f}"
                axes.plot(ends, line.intercept + line.slope * ends, color, label=text)
            low, high = np.percentile([pair[row] for pair in groups.values()], [1, 99])
            axes.set_ylim(low, high + 0.35 * (high - low))  # Room for the legend.
            axes.ticklabel_format(axis="y", scilimits=(0, 0))
            axes.legend(fontsize=8, loc="upper right")
        column[0].set_title(title, fontsize=10, parse_math=False)
        column[1].set_xlabel("radius r")
    columns[0, 0].set_ylabel(label)
    columns[0, 1].set_ylabel("|gradient|")
    return figure
