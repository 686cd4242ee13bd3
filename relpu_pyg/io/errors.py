"""What is wrong with a file, in one line that names it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

PathLike = str | os.PathLike[str]


class FileError(ValueError):
    """A fault of one file. Code that does not know the path leaves it out, and `naming` fills it in."""

    def __init__(self, cause: str, path: PathLike | None = None) -> None:
        super().__init__(cause)
        self.cause, self.path = cause, path

    def __str__(self) -> str:
        return self.cause if self.path is None else f"{self.path}: {self.cause}"


class NoFacesError(FileError):
    """A point cloud where a mesh was asked for."""


class LayoutError(FileError):
    """A table whose columns cannot be identified without `--columns`."""

    def __init__(self, doubt: str, path: PathLike | None = None, first_row: str = "") -> None:
        shown = first_row if len(first_row) <= 120 else f"{first_row[:120]}..."
        advice = "name every column with --columns, as in --columns id,x,y,z,intensity (_ skips one)"
        super().__init__(doubt, path)
        self.cause = f"{doubt}. The first row is {shown!r}; {advice}"


class NotWrittenError(OSError):
    """An output that could not be written. An earlier file of its name is as it was."""


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Lay each ValueError of the block to `path`, unless it names a file already."""
    try:
        yield
    except FileError as error:
        error.path = error.path or path
        raise
    except ValueError as error:
        raise FileError(str(error), path) from error


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Say which output an OSError of the block has cost. The system names a scratch file, or none."""
    try:
        yield
    except NotWrittenError:
        raise
    except OSError as error:
        raise NotWrittenError(f"{path} was not written: {error}") from error
