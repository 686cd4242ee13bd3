"""OBJ, OFF, STL and other meshes, through trimesh."""

import re
import warnings
from pathlib import Path

import numpy as np
import trimesh

from relpu_pyg.io.cloud import Cloud
from relpu_pyg.io.errors import FileError, NoFacesError


def _load(path: Path) -> list[trimesh.parent.Geometry]:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # from unused texture coordinates
        scene = trimesh.load(
            path, force="scene", process=False, skip_materials=True, maintain_order=True, group_material=False
        )
    parts = [part for part in scene.dump() if len(getattr(part, "vertices", ()))]
    if sum(len(getattr(part, "faces", ())) for part in parts) < _announced_faces(path):
        raise FileError("the file is cut short: it holds fewer faces than it announces")
    return parts


def _announced_faces(path: Path) -> int:
    """The count in an OFF or PLY header. trimesh reads what is left of a text file without complaint."""
    with path.open("rb") as file:
        head = re.sub(rb"#.*", b"", file.read(4096))
    found = re.match(rb"\s*\w*OFF\s*\d+\s+(\d+)|ply\s.*?\nelement face (\d+)", head, re.DOTALL)
    return int(found[1] or found[2]) if found else 0


def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    parts = [part for part in _load(path) if len(getattr(part, "faces", ()))]
    if not parts:
        raise NoFacesError("the file has no faces; a mesh is needed here, not a point cloud")
    if any(part.faces.min() < 0 or part.faces.max() >= len(part.vertices) for part in parts):
        raise FileError("a face refers to a vertex that the file does not have")
    vertices, faces = trimesh.util.append_faces([p.vertices for p in parts], [p.faces for p in parts])
    return np.array(vertices, np.float64), np.array(faces, np.int64)


def read(path: Path) -> Cloud:
    """The distinct vertices, in file order. STL repeats each for every face."""
    parts = _load(path)
    if not parts:
        raise FileError("no vertices found: the file is empty, cut short or of another format")
    pos = np.concatenate([np.asarray(part.vertices) for part in parts])
    fields = {}
    if all(part.visual.kind == "vertex" and len(part.visual.vertex_colors) == len(part.vertices) for part in parts):
        fields["color"] = np.concatenate([np.asarray(part.visual.vertex_colors)[:, :3] for part in parts])
    return Cloud(pos, fields)[np.sort(np.unique(pos, axis=0, return_index=True)[1])]
