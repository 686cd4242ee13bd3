"""The public entry points."""

import copy
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import torch
from torch.utils.data import get_worker_info

from relpu_pyg.inference import containers, drives, files, folders
from relpu_pyg.inference.cleaning import CleanReport
from relpu_pyg.inference.job import MEMORY_POINTS
from relpu_pyg.inference.networks import SURFACE_MODEL, SWEEP_MODEL, Networks
from relpu_pyg.inference.placement import default_tile_points
from relpu_pyg.inference.request import Request
from relpu_pyg.inference.workers import Workers
from relpu_pyg.io import Cloud, Columns, as_layout, shared_layout
from relpu_pyg.models import ReLPU, SweepBackbone, load_model
from relpu_pyg.models.checkpoint import weights_path

Points = TypeVar("Points")
PathLike = str | os.PathLike[str]
#: Once glibc has freed a block this large, it keeps smaller ones for reuse instead of mapping them afresh. That saves
#: a tenth of a sweep's time. It ignores blocks of 32 MB and more.
HEAP_BLOCK = 31 << 20


class Upsampler:
    """A loaded model, for clouds in memory, files and folders. Each method takes the options of `upsample`.

    Args:
        model: The name of shipped weights, a weights file, or a network from `create_model`, which is copied. By
            default, a LiDAR sweep goes to `relpu-raynet`, and any other cloud to `relpu-surfnet`.
        device: Where the network runs. By default, CUDA if there is one.
        ray: The address of a Ray cluster to work on, `auto` for the one on this machine, or `local` to start one.
        progress: Whether to show a progress bar for a cloud of several tiles.
    """

    def __init__(
        self,
        model: PathLike | ReLPU | None = None,
        device: str | torch.device | None = None,
        ray: str | None = None,
        progress: bool = False,
    ) -> None:
        place = torch.device("cpu") if ray else _usable(device)
        self.model = _frozen(SURFACE_MODEL if model is None else model, place)
        if isinstance(self.model.backbone, SweepBackbone):
            self.networks = Networks(None, self.model)
        else:
            self.networks = Networks(self.model, _frozen(SWEEP_MODEL, place) if model is None else None)
        self.device, self.ray, self.progress = device, ray, progress
        self.tile_points = default_tile_points(place)
        np.empty(HEAP_BLOCK, np.uint8)

    def __call__(self, points: Points, ratio: float = 4, num_points: int | None = None, **options: Any) -> Points:
        request, marks = self._request(ratio=ratio, num_points=num_points, **options), isinstance(points, Cloud)
        with self._workers() as workers:
            return containers.apply(lambda cloud: self._cloud(cloud, request, workers, marks), points, request.adds)

    def file(self, source: PathLike, target: PathLike, *, columns: Columns = None, **options: Any) -> int:
        """Upsample the file `source` to `target`, which appears whole or not at all. Returns its number of points.

        `columns` states the layout of a table, as in `io.read`.
        """
        request, layout = self._request(**options), as_layout(columns)
        with self._workers() as workers:
            return files.upsample_file(
                Path(source), Path(target), request, self.networks, workers, layout, self.progress
            )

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
        request, layout = self._request(**options), shared_layout(columns)
        with self._workers() as workers:
            return folders.upsample_folder(
                Path(source),
                Path(target),
                request,
                self.networks,
                workers,
                suffix=suffix,
                layout=layout,
                overwrite=overwrite,
                progress=self.progress,
            )

    def bag(self, source: PathLike, target: PathLike, topic: str | None = None, **options: Any) -> drives.BagReport:
        """Copy a ROS bag with the clouds of `topic`, by default its only one, upsampled. Needs the `ros` extra.

        A frame that cannot be upsampled is copied as it is, and listed in the report.
        """
        request = self._request(**options)
        self.networks.check(request)
        with self._workers() as workers:
            step = partial(self._cloud, request=request, workers=workers, marks=True)
            return drives.upsample_bag(Path(source), Path(target), topic, step, self.progress)

    def clean(self, points: Points, *, normals: bool = False, remove_outliers: bool = False, **options: Any) -> Points:
        """As the function `clean`. The other options are `seed`, `sensor` and `tile_points`."""
        request = self._clean_request(normals, **options)

        def step(cloud: Cloud) -> Cloud:
            with _in_parts(cloud) as (parts, scratch):
                job = self.networks.clean_job(parts, request, remove_outliers, workers, scratch, "", self.progress)
                return Cloud.concatenate(job.chunks())

        with self._workers() as workers:
            return containers.apply(step, points, request.adds, same_rows=not remove_outliers)

    def clean_file(
        self,
        source: PathLike,
        target: PathLike,
        *,
        columns: Columns = None,
        normals: bool = False,
        remove_outliers: bool = False,
        **options: Any,
    ) -> CleanReport:
        """`clean`, from file to file."""
        request, layout = self._clean_request(normals, **options), as_layout(columns)
        with self._workers() as workers:
            return files.clean_file(
                Path(source), Path(target), request, remove_outliers, self.networks, workers, layout, self.progress
            )

    def _request(self, tile_points: int | None = None, **options: Any) -> Request:
        return Request(tile_points=self.tile_points if tile_points is None else tile_points, **options)

    def _clean_request(
        self, normals: bool, seed: int = 0, sensor: Sequence[float] | None = None, tile_points: int | None = None
    ) -> Request:
        return self._request(tile_points, seed=seed, normals=normals, sensor=sensor)

    def _workers(self) -> AbstractContextManager[Workers]:
        if self.ray is None:
            return nullcontext(Workers(self.model))
        from relpu_pyg.inference.cluster import connect

        return connect(self.ray, self.model, None if self.device is None else str(self.device))

    def _cloud(self, cloud: Cloud, request: Request, workers: Workers, marks: bool) -> Cloud:
        sweep = self.networks.find_sweep(cloud, request)
        if marks and (sweep or request.area_each):
            cloud = Cloud(cloud.pos, {"synthetic": np.zeros(len(cloud), bool)} | cloud.fields, cloud.header)
        if sweep:
            return Cloud.concatenate(self.networks.sweep_job(cloud, sweep, request).chunks())
        with _in_parts(cloud) as (parts, scratch):
            job = self.networks.surface_job(parts, request, workers, scratch, "", self.progress)
            return Cloud.concatenate(job.chunks())


def upsample(
    points: Points,
    ratio: float = 4,
    num_points: int | None = None,
    model: PathLike | ReLPU | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    keep_input: bool = False,
    normals: bool = False,
    interpolate: Sequence[str] = (),
    sensor: Sequence[float] | None = None,
    beams: int | None = None,
    spacing: float | None = None,
    density: float | None = None,
    max_gap: float | None = None,
    classes: Sequence[int] | None = None,
    confidence: bool = False,
) -> Points:
    """A denser cloud of the same surface, in the same frame and units, as the same kind of object.

    Rows that are not finite are dropped, with a warning. The model stays loaded between calls.

    Args:
        points: An array or tensor `[N, 3]` or `[B, N, 3]`, a PyG `Data` or `Batch`, or an `io.Cloud`. Attributes of
            the points are carried to the new ones. float32 becomes float64 where it could not hold them apart.
        ratio: Each cloud gets exactly `round(ratio * N)` points. Above 1, and at most 1,024.
        num_points: The number of points for each cloud, in place of `ratio`.
        model: The name of shipped weights, a weights file, or a network from `create_model`. By default, a LiDAR
            sweep goes to `relpu-raynet`, which keeps the measured points, and any other cloud to `relpu-surfnet`.
        device: Where the network runs. By default, CUDA if there is one, but the CPU in a DataLoader's worker.
            Tensors return to their own device.
        seed: The same seed gives the same points.
        keep_input: Whether the input's points, unchanged, are the first N of the output.
        normals: Whether to add `normal`, where the input has none, or only zeros.
        interpolate: Fields to interpolate, besides colour, intensity, normals and time. Others are copied from the
            nearest input point.
        sensor: Where the cloud was measured from, which added normals then face. By default that is what an `io.Cloud`
            says, or the origin if the points are a LiDAR sweep about it.
        beams: For a LiDAR sweep, in place of `ratio`: give just what a sensor of this many beams would return.
        spacing: In place of `ratio`: the same as a `density` of `1 / spacing**2`.
        density: In place of `ratio`: keep the input, and fill it up to this many points for each unit of surface area.
        max_gap: Leave any void open that is wider than this, in the cloud's units.
        classes: Upsample only the points with these values of `classification`. The others pass through.
        confidence: Whether to add that field: the chance that real matter lies within half a spacing of the point.
    """
    return _upsampler(model, device)(
        points,
        ratio,
        num_points,
        seed=seed,
        keep_input=keep_input,
        normals=normals,
        interpolate=interpolate,
        sensor=sensor,
        beams=beams,
        spacing=spacing,
        density=density,
        max_gap=max_gap,
        classes=classes,
        confidence=confidence,
    )


def clean(
    points: Points,
    model: PathLike | ReLPU | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    normals: bool = False,
    remove_outliers: bool = False,
    sensor: Sequence[float] | None = None,
) -> Points:
    """The same rows, in their order and with their attributes, each moved onto the estimated surface.

    Outliers, withheld points, noise classes and rows that are not finite stay as they are. With `remove_outliers`, the
    outliers are left out. The other arguments are those of `upsample`.
    """
    return _upsampler(model, device).clean(
        points, normals=normals, remove_outliers=remove_outliers, seed=seed, sensor=sensor
    )


@contextmanager
def _in_parts(cloud: Cloud) -> Iterator[tuple[Iterator[Cloud], IO[bytes] | None]]:
    """The cloud in chunks, and a scratch file if it is large."""
    with tempfile.TemporaryFile() if len(cloud) > MEMORY_POINTS else nullcontext() as scratch:
        yield (cloud[start : start + MEMORY_POINTS] for start in range(0, len(cloud), MEMORY_POINTS)), scratch


def _upsampler(model: PathLike | ReLPU | None, device: str | torch.device | None) -> Upsampler:
    if isinstance(model, ReLPU):
        return Upsampler(model, device)
    path = None if model is None else weights_path(model).resolve()
    return _loaded(path, path.stat().st_mtime_ns if path else 0, device or _default_device())


@lru_cache(4)
def _loaded(path: Path | None, modified: int, device: str | torch.device | None) -> Upsampler:
    return Upsampler(path, device)


def _frozen(model: PathLike | ReLPU, device: torch.device) -> ReLPU:
    network = copy.deepcopy(model).eval() if isinstance(model, ReLPU) else load_model(model)
    return network.requires_grad_(False).to(device)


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
