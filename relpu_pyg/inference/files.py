"""From one file to another, without holding either in memory."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import numpy as np

from relpu_pyg import io
from relpu_pyg._atomic import PREFIX, remove_abandoned
from relpu_pyg.geometry.sweeps import Sweep
from relpu_pyg.inference.job import MEMORY_POINTS, SCRATCH_BYTES, Job
from relpu_pyg.inference.networks import Networks
from relpu_pyg.inference.request import Request
from relpu_pyg.inference.sweep_job import SweepJob
from relpu_pyg.inference.workers import Workers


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
    if target.exists() and source.exists() and target.samefile(source):
        raise io.FileError("the output would overwrite the input", target)
    io.check_writable(target)
    remove_abandoned(target.resolve().parent)
    chunks = io.read_chunks(source, MEMORY_POINTS, layout)
    first = next(chunks)
    size = _size(first)
    flag, label = io.marks_synthetic(target) or request.keep_input, f"{source.name}: "
    with io.naming(source), io.writing(target):
        if sweep := _find_sweep(first, request, networks):
            (cloud,) = _flagged([first], flag or io.has_room(target, "synthetic"))
            sweep_job = networks.sweep_job(cloud, sweep, request, label, io.has_room(target, "ring"))
            _check_space(target, cloud, size, sweep_job.count)
            return _write(target, sweep_job)
        if size:
            _check_space(target, first, size, request.count(size))
        # The system removes a temporary file however the process ends.
        on_disk = size > MEMORY_POINTS
        with (
            tempfile.TemporaryFile(prefix=PREFIX, dir=target.resolve().parent) if on_disk else nullcontext() as scratch
        ):
            flagged = _flagged(chain([first], chunks), flag)
            return _write(target, networks.surface_job(flagged, request, workers, scratch, label, progress))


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


def _write(target: Path, job: Job | SweepJob) -> int:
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
    needed, free = io.estimate_size(target, like, count), shutil.disk_usage(target.resolve().parent).free
    if size > MEMORY_POINTS:
        needed += size * (SCRATCH_BYTES + 2 * sum(values[:1].nbytes for values in like.fields.values()))
    if needed > free:
        raise OSError(f"{count:,} points need about {needed / 1e6:,.1f} MB of disk, and {free / 1e6:,.1f} MB are free")
