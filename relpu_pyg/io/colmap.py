"""COLMAP's sparse models, binary or text: the points, with the cameras and images beside them."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from relpu_pyg._atomic import atomic_path
from relpu_pyg.io import _colmap_images, _color
from relpu_pyg.io._colmap_files import COMPANIONS, FORMS, POINTS
from relpu_pyg.io.cloud import Cloud, Header, Stream
from relpu_pyg.io.errors import FileError

_POINT = np.dtype([("id", "<i8"), ("pos", "<f8", 3), ("color", "u1", 3), ("error", "<f8"), ("length", "<u8")])
#: An image, and a feature in it, for each sighting of a point.
_SIGHTING = np.dtype(("<u4", 2))
_HELD = ("color", "error", "point3D_id", "scan_id", "synthetic")
#: COLMAP's mark for a point whose reprojection error is not known.
_NO_ERROR = -1


class Model(NamedTuple):
    """The model's `form`, `.bin` or `.txt`; its other `files`, by name; and the `tracks` of sightings, by point id."""

    form: str
    files: Mapping[str, bytes]
    tracks: Mapping[int, bytes]


def read(path: Path) -> Cloud:
    """`scan_id` numbers the image that first saw each point, and the header has those images' places."""
    form = path.suffix.lower()
    points, tracks = (_read_binary if form == ".bin" else _read_text)(path)
    beside = (path.with_name(name + form) for name in COMPANIONS)
    files = {file.name: file.read_bytes() for file in beside if file.exists()}
    fields = {"color": points["color"], "error": points["error"], "point3D_id": points["id"]}
    fields = {name: values.copy() for name, values in fields.items()} | {"synthetic": points["length"] == 0}
    sensors = None
    if f"images{form}" in files:
        centers = _colmap_images.camera_centers(files[f"images{form}"], path.with_name(f"images{form}"))
        number = {struct.pack("<I", image): place for place, image in enumerate(centers)}
        fields["scan_id"] = np.array([number.get(track[:4], len(number)) for track in tracks], np.uint32)
        sensors = np.array([*centers.values(), np.full(3, np.nan)])
    model = Model(form, files, dict(zip(points["id"].tolist(), tracks, strict=True)))
    return Cloud(points["pos"], fields, Header(sensors=sensors, colmap=model))


def write_model(path: Path, stream: Stream) -> list[str]:
    """Write `path` and the other files beside it. Returns the fields that are lost."""
    model: Model | None = stream.header.colmap
    if model is None:
        raise FileError("a COLMAP model needs cameras and tracks, so it is written only from a COLMAP model", path)
    if path.suffix.lower() != model.form:
        raise FileError(f"the model's other files are {model.form}, so its points must be too", path)
    written = {path.name, *model.files}
    for name in (name + form for name in (POINTS, *COMPANIONS) for form in FORMS):
        if name not in written and path.with_name(name).exists():
            raise FileError(f"{name} of another model is in that folder; choose another folder", path)

    unwritten = dict(model.tracks)
    with ExitStack() as files:
        with files.enter_context(atomic_path(path)).open("wb") as file:
            write_points = _write_binary if model.form == ".bin" else _write_text
            write_points(file, stream.count, _records(stream, unwritten))
        for name, content in model.files.items():
            is_stale = unwritten and name == f"images{model.form}"
            fresh = _colmap_images.without_points(content, path.with_name(name), [*unwritten]) if is_stale else content
            files.enter_context(atomic_path(path.with_name(name))).write_bytes(fresh)
    return [name for name in stream.first.fields if name not in _HELD]


def _records(stream: Stream, unwritten: dict[int, bytes]) -> Iterator[tuple[np.ndarray, list[bytes]]]:
    """Each chunk's points and tracks. The first with an id takes its track out of `unwritten`; others get new ids."""
    free_id = max(unwritten, default=0) + 1
    for chunk in stream.chunks:
        points = np.zeros(len(chunk), _POINT)
        points["pos"], points["id"] = chunk.pos, chunk.fields.get("point3D_id", -1)
        points["color"] = _color.with_depth(chunk, np.uint8).fields.get("color", 128)
        found = [unwritten.pop(point, None) for point in points["id"].tolist()]
        is_new = np.array([track is None for track in found])
        points["id"][is_new] = np.arange(free_id, free_id := free_id + is_new.sum())
        points["error"] = np.where(is_new, _NO_ERROR, chunk.fields.get("error", _NO_ERROR))
        tracks = [track or b"" for track in found]
        points["length"] = [len(track) // _SIGHTING.itemsize for track in tracks]
        yield points, tracks


def _read_binary(path: Path) -> tuple[np.ndarray, list[bytes]]:
    content, place, points, tracks = path.read_bytes(), 8, [], []
    for _ in range(*struct.unpack_from("<Q", content)):
        start = place + _POINT.itemsize
        (length,) = struct.unpack_from("<Q", content, start - 8)
        points.append(content[place:start])
        place = start + length * _SIGHTING.itemsize
        tracks.append(content[start:place])
    if place != len(content):
        raise FileError("damaged or cut short: its size does not match its number of points")
    return np.frombuffer(b"".join(points), _POINT), tracks


def _read_text(path: Path) -> tuple[np.ndarray, list[bytes]]:
    lines = path.read_text("utf-8-sig").splitlines()
    rows = [words for words in map(str.split, lines) if words and not words[0].startswith("#")]
    tracks = [np.array(words[8:], _SIGHTING.base).reshape(-1, 2) for words in rows]
    points = [
        (words[0], words[1:4], words[4:7], words[7], len(track)) for words, track in zip(rows, tracks, strict=True)
    ]
    return np.array(points, _POINT), [track.tobytes() for track in tracks]


def _write_binary(file: BinaryIO, count: int, records: Iterator[tuple[np.ndarray, list[bytes]]]) -> None:
    file.write(struct.pack("<Q", count))
    for points, tracks in records:
        file.writelines(map(bytes.__add__, points.view(f"V{_POINT.itemsize}").tolist(), tracks))


def _write_text(file: BinaryIO, count: int, records: Iterator[tuple[np.ndarray, list[bytes]]]) -> None:
    file.write(
        f"# POINT3D_ID X Y Z R G B ERROR, then IMAGE_ID POINT2D_IDX pairs\n# Number of points: {count}\n".encode()
    )
    for points, tracks in records:
        columns = (points[name].tolist() for name in ("id", "pos", "color", "error"))
        for point, pos, color, error, track in zip(*columns, tracks, strict=True):
            words = point, *pos, *color, error, *np.frombuffer(track, _SIGHTING.base).tolist()
            file.write(" ".join(map(str, words)).encode() + b"\n")
