"""The public entry points."""

import copy
import os
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.utils.data import get_worker_info

from relpu_pyg.inference import containers, files, folders
from relpu_pyg.inference.intake import take_in
from relpu_pyg.inference.job import MEMORY_POINTS, Job
from relpu_pyg.inference.request import Request
from relpu_pyg.inference.store import TileStore
from relpu_pyg.inference.workers import Workers
from relpu_pyg.io import Cloud, Columns, as_layout, shared_layout
from relpu_pyg.models import ReLPU, load_model
from relpu_pyg.models.checkpoint import weights_path

Points = TypeVar("Points")
PathLike = str | os.PathLike[str]
DEFAULT_MODEL = "relpu-surfnet"


class Upsampler:
    """A loaded model, for clouds in memory, files and folders. Each method takes the options of `upsample`.

    Args:
        model: The name of shipped weights, a weights file, or a network from `create_model`, which is copied.
        device: Where the network runs. By default, CUDA if there is one.
        ray: The address of a Ray cluster to work on, `auto` for the one on this machine, or `local` to start one.
        progress: Whether to show a progress bar for a cloud of several tiles.
    """

    def __init__(
        self,
        model: PathLike | ReLPU = DEFAULT_MODEL,
        device: str | torch.device | None = None,
        ray: str | None = None,
        progress: bool = False,
    ) -> None:
        network = copy.deepcopy(model).eval() if isinstance(model, ReLPU) else load_model(model)
        self.model = network.requires_grad_(False).to("cpu" if ray else _usable(device))
        self.device, self.ray, self.progress = device, ray, progress

    def __call__(self, points: Points, ratio: float = 4, num_points: int | None = None, **options: Any) -> Points:
        request = Request(ratio, num_points, **options)
        with self._workers() as workers:
            return containers.apply(lambda cloud: self._cloud(cloud, request, workers), points, request.normals)

    def file(self, source: PathLike, target: PathLike, *, columns: Columns = None, **options: Any) -> int:
        """Upsample the file `source` to `target`, which appears whole or not at all. Returns its number of points.

        `columns` states the layout of a table, as in `io.read`.
        """
        request, layout = Request(**options), as_layout(columns)
        with self._workers() as workers:
            return files.upsample_file(Path(source), Path(target), request, workers, layout, self.progress)

    def folder(
        self,
        source: PathLike,
        target: PathLike,
        suffix: str | None = None,
        *,
        columns: Columns = None,
        overwrite: bool = False,
        **options: Any,
    ) -> folders.Report:
        """Upsample every cloud under `source`, as a `suffix` file if that is given. Called again, it resumes.

        Without `overwrite`, an input fails if its output's name is taken by a file that no folder job wrote.
        """
        request, layout = Request(**options), shared_layout(columns)
        with self._workers() as workers:
            return folders.upsample_folder(
                Path(source),
                Path(target),
                request,
                workers,
                suffix=suffix,
                layout=layout,
                overwrite=overwrite,
                progress=self.progress,
            )

    def _workers(self) -> AbstractContextManager[Workers]:
        if self.ray is None:
            return nullcontext(Workers(self.model))
        from relpu_pyg.inference.cluster import connect

        return connect(self.ray, self.model, None if self.device is None else str(self.device))

    def _cloud(self, cloud: Cloud, request: Request, workers: Workers) -> Cloud:
        with tempfile.TemporaryFile() if len(cloud) > MEMORY_POINTS else nullcontext() as scratch:
            parts = (cloud[start : start + MEMORY_POINTS] for start in range(0, len(cloud), MEMORY_POINTS))
            job = Job(take_in(parts, TileStore(scratch)), request, workers, scratch, "", self.progress)
            job.prepare()
            return Cloud.concatenate(job.chunks())


def upsample(
    points: Points,
    ratio: float = 4,
    num_points: int | None = None,
    model: PathLike | ReLPU = DEFAULT_MODEL,
    device: str | torch.device | None = None,
    seed: int = 0,
    keep_input: bool = False,
    normals: bool = False,
    interpolate: Sequence[str] = (),
    sensor: Sequence[float] | None = None,
) -> Points:
    """A denser cloud of the same surface, in the same frame and units, as the same kind of object.

    Rows that are not finite are dropped, with a warning. The model stays loaded between calls.

    Args:
        points: An array or tensor `[N, 3]` or `[B, N, 3]`, a PyG `Data` or `Batch`, or an `io.Cloud`. Attributes of
            the points are carried to the new ones. float32 becomes float64 where it could not hold them apart.
        ratio: Each cloud gets exactly `round(ratio * N)` points. Above 1, and at most 1,024.
        num_points: The number of points for each cloud, in place of `ratio`.
        model: The name of shipped weights, a weights file, or a network from `create_model`.
        device: Where the network runs. By default, CUDA if there is one, but the CPU in a DataLoader's worker.
            Tensors return to their own device.
        seed: The same seed gives the same points.
        keep_input: Whether the input's points, unchanged, are the first N of the output.
        normals: Whether to add `normal`, where the input has none, or only zeros.
        interpolate: Fields to interpolate, besides colour, intensity, normals and time. Others are copied from the
            nearest input point.
        sensor: Where the cloud was measured from, which added normals then face. By default that is what an `io.Cloud`
            says, or the origin if the points are a LiDAR sweep about it.
    """
    if isinstance(model, ReLPU):
        upsampler = Upsampler(model, device)
    else:
        path = weights_path(model).resolve()
        upsampler = _loaded(path, path.stat().st_mtime_ns, device or _default_device())
    return upsampler(
        points,
        ratio,
        num_points,
        seed=seed,
        keep_input=keep_input,
        normals=normals,
        interpolate=interpolate,
        sensor=sensor,
    )


@lru_cache(4)
def _loaded(path: Path, modified: int, device: str | torch.device | None) -> Upsampler:
    return Upsampler(path, device)


def _default_device() -> torch.device:
    """A DataLoader's worker is usually forked, and CUDA cannot start in a fork of a process that has used it."""
    return torch.device("cuda" if get_worker_info() is None and torch.cuda.is_available() else "cpu")


def _usable(device: str | torch.device | None) -> torch.device:
    if device is None:
        return _default_device()
    try:
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(f"device '{device}' cannot be used: {str(error).splitlines()[0][:200]}") from error
    return torch.device(device)
