"""Point cloud and mesh files, as numpy arrays. The suffix of a path chooses its format."""

from relpu_pyg.io.cloud import Cloud, Header
from relpu_pyg.io.files import (
    MESHES,
    READABLE,
    WRITABLE,
    check_writable,
    estimate_size,
    marks_synthetic,
    read,
    read_chunks,
    read_mesh,
    write,
    write_chunks,
)
from relpu_pyg.io.units import check_units

__all__ = [
    "MESHES",
    "READABLE",
    "WRITABLE",
    "Cloud",
    "Header",
    "check_units",
    "check_writable",
    "estimate_size",
    "marks_synthetic",
    "read",
    "read_chunks",
    "read_mesh",
    "write",
    "write_chunks",
]
