"""A COLMAP model's images: their poses, and which point each of their features shows."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from relpu_pyg.io.errors import FileError

#: An image's id, the rotation (w, x, y, z) and translation from the world to it, and its camera. Its name follows.
_IMAGE = struct.Struct("<I7dI")
_FEATURE = np.dtype([("xy", "<f8", 2), ("point", "<i8")])
_NO_POINT = -1


def camera_centers(content: bytes, path: Path) -> dict[int, np.ndarray]:
    """Where each image was taken from, by its id."""
    try:
        if path.suffix == ".bin":
            poses = [pose for pose, _ in _binary_images(content)]
        else:
            lines = _lines(content)
            poses = [tuple(map(float, lines[row].split()[:8])) for row in _pose_rows(lines)]
        return {
            int(image): -Rotation.from_quat(pose[:4], scalar_first=True).apply(pose[4:], inverse=True)
            for image, *pose in poses
        }
    except (ValueError, OverflowError, struct.error) as error:
        raise FileError(f"damaged, cut short or not COLMAP's images ({error})", path) from error


def without_points(content: bytes, path: Path, points: Sequence[int]) -> bytes:
    """The file with no feature showing any of `points`."""
    if path.suffix == ".bin":
        changed = bytearray(content)
        for _, features in _binary_images(changed):
            features["point"][np.isin(features["point"], points)] = _NO_POINT
        return bytes(changed)
    lines, gone = _lines(content), {b"%d" % point for point in points}
    for row in _pose_rows(lines):
        words = lines[row + 1].split()
        words[2::3] = [b"%d" % _NO_POINT if word in gone else word for word in words[2::3]]
        lines[row + 1] = b" ".join(words)
    return b"\n".join(lines)


def _binary_images(content: bytes | bytearray) -> Iterator[tuple[tuple[float, ...], np.ndarray]]:
    """Each image's id and pose, and a view of its features."""
    place = 8
    for _ in range(*struct.unpack_from("<Q", content)):
        pose = _IMAGE.unpack_from(content, place)[:8]
        place = content.index(0, place + _IMAGE.size) + 1
        (count,) = struct.unpack_from("<Q", content, place)
        features = np.frombuffer(content, _FEATURE, count, place + 8)
        place += 8 + features.nbytes
        yield pose, features


def _lines(content: bytes) -> list[bytes]:
    """They stay bytes, since an image's name is in no stated encoding. An empty last one is added."""
    return [*content.removeprefix(b"\xef\xbb\xbf").splitlines(), b""]


def _pose_rows(lines: list[bytes]) -> Iterator[int]:
    """The first of each image's two lines. The second has its features, and may be empty."""
    rows = iter(range(len(lines)))
    for row in rows:
        if lines[row].strip()[:1] not in (b"", b"#"):
            yield row
            next(rows)
