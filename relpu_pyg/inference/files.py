"""From one file to another, without holding either in memory."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np

from relpu_pyg import io
from relpu_pyg.inference.job import MEMORY_POINTS, SCRATCH_BYTES, Job, Request
from relpu_pyg.inference.workers import Workers


def upsample_file(source: Path, target: Path, request: Request, workers: Workers, progress: bool) -> int:
    """Returns the number of points written."""
    if target.exists() and source.exists() and target.samefile(source):
        raise ValueError(f"{target}: the output would overwrite the input")
    io.check_writable(target)
    chunks = io.read_chunks(source, MEMORY_POINTS)
    first = next(chunks)
    size = (
        first.header.las.point_count if first.header and first.header.las else int(np.isfinite(first.pos).all(1).sum())
    )
    flag = io.marks_synthetic(target) or request.keep_input
    try:
        with ExitStack() as stack:
            scratch = None
            if size:
                _check_space(target, first, size, request.count(size))
            if size > MEMORY_POINTS:
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".relpu-", dir=target.parent)))
            job = Job(_flagged(chain([first], chunks), flag), request, workers, scratch, f"{source.name}: ", progress)
            io.write_chunks(target, job.chunks(), count=job.count, bounds=job.bounds, spacing=job.spacing)
    except ValueError as error:
        if str(error).startswith((f"{source}:", f"{target}:")):
            raise
        raise ValueError(f"{source}: {error}") from error
    except OSError as error:
        raise error if str(target) in str(error) else OSError(f"{target} was not written: {error}") from None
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
        raise OSError(
            f"{target}: {count:,} points need about {needed / 1e6:,.1f} MB of disk, and {free / 1e6:,.1f} MB are free"
        )
