"""Scoring files, paired by name."""

import warnings
from collections.abc import Collection
from pathlib import Path

from relpu_pyg import io
from relpu_pyg.evaluation.distances import THRESHOLD
from relpu_pyg.evaluation.files import PathLike, read_scan, read_surface
from relpu_pyg.evaluation.scores import Scores, score_shape
from relpu_pyg.io.partners import find_files, partners, some_names


def score_folder(
    pred: PathLike,
    gt: PathLike | None = None,
    mesh: PathLike | None = None,
    *,
    disks: bool = True,
    threshold: float = THRESHOLD,
    seed: int = 0,
    columns: io.Columns = None,
) -> dict[str, Scores]:
    """`score_shape` for each file of the folder `pred`, by name. Only the last suffix is not part of a name.

    A file without a partner, in any of the folders, is an error. `pred` may also be a single file; each partner is
    then a file of any name, or a folder that has one of the same name. `columns` is as in `io.read`.
    """
    preds = _files(Path(pred), io.READABLE)
    truths = {} if gt is None else _partners(preds, Path(pred), Path(gt), io.READABLE)
    meshes = {} if mesh is None else _partners(preds, Path(pred), Path(mesh), io.MESHES)
    layout = io.shared_layout(columns) if truths or len(preds) > 1 else columns
    shapes, unequal = {}, []
    for name, path in preds.items():
        pos = read_scan(path, strict=True, columns=layout).pos
        truth = read_scan(truths[name], columns=layout).pos if truths else None
        surface = read_surface(meshes[name]) if meshes else None
        shapes[name] = score_shape(pos, truth, surface, disks=disks, threshold=threshold, seed=seed)
        if truth is not None and len(truth) != len(pos):
            unequal.append(f"{name} ({len(pos)} and {len(truth)})")
    if unequal:
        message = "published cd and hd assume as many predicted points as true ones; the counts differ for"
        warnings.warn(f"{message} {some_names(unequal)}", stacklevel=2)
    return shapes


def _files(path: Path, suffixes: Collection[str]) -> dict[str, Path]:
    return {path.stem: path} if path.is_file() else find_files(path, suffixes, subfolders=False, unique=True)


def _partners(preds: dict[str, Path], pred: Path, other: Path, suffixes: Collection[str]) -> dict[str, Path]:
    if pred.is_file() and other.is_file():
        return {pred.stem: other}
    files = _files(other, suffixes)
    found = dict(zip(preds, partners(preds, files, other), strict=True))
    if pred.is_dir() and (extra := [path.name for name, path in files.items() if name not in preds]):
        raise ValueError(f"{pred} has no prediction for {some_names(extra)} of {other}")
    return found
