"""Which files make up a COLMAP model."""

from pathlib import Path

from relpu_pyg.io.errors import PathLike

POINTS = "points3D"
COMPANIONS = ("cameras", "images", "rigs", "frames")
#: In the order in which COLMAP looks for them.
FORMS = (".bin", ".txt")


def is_colmap(path: PathLike) -> bool:
    """Whether the path is a COLMAP sparse model: its folder, or its `points3D.bin` or `points3D.txt`."""
    file = points_file(Path(path))
    return file.stem.lower() == POINTS.lower() and file.suffix.lower() in FORMS


def points_file(path: Path) -> Path:
    """The points of a model's folder. Any other path is itself."""
    return next((file for form in FORMS if (file := path / (POINTS + form)).is_file()), path)


def points_target(path: Path, form: str) -> Path:
    """Where a model's points go, if `path` is a folder, or has no suffix and so is to be one."""
    return path / (POINTS + form) if path.is_dir() or not path.suffix else path


def is_companion(path: Path) -> bool:
    """Whether the file is a model's cameras, images or the like, whose suffix would pass for a cloud's."""
    return path.stem in COMPANIONS and path.with_stem(POINTS).is_file() and path.suffix in FORMS
