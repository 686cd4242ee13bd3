"""From one file to another, without holding either in memory."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import numpy as np

from relpu_pyg import io
from relpu_pyg._atomic import PREFIX, remove_abandoned
from relpu_pyg.inference.intake import take_in
from relpu_pyg.inference.job import MEMORY_POINTS, SCRATCH_BYTES, Job
from relpu_pyg.inference.request import Request
from relpu_pyg.inference.store import TileStore
from relpu_pyg.inference.workers import Workers


def upsample_file(
    source: Path, target: Path, request: Request, workers: Workers, layout: io.Layout | None, progress: bool
) -> int:
    """Returns the number of points written."""
    if target.exists() and source.exists() and target.samefile(source):
        raise io.FileError("the output would overwrite the input", target)
    io.check_writable(target)
    remove_abandoned(target.resolve().parent)
    chunks = io.read_chunks(source, MEMORY_POINTS, layout)
    first = next(chunks)
    size = (
        first.header.las.point_count if first.header and first.header.las else int(np.isfinite(first.pos).all(1).sum())
    )
    flag = io.marks_synthetic(target) or request.keep_input
    with io.naming(source), io.writing(target):
        if size:
            _check_space(target, first, size, request.count(size))
        # The system removes a temporary file however the process ends.
        on_disk = size > MEMORY_POINTS
        with (
            tempfile.TemporaryFile(prefix=PREFIX, dir=target.resolve().parent) if on_disk else nullcontext() as scratch
        ):
            intake = take_in(_flagged(chain([first], chunks), flag), TileStore(scratch))
            job = Job(intake, request, workers, scratch, f"{source.name}: ", progress)
            job.prepare()
            io.write_chunks(target, job.chunks(), count=job.count, bounds=intake.bounds, spacing=job.spacing)
    return job.count


def _flagged(chunks: Iterator[io.Cloud], flag: bool) -> Iterator[io.Cloud]:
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
