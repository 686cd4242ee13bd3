"""Point cloud and mesh files, as numpy arrays. The suffix of a path chooses its format."""

from relpu_pyg.io._colmap_files import is_colmap
from relpu_pyg.io._names import plain as plain_name
from relpu_pyg.io.cloud import Cloud, Header
from relpu_pyg.io.errors import FileError, LayoutError, NoFacesError, NotWrittenError, naming, writing
from relpu_pyg.io.files import (
    MESHES,
    READABLE,
    WRITABLE,
    check_writable,
    estimate_size,
    has_room,
    is_bag,
    marks_synthetic,
    points_files,
    read,
    read_chunks,
    read_mesh,
    writable_name,
    write,
    write_chunks,
)
from relpu_pyg.io.layout import Columns, Layout, as_layout, shared_layout
from relpu_pyg.io.listing import Listing, list_files
from relpu_pyg.io.surface import is_surface, surface_points
from relpu_pyg.io.units import axis_scale, check_units

__all__ = [
    "MESHES",
    "READABLE",
    "WRITABLE",
    "Cloud",
    "Columns",
    "FileError",
    "Header",
    "Layout",
    "LayoutError",
    "Listing",
    "NoFacesError",
    "NotWrittenError",
    "as_layout",
    "axis_scale",
    "check_units",
    "check_writable",
    "estimate_size",
    "has_room",
    "is_bag",
    "is_colmap",
    "is_surface",
    "list_files",
    "marks_synthetic",
    "naming",
    "plain_name",
    "points_files",
    "read",
    "read_chunks",
    "read_mesh",
    "shared_layout",
    "surface_points",
    "writable_name",
    "write",
    "write_chunks",
    "writing",
]
