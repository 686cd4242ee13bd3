"""The papers' figures."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from relpu_pyg.evaluation import Panel, View, draw_panels, reconstruct
from relpu_pyg.evaluation.model import Shape
from relpu_pyg.evaluation.saliency import INPUTS, Probe
from relpu_pyg.geometry.points import nearest
from relpu_pyg.visualization.saliency import LABELS, draw_regressions, rank_panel
from reproduction.plan import Run
from reproduction.results import Method, Results, label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = Iterator[tuple[str, "Figure"]]
PIXELS = 400
GREY = (0.8, 0.8, 0.8)


def figures(results: Results) -> Figures:
    """Each figure with its name. Those with meshes come last, as only they need Open3D."""
    plan, shape, cad = results.plan, results.drawn, results.cad[0]
    plain: list[Method] = ["midpoints", *map(Run, plan.backbones)]
    relpu = [Run(name, "parallel") for name in plan.backbones]
    punets = plan.punet_runs()

    @cache
    def dense(method: Method) -> np.ndarray:
        return results.upsample(method, shape.pos)

    yield from _saliency(results, shape)
    yield "comparison", _comparison(shape, "", *([(m, dense(m)) for m in row] for row in (plain, relpu)))
    outputs = ([(m, results.upsample(m, cad.pos, results.cad_train)) for m in row] for row in (plain, relpu))
    yield "comparison_cad", _comparison(cad, results.cad_title, *outputs)
    deviations = [_errors(label(run), dense(run), shape) for run in punets]
    yield "punet_deviation", draw_panels([deviations], label=_error_label(shape), pixels=PIXELS)
    passes = [shape.pos]
    for _ in range(2):
        passes.append(results.upsample(punets[-1], passes[-1]))
    titles = ["Input", *(f"{punets[-1].label}, pass {number}" for number in (1, 2))]
    row = [_errors(f"{title}\n{len(pos):,} points", pos, shape) for title, pos in zip(titles, passes, strict=True)]
    yield "punet_iterative", draw_panels([row, row], _views(shape), label=_error_label(shape), pixels=PIXELS)

    top, bottom = ([_mesh(label(m), dense(m)) for m in row] for row in (plain, relpu))
    yield "meshes", draw_panels([[_mesh("Input", shape.pos), *top[1:]], [top[0], *bottom]], pixels=PIXELS)
    if results.scan:
        title, pos = results.scan
        top, bottom = ([_mesh(label(m), results.upsample(m, pos)) for m in row] for row in (plain, relpu))
        yield "meshes_scan", draw_panels([[_mesh(title, pos), *top[1:]], [top[0], *bottom]], pixels=PIXELS)
    yield "punet_meshes", draw_panels([[_mesh(label(run), dense(run)) for run in punets]], pixels=PIXELS)
    noisy = {f"Input, {percent}% noise": shape.noisy(percent / 100).pos for percent in (0.5, 1)}
    row = []
    for title, pos in noisy.items():
        row += [_mesh(title, pos), _mesh(punets[-1].label, results.upsample(punets[-1], pos))]
    yield "punet_noise", draw_panels([row], pixels=PIXELS)


def _saliency(results: Results, shape: Shape) -> Figures:
    """The plain backbone on patches and on segments, and ReLPU on both."""
    columns, plots = [], {}
    for name in results.plan.backbones:
        panels, groups = [], {}
        for given in INPUTS:
            run = Run(name, "parallel" if given == "whole" else "baseline")
            found = Probe(results.model(run), shape.pos, shape.target, given).saliency()
            title = run.label if given == "whole" else f"{run.label}, {given} input"
            panels.append(rank_panel(title, shape.pos, found.algorithm()))
            groups["ReLPU" if given == "whole" else str(given)] = found.algorithm(), found.size
        columns.append(panels)
        plots[Run(name).label] = groups
    rows = list(zip(*columns, strict=True))
    yield "saliency", draw_panels(rows, label=LABELS["algorithm"], limits=(0, 1), pixels=PIXELS)
    yield "regression", draw_regressions(found.radius, plots, "-|gradient| r")


def _comparison(shape: Shape, note: str, *outputs: Sequence[tuple[Method, np.ndarray]]) -> "Figure":
    """The plain networks above ReLPU, and then both again as close-ups."""
    top, bottom = ([_errors(label(method), pos, shape) for method, pos in row] for row in outputs)
    rows = [[Panel(f"Input\n{note}".strip(), shape.pos, color=GREY), *top[1:]], [top[0], *bottom]]
    if surface := shape.surface:
        rows[0].append(Panel("True surface", surface.vertices, faces=surface.faces, color=GREY))
    rows[1].append(Panel("Ground truth", shape.target, color=GREY))
    whole, close = _views(shape)
    # The scale is that of the typical method, so that one failure does not make all the others look alike.
    high = float(np.median([np.percentile(panel.values, 99) for panel in top + bottom if panel.values is not None]))
    views = [whole, whole, close, close]
    return draw_panels(rows * 2, views, label=_error_label(shape), limits=(0, high), pixels=PIXELS)


def _views(shape: Shape) -> list[View]:
    """The whole shape, and a close-up of the part that sticks out furthest."""
    tip = shape.pos[np.linalg.norm(shape.pos - shape.pos.mean(0), axis=1).argmax()]
    near = nearest(shape.pos, tip[None], len(shape.pos) // 16)[1][0]
    return [View(), View(zoom=max(1.5, len(shape.pos) ** 0.5 / 15), focus=shape.pos[near].mean(0))]


def _errors(title: str, pos: np.ndarray, shape: Shape) -> Panel:
    return Panel(title, pos, shape.surface.project(pos).distance if shape.surface else nearest(shape.target, pos)[0])


def _error_label(shape: Shape) -> str:
    return f"distance to the {'surface' if shape.surface else 'nearest true point'}"


def _mesh(title: str, pos: np.ndarray) -> Panel:
    mesh = reconstruct(pos, method="ball")
    return Panel(f"{title}\n{mesh.holes:,} holes", mesh.vertices, faces=mesh.faces)
