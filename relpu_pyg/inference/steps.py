"""The steps that each tile goes through. They are pure functions of arrays, so they run anywhere.

A tile's `points` are records of `pos`, `row` (in the whole cloud) and `fields`: first its `own`, then its halo's.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relpu_pyg import ops
from relpu_pyg.geometry.chords import sample_chords
from relpu_pyg.geometry.normals import Sheets
from relpu_pyg.geometry.screening import cache_order
from relpu_pyg.geometry.structure import Role
from relpu_pyg.inference.attributes import Rules, transfer
from relpu_pyg.inference.density import MEASURES, fill_fans, measure_chords, measure_fans
from relpu_pyg.inference.describing import FEATURE, chords_of, describe_points
from relpu_pyg.inference.normals import tile_sheets
from relpu_pyg.inference.placement import ON_HOST, Placement
from relpu_pyg.inference.store import pack, unpack
from relpu_pyg.io import Cloud
from relpu_pyg.models import ReLPU, Tile

#: The input points whose attributes a new point takes: about the corners of the patch of surface that it lies on.
ATTRIBUTE_NEIGHBORS = 4


class Options(NamedTuple):
    """`area_each` and `max_gap` are those of a `Request`. With either, the new points are placed on fans."""

    seed: int
    keep_input: bool
    normals: bool
    rules: Rules
    area_each: float | None
    max_gap: float | None
    confidence: bool
    ratio: float = 1

    @property
    def on_fans(self) -> bool:
        return bool(self.area_each or self.max_gap)


class NewPoints(NamedTuple):
    """One layer's new points `pos`, with their `confidence` if it is wanted, and the `rows` that they come from."""

    placement: Placement
    pos: Tensor
    confidence: Tensor | None
    rows: np.ndarray


@torch.inference_mode()
def describe_tile(model: ReLPU, options: Options, own: int, points: np.ndarray) -> tuple[np.ndarray, Sheets | None]:
    """The records of `describe_points` for the tile's own points; and for normals, the tile's `Sheets`."""
    described, _ = describe_points(model, points, options.seed, options.on_fans, options.normals)
    return described[:own], tile_sheets(described, "place") if options.normals else None


@torch.inference_mode()
def measure_tile(model: ReLPU, options: Options, own: int, points: np.ndarray, described: np.ndarray) -> np.ndarray:
    """The next step, for fans: the `Measures` of each of the tile's own points."""
    measured, is_thin = np.zeros(len(points), MEASURES), described["role"] == Role.THIN
    if len(rows := _ordered(described, described["role"] == Role.SURFACE, own)):
        foot, axis = described["foot"][rows], described["axis"][rows]
        measured[rows] = pack(measure_fans(foot, axis, options.area_each, options.max_gap)._asdict())
    thin = described[is_thin]
    measured[is_thin] = pack(
        measure_chords(chords_of(thin, options.max_gap), thin["around"], options.area_each)._asdict()
    )
    return measured[:own]


@torch.inference_mode()
def fill_tile(
    model: ReLPU,
    options: Options,
    own: int,
    points: np.ndarray,
    described: np.ndarray,
    plan: np.ndarray,
    normals: np.ndarray | None = None,
) -> Cloud:
    """The tile's part of the output: its new points, then its strays. `plan` holds each point's `Allotment`."""
    fields = unpack(points["fields"]) | ({} if normals is None else unpack(normals))
    parts = []
    for new in (
        *_on_surfaces(model, options, own, points, described, plan),
        *_on_chords(options, own, described, plan),
    ):
        made = {}
        if fields:
            sources = new.placement.send(described["place"][new.rows])
            index, sq_distance = ops.knn(sources, ATTRIBUTE_NEIGHBORS, query=new.pos)
            distance = sq_distance.double().sqrt().cpu().numpy()
            made = transfer(fields, new.rows[index.cpu().numpy()], distance, options.rules)
        if new.confidence is not None:
            made["confidence"] = new.confidence.float().cpu().numpy()
        parts.append(Cloud(new.placement.fetch(new.pos), made))

    is_stray = (described["role"] == Role.STRAY) & (np.arange(len(points)) < own)
    strays = Cloud(points["pos"], fields)[is_stray & (not options.keep_input)]  # Or they are in the output already.
    return Cloud.concatenate([*parts, strays])


def _on_surfaces(
    model: ReLPU, options: Options, own: int, points: np.ndarray, described: np.ndarray, plan: np.ndarray
) -> Iterator[NewPoints]:
    """Each layer is filled by itself. Fans span them all, or layers that share a surface would each get the density."""
    names = [name for name in described.dtype.names or () if name.startswith(FEATURE)]

    def tile_of(rows: np.ndarray) -> Tile:
        cells = described.take(rows)
        return Tile(
            pos=placement.send(cells["place"]),
            row=placement.tensor(points["row"][rows]),
            features={name.removeprefix(FEATURE): placement.tensor(cells[name]) for name in names},
            count=placement.tensor(plan["count"][rows]),
            area_each=placement.tensor(plan["area_each"][rows]),
            own=int((rows < own).sum()),
            ratio=options.ratio,
            seed=options.seed,
            keep_input=options.keep_input,
        )

    surface = _ordered(described, described["role"] == Role.SURFACE, own)
    layer = described["layer"][surface]
    codes = np.unique(layer[(surface < own) & (plan["count"][surface] > 0)])
    if not len(codes):
        return
    placement = Placement.of(model, described["place"][surface], np.sqrt(described["around"][surface]))
    if options.on_fans:
        foot = placement.local(described["foot"][surface])
        on_fans = fill_fans(tile_of(surface), foot, described["axis"][surface], options.max_gap)
    for code in codes:
        rows = surface[layer == code]
        tile = tile_of(rows)
        new = on_fans.projected(model.backbone, tile, layer == code) if options.on_fans else model.fill_tile(tile)
        confidence = model.backbone.judge_tile(tile.pos, tile.features, new) if options.confidence else None
        yield NewPoints(placement, new, confidence, rows)


def _on_chords(options: Options, own: int, described: np.ndarray, plan: np.ndarray) -> Iterator[NewPoints]:
    """These points keep the confidence of the measured ones, since each is within half a spacing of one."""
    thin = np.flatnonzero(described["role"] == Role.THIN)
    for code in np.unique(described["layer"][thin[thin < own]]):
        rows = thin[described["layer"][thin] == code]
        cells = described[rows]
        new = sample_chords(cells["place"], chords_of(cells, options.max_gap), plan["count"][rows] * (rows < own))
        yield NewPoints(ON_HOST, torch.from_numpy(new), None, rows)


def _ordered(described: np.ndarray, chosen: np.ndarray, own: int) -> np.ndarray:
    """The chosen rows of the tile's own and then those of its halo, each in `cache_order`."""
    rows = np.flatnonzero(chosen)
    return np.concatenate([cache_order(described["place"], part) for part in (rows[rows < own], rows[rows >= own])])
