"""The files under a folder, with an account of everything that was passed over."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from relpu_pyg.io._colmap_files import is_companion


@dataclass
class Listing:
    """What `list_files` found, and what it passed over."""

    files: list[Path] = field(default_factory=list)  # in order of their paths
    hidden: list[Path] = field(default_factory=list)  # files and folders whose names start with a dot
    other: list[Path] = field(default_factory=list)  # files with another suffix
    repeated: list[Path] = field(default_factory=list)  # links to folders that are searched under another name
    unreadable: dict[Path, OSError] = field(default_factory=dict)  # folders


def list_files(root: Path, suffixes: Collection[str]) -> Listing:
    """Search `root` and its subfolders, linked ones too, for files that end in one of `suffixes`."""
    listing = Listing()
    searched = [root.resolve()]  # Everything under these is reached without a further link.

    def search(folder: Path) -> None:
        try:
            entries = [(path, path.is_dir()) for path in sorted(folder.iterdir())]
        except OSError as error:
            listing.unreadable[folder] = error
            return
        for path, is_folder in entries:
            if path.name.startswith("."):
                listing.hidden.append(path)
            elif not is_folder:
                is_wanted = path.suffix.lower() in suffixes and not is_companion(path)
                (listing.files if is_wanted else listing.other).append(path)
            elif is_repeated(path):
                listing.repeated.append(path)
            else:
                if path.is_symlink():
                    searched.append(path.resolve())
                search(path)

    def is_repeated(folder: Path) -> bool:
        real = folder.resolve()
        if not folder.is_symlink():
            return real in searched
        return any(real.is_relative_to(top) for top in searched) or searched[0].is_relative_to(real)

    search(root)
    return listing
