"""From one file to another, without holding either in memory."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from tqdm import tqdm

from relpu_pyg import io
from relpu_pyg._atomic import PREFIX, remove_abandoned
from relpu_pyg.geometry.sweeps import Sweep
from relpu_pyg.inference.cleaning import CleanJob, CleanReport
from relpu_pyg.inference.job import MEMORY_POINTS, SCRATCH_BYTES, Job
from relpu_pyg.inference.networks import Networks
from relpu_pyg.inference.request import Request
from relpu_pyg.inference.sweep_job import SweepJob
from relpu_pyg.inference.workers import Workers
from relpu_pyg.io.files import holds_missing_points


def upsample_file(
    source: Path,
    target: Path,
    request: Request,
    networks: Networks,
    workers: Workers,
    layout: io.Layout | None,
    progress: bool,
) -> int:
    """Returns the number of points written."""
    networks.check(request)
    source, target = _checked_paths(source, target)
    chunks = io.read_chunks(source, MEMORY_POINTS, layout)
    first = next(chunks)
    size = _size(first)
    flag, label = io.marks_synthetic(target) or request.keeps(first), f"{source.name}: "
    with io.naming(source), io.writing(target):
        if sweep := _find_sweep(first, request, networks):
            (cloud,) = _flagged([first], flag or io.has_room(target, "synthetic"))
            sweep_job = networks.sweep_job(cloud, sweep, request, label, io.has_room(target, "ring"))
            _check_space(target, cloud, size, sweep_job.count)
            return _write(target, sweep_job)
        if size:  # With these two options, the count is known only later.
            _check_space(target, first, size, size if request.area_each or request.classes else request.count(size))
        parts, first = _flagged(chain([first], chunks), flag), first[np.arange(0)]  # Its points can then be freed.
        with _scratch(target, size) as scratch:
            job = networks.surface_job(parts, request, workers, scratch, label, progress)
            if request.area_each or request.classes:
                _check_space(target, first, 0, job.count)
            if request.area_each and progress:
                megabytes = io.estimate_size(target, first, job.count) / 1e6
                tqdm.write(f"{target}: will have {job.count:,} points, in up to about {megabytes:,.1f} MB")
            return _write(target, job)


def clean_file(
    source: Path,
    target: Path,
    request: Request,
    remove_outliers: bool,
    networks: Networks,
    workers: Workers,
    layout: io.Layout | None,
    progress: bool,
) -> CleanReport:
    source, target = _checked_paths(source, target)
    chunks = io.read_chunks(source, MEMORY_POINTS, layout)
    first = next(chunks)
    with io.naming(source), io.writing(target):
        _check_space(target, first, _size(first), _size(first))
        with _scratch(target, _size(first)) as scratch:
            parts, label = chain([first], chunks), f"{source.name}: "
            job = networks.clean_job(parts, request, remove_outliers, workers, scratch, label, progress)
            left_out = 0 if holds_missing_points(target) else job.intake.dropped
            return CleanReport(_write(target, job) - left_out, job.removed)


def _checked_paths(source: Path, target: Path) -> tuple[Path, Path]:
    """The files that are meant, once it is clear that the output can be written."""
    source, target = io.points_files(source, target)
    if target.exists() and source.exists() and target.samefile(source):
        raise io.FileError("the output would overwrite the input", target)
    io.check_writable(target)
    remove_abandoned(_folder_of(target))
    return source, target


def _folder_of(target: Path) -> Path:
    """The nearest that exists: a COLMAP model's own is made only when it is written."""
    return next(folder for folder in target.resolve().parents if folder.is_dir())


def _scratch(target: Path, size: int) -> AbstractContextManager[IO[bytes] | None]:
    """The system removes a temporary file however the process ends."""
    return tempfile.TemporaryFile(prefix=PREFIX, dir=_folder_of(target)) if size > MEMORY_POINTS else nullcontext()


def is_sweep(source: Path, request: Request, networks: Networks, layout: io.Layout | None) -> bool:
    """Whether the file would go to the network for sweeps."""
    return _find_sweep(next(io.read_chunks(source, MEMORY_POINTS, layout)), request, networks) is not None


def _size(first: io.Cloud) -> int:
    """The number of points in the file whose first chunk this is."""
    las = first.header and first.header.las
    return las.point_count if las else int(np.isfinite(first.pos).all(1).sum())


def _find_sweep(first: io.Cloud, request: Request, networks: Networks) -> Sweep | None:
    """The first chunk of a larger file is no sweep, whatever it looks like."""
    return networks.find_sweep(first if _size(first) <= len(first) else first[:0], request)


def _write(target: Path, job: Job | SweepJob | CleanJob) -> int:
    io.write_chunks(target, job.chunks(), count=job.count, bounds=job.bounds, spacing=job.spacing)
    return job.count


def _flagged(chunks: Iterable[io.Cloud], flag: bool) -> Iterator[io.Cloud]:
    """`synthetic` is written where the format has a place for it, or where it tells kept points from new ones."""
    for chunk in chunks:
        if flag:
            chunk.fields.setdefault("synthetic", np.zeros(len(chunk), bool))
        elif chunk.header and chunk.header.las:
            del chunk.fields["synthetic"]
        yield chunk


def _check_space(target: Path, like: io.Cloud, size: int, count: int) -> None:
    needed, free = io.estimate_size(target, like, count), shutil.disk_usage(_folder_of(target)).free
    if size > MEMORY_POINTS:
        needed += size * (SCRATCH_BYTES + 2 * sum(values[:1].nbytes for values in like.fields.values()))
    if needed > free:
        raise OSError(f"{count:,} points need about {needed / 1e6:,.1f} MB of disk, and {free / 1e6:,.1f} MB are free")
