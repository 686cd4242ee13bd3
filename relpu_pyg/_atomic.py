"""Files that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

#: Starts the name of every hidden file and folder that this package leaves beside its outputs.
PREFIX = ".relpu-"
# A scratch folder holds a lock, and a subfolder that is made once its owner has the lock.
_LOCK, _WORK = "lock", "work"
#: A process searches a folder of more entries than this only once, or writing n files would take n squared.
_CROWDED = 1000
_searched_once: set[Path] = set()


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces `path` only if the block ends without an error."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(target.parent)
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=target.parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with FileLock(folder / _LOCK):
            (folder / _WORK).mkdir()
            scratch = folder / _WORK / Path(path).name
            yield scratch
            scratch.replace(target)


def remove_abandoned(folder: Path) -> None:
    """Remove the scratch that killed runs have left in `folder`. The system frees a lock when its process dies."""
    if folder in _searched_once:
        return
    with suppress(OSError):  # A folder can be writable and yet not be listed.
        names = os.listdir(folder)  # noqa: PTH208, since making a Path of each name takes most of the time
        if len(names) > _CROWDED:
            _searched_once.add(folder)
        for name in names:
            if name.startswith(PREFIX):
                _remove_if_abandoned(folder / name)


def _remove_if_abandoned(scratch: Path) -> None:
    with suppress(OSError):  # It is locked by a live run, or it is another user's.
        if not scratch.is_symlink() and (scratch / _WORK).is_dir():
            with FileLock(scratch / _LOCK, timeout=0):
                pass
            shutil.rmtree(scratch)
