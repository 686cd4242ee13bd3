"""Files in the form that the metrics, the mesher and the pictures need."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from relpu_pyg import io
from relpu_pyg._atomic import atomic_path
from relpu_pyg.geometry.points import as_points
from relpu_pyg.geometry.surface import Surface
from relpu_pyg.io import ply

PathLike = str | os.PathLike[str]
MESH_FORMATS = (".ply", ".obj", ".off", ".stl")


def read_surface(path: PathLike) -> Surface:
    """Read and prepare a mesh file."""
    vertices, faces = io.read_mesh(path)
    with io.naming(path):
        return Surface(vertices, faces)


def read_scan(path: PathLike, strict: bool = False, columns: io.Columns = None) -> io.Cloud:
    """Read a cloud in which distances can be measured. NaN rows, a sensor's missed returns, are dropped.

    With `strict` they are an error instead: in a prediction they are failures, which must not improve its score.
    """
    cloud = io.read(path, columns)
    with io.naming(path):
        io.check_units(cloud)
        cloud = cloud if strict else cloud[np.isfinite(cloud.pos).all(1)]
        as_points(cloud.pos)
    return cloud


def read_surface_points(path: PathLike, columns: io.Columns = None) -> tuple[io.Cloud, np.ndarray]:
    """A scan without its NaN rows, noise and withheld points; and their positions with all axes in the unit of x."""
    cloud = io.read(path, columns)
    with io.naming(path):
        pos, rows = io.surface_points(cloud)
        as_points(pos, "the cloud's surface")
    return cloud[rows], pos


def unit_color(cloud: io.Cloud) -> np.ndarray | None:
    """The cloud's RGB from 0 to 1, if it has any. LAS often has the fields and leaves them zero."""
    color = cloud.fields.get("color")
    if color is None or not color.any():
        return None
    return color / np.iinfo(color.dtype).max if color.dtype.kind == "u" else np.nan_to_num(color).clip(0, 1)


def check_output(output: Path, inputs: Iterable[Path | None], suffixes: tuple[str, ...]) -> None:
    """Refuse an unusable output path before the work is done."""
    if output.suffix.lower() not in suffixes:
        raise ValueError(f"{output}: the output must end in one of {' '.join(suffixes)}")
    if output.is_dir():
        raise IsADirectoryError(f"{output} is a folder")
    if output.exists() and any(path and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input; choose another output")


def write_mesh(path: PathLike, vertices: np.ndarray, faces: np.ndarray, color: np.ndarray | None = None) -> None:
    """Write a mesh without losing survey coordinates' precision. PLY and OBJ keep `color [V, 3]`, from 0 to 1."""
    import trimesh

    check_output(Path(path), (), MESH_FORMATS)
    vertices = np.asarray(vertices, np.float64)
    suffix = Path(path).suffix.lower()
    if suffix == ".stl":
        edge = np.median(np.linalg.norm(vertices[faces[:, 0]] - vertices[faces[:, 1]], axis=1))
        if np.abs(vertices.astype(np.float32) - vertices).max() > 0.01 * edge:
            raise ValueError(f"{path}: STL's single precision would distort coordinates this large; write .ply or .obj")
    with io.writing(path), atomic_path(path) as scratch:
        if suffix == ".ply":  # trimesh would write single precision, and Open3D reports no failed write.
            ply.write_mesh(scratch, io.Cloud(vertices, {} if color is None else {"color": color}), faces)
        else:
            digits = {} if suffix == ".stl" else {"digits": max(3, 9 - int(np.log10(np.ptp(vertices, axis=0).max())))}
            trimesh.Trimesh(vertices, faces, vertex_colors=color, process=False).export(scratch, **digits)
