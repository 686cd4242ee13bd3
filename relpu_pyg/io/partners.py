"""Files by name, and their partners in another folder."""

import os
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

from relpu_pyg.io.listing import list_files

#: A message names no more files than this.
NAMES_SHOWN = 8


def find_files(
    folder: str | os.PathLike[str], suffixes: Collection[str], subfolders: bool = True, unique: bool = False
) -> dict[str, Path]:
    """The visible files in `folder`, by their path within it less the last suffix.

    Of two with one name, the second keeps its suffix; or with `unique`, they are an error.
    """
    listing = list_files(Path(folder), suffixes)
    files: dict[str, Path] = {}
    for path in listing.files:
        within = path.relative_to(folder)
        if not subfolders and len(within.parts) > 1:
            continue
        name = within.with_suffix("").as_posix()
        if unique and name in files:
            raise ValueError(f"{files[name]} and {path} have the same name; keep one of them")
        files[within.as_posix() if name in files else name] = path
    if not files:
        raise FileNotFoundError(f"{folder} is not a folder with files that end in {' '.join(sorted(suffixes))}")
    for path, error in listing.unreadable.items() if subfolders else ():
        warnings.warn(f"skipped {path}: {error.strerror}", stacklevel=2)
    return files


def partners(files: dict[str, Path], others: dict[str, Path], folder: str | os.PathLike[str]) -> list[Path]:
    """For each of `files`, the one of the same name among `others`, which are those of `folder`."""
    if missing := [path.name for name, path in files.items() if name not in others]:
        raise ValueError(f"{folder} has no partner for {some_names(missing)}")
    return [others[name] for name in files]


def some_names(names: Sequence[str]) -> str:
    rest = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + rest
