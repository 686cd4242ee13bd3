"""Reading and writing by suffix. Each format's module, and with it its library, is imported on first use."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import ModuleType

import numpy as np

from relpu_pyg._atomic import atomic_path
from relpu_pyg.io import _columns
from relpu_pyg.io._colmap_files import is_colmap, points_file, points_target
from relpu_pyg.io.cloud import Cloud, Stream
from relpu_pyg.io.errors import FileError, PathLike, naming, writing
from relpu_pyg.io.layout import Columns, Layout, as_layout

_SUFFIXES = {
    "text": ".xyz .txt .csv .pts .asc",
    "ply": ".ply",
    "las": ".las .laz",
    "pcd": ".pcd",
    "npy": ".npy",
    "npz": ".npz",
    "hdf5": ".h5 .hdf5",
    "kitti": ".bin",
    "e57": ".e57",
    "ptx": ".ptx",
    "mesh": ".obj .off .stl",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
READABLE = frozenset(_FORMATS)
WRITABLE = frozenset(suffix for suffix, name in _FORMATS.items() if name not in ("e57", "ptx", "mesh"))
MESHES = frozenset({".obj", ".off", ".stl", ".ply", ".glb"})
#: The formats whose columns may have no names. Their readers take a layout.
_TABLES = ("text", "npy", "npz", "hdf5", "kitti")
_COPC = ".copc.laz"


def read(path: PathLike, columns: Columns = None) -> Cloud:
    """Read a whole file. Rows that are not finite are kept. A bad file raises a ValueError that names it.

    `columns`, such as `"id,x,y,z,_"`, states the layout of text, `.bin` and plain arrays. `_` skips a column.
    """
    path = points_file(Path(path)) if Path(path).is_dir() else path
    layout = _layout_for(path, columns)
    with _reading(path, READABLE):
        module = _module(path)
        cloud: Cloud = module.read(Path(path), layout) if _format(path) in _TABLES else module.read(Path(path))
        if not len(cloud):
            raise FileError("the file holds no points")
        return cloud


def read_chunks(path: PathLike, size: int = 1_000_000, columns: Columns = None) -> Iterator[Cloud]:
    """Yield a file in order: LAS and LAZ in chunks of `size` points, other formats as one cloud."""
    if _format(path) == "las":
        _layout_for(path, columns)
        with _reading(path, READABLE):
            yield from _module(path).read_chunks(Path(path), size)
    else:
        yield read(path, columns)


def read_mesh(path: PathLike) -> tuple[np.ndarray, np.ndarray]:
    """Read `vertices [V, 3]` float64 and triangles `faces [F, 3]` int64, unmerged and unrepaired."""
    with _reading(path, MESHES):
        from relpu_pyg.io import mesh

        return mesh.read_mesh(Path(path))


def write(path: PathLike, cloud: Cloud) -> None:
    """Write a file that appears whole or not at all. One warning names the fields that the format cannot hold."""
    if cloud.header and cloud.header.colmap:
        path = points_target(Path(path), cloud.header.colmap.form)
    finite = cloud.pos[np.isfinite(cloud.pos).all(axis=1)]
    bounds = np.array([finite.min(axis=0), finite.max(axis=0)]) if len(finite) else np.zeros((2, 3))
    write_chunks(path, [cloud], count=len(cloud), bounds=bounds, spacing=0.0)


def write_chunks(path: PathLike, chunks: Iterable[Cloud], *, count: int, bounds: np.ndarray, spacing: float) -> None:
    """Like `write`, for `count` points in chunks with the same fields. Only NPZ gathers them in memory.

    The first chunk supplies the header. `bounds [2, 3]` is the approximate lowest and highest corner, and `spacing`
    a small typical distance between the points; LAS chooses its grid by them.
    """
    check_writable(path)
    filled = (chunk for chunk in chunks if len(chunk))
    first = next(filled, None)
    if first is None:
        raise FileError("there are no points to write", path)
    checked = _checked(chain([first], filled), first, count)
    stream = Stream(first, checked, count, np.asarray(bounds, np.float64), float(spacing))
    with writing(path):
        lost = _module(path).write_model(Path(path), stream) if _format(path) == "colmap" else _write_file(path, stream)
    if stream.header.las and stream.header.degrees is not None and _format(path) != "las":
        lost.append("the coordinate reference system")
    if lost:
        warnings.warn(f"{path}: {Path(path).suffix} cannot hold {', '.join(lost)}", stacklevel=2)


def points_files(source: Path, target: Path) -> tuple[Path, Path]:
    """The files of points that an input and its output stand for. Those of a COLMAP model may be named by a folder."""
    source = points_file(source)
    return source, points_target(target, source.suffix) if is_colmap(source) else target


def check_writable(path: PathLike) -> None:
    """Raise at once what would otherwise be raised after the work is done."""
    target = Path(path)
    _check_suffix(target, WRITABLE, "write")
    if target.name.lower().endswith(_COPC):
        raise FileError("COPC is read but not written; end the name in plain .laz, and index it with PDAL", path)
    if _format(path) == "colmap" and not target.parent.exists():
        return  # A model is a folder, which is made for it.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path}: the folder {target.parent} does not exist")
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if not os.access(target.resolve().parent, os.W_OK):
        raise PermissionError(f"{path}: the folder {target.parent} is not writable")


def writable_name(path: Path, suffix: str | None = None) -> Path:
    """The name for a copy of a file: with `suffix`, or else its own. COPC becomes LAZ, and what is only read, PLY."""
    if path.name.lower().endswith(_COPC):
        path = path.with_name(path.name[: -len(_COPC)] + path.suffix)
    return path.with_suffix(suffix or (path.suffix if path.suffix.lower() in WRITABLE else ".ply"))


def is_bag(path: PathLike) -> bool:
    """Whether the path is a ROS bag: a file of one, or the folder of a ROS 2 bag."""
    path = Path(path)
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(chain(path.glob("*.db3*"), path.glob("*.mcap*")))
    return path.suffix.lower() in (".bag", ".mcap", ".db3")


def marks_synthetic(path: PathLike) -> bool:
    """Whether the format has a flag of its own for the field `synthetic`."""
    return _format(path) in ("las", "colmap")


def holds_missing_points(path: PathLike) -> bool:
    """Whether the format can store a point that is not finite. The others leave it out, with a warning."""
    return _format(path) != "las"


def has_room(path: PathLike, field: str) -> bool:
    """Whether the format can take `field` without upsetting a program that reads it."""
    name = Path(path).name.lower()
    names_fields = _format(path) in ("las", "ply", "pcd", "npz", "hdf5") or name.endswith(".csv")
    return names_fields or (field == "ring" and name.endswith(".pcd.bin"))


def estimate_size(path: PathLike, cloud_like: Cloud, count: int) -> int:
    """Bytes that `count` points with the fields of `cloud_like` take at `path`, erring on the high side."""
    dtypes = [column.dtype for column in _columns.to_columns(cloud_like[:0]).values()]
    row: float = sum(dtype.itemsize for dtype in dtypes)
    match _format(path):
        case "text":
            row = sum({"f8": 21, "f4": 14}.get(dtype.str[1:], 2 + 2 * dtype.itemsize) for dtype in dtypes)
        case "las":
            source = cloud_like.header and cloud_like.header.las
            row = source.point_format.size + 12 if source else 36 + row - 3 * dtypes[0].itemsize
            row *= 0.7 if Path(path).suffix.lower() == ".laz" else 1
        case "npy":
            row = len(dtypes) * max(dtype.itemsize for dtype in dtypes)
        case "kitti":
            row = 20
        case "colmap":
            row = 51 if Path(path).suffix.lower() == ".bin" else 90
        case "pcd":
            row += 1
    return int(row * count) + 16_384


def _format(path: PathLike) -> str | None:
    return "colmap" if is_colmap(path) else _FORMATS.get(Path(path).suffix.lower())


def _write_file(path: PathLike, stream: Stream) -> list[str]:
    with atomic_path(path) as scratch:
        try:
            return _module(path).write(scratch, stream)
        except FileError as error:  # Other errors come from whatever makes the chunks.
            error.path = error.path or path
            raise


def _module(path: PathLike) -> ModuleType:
    return import_module(f"relpu_pyg.io.{_format(path)}")


def _layout_for(path: PathLike, columns: Columns) -> Layout | None:
    layout = as_layout(columns)
    if layout and not layout.shared and _format(path) not in (*_TABLES, None):
        warnings.warn(f"{path}: --columns is not used, since this format names its own fields", stacklevel=3)
    return layout


def _check_suffix(path: Path, suffixes: frozenset[str], verb: str) -> None:
    if path.suffix.lower() not in suffixes:
        kind = f"{path.suffix} files" if path.suffix else "a file without a suffix"
        raise FileError(f"cannot {verb} {kind}; use one of {' '.join(sorted(suffixes))}", path)


def _checked(chunks: Iterable[Cloud], first: Cloud, count: int) -> Iterator[Cloud]:
    """Headers are written before the points, so the chunks must keep to the first one's fields and to the count."""
    seen = 0
    for chunk in chunks:
        if chunk.fields.keys() != first.fields.keys():
            raise ValueError("cannot write chunks with different fields to one file")
        seen += len(chunk)
        if seen > count:
            break
        yield _columns.select(chunk, first.fields)
    if seen != count:
        raise ValueError(f"{count} points were announced, but {'more' if seen > count else seen} came")


@contextmanager
def _reading(path: PathLike, suffixes: frozenset[str]) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into one line that names the file."""
    _check_suffix(Path(path), suffixes, "read")
    with Path(path).open("rb") as file:
        if not file.read(1):
            raise FileError("the file is empty", path)
    with naming(path):
        try:
            yield
        except (FileError, ImportError, MemoryError, Warning):
            raise
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise FileError(f"damaged, cut short or not a {Path(path).suffix} file ({cause})") from error
