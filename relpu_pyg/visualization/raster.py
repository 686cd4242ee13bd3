"""A depth-buffer renderer, so that pictures need no display. Screen coordinates are (column, row, depth) in pixels.

The numbers in the shading were chosen by eye.
"""

import math

import numpy as np

from relpu_pyg._jit import kernel

#: The direction of the light on a mesh: 30 degrees from the line of sight.
LIGHT = (0.3, 0.4, 0.866)


def render(screen: np.ndarray, faces: np.ndarray | None, color: np.ndarray, dot: float, size: int) -> np.ndarray:
    """An RGB image `[size, size, 3]` of balls of radius `dot`, or of triangles, coloured by `color [N, 3]`."""
    depth, index = np.full((size, size), np.inf), np.full((size, size), -1)
    if faces is None:
        _draw_balls(screen, dot, depth, index)
        bulge = np.maximum(screen[index, 2] - depth, 0) / dot
        light = (0.75 + 0.3 * bulge) * _eye_dome(depth, max(2, round(1.5 * dot)), size)
    else:
        triangles = screen[faces]
        _draw_triangles(triangles, depth, index)
        normal = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        facing = abs(normal @ LIGHT) / (np.linalg.norm(normal, axis=1) + 1e-300)
        color = color[faces].mean(1) * (0.4 + 0.65 * facing[:, None])
        light = _eye_dome(depth, 1, 8 * size)
    return np.where(index[..., None] < 0, 1.0, color[index] * light[..., None]).clip(0, 1)


def _eye_dome(depth: np.ndarray, step: int, falloff: float) -> np.ndarray:
    """Darken pixels that lie behind their surroundings (eye-dome lighting), which shows shape without normals."""
    padded, size = np.pad(np.minimum(depth, 1e12), step, mode="edge"), len(depth)
    center = padded[step:-step, step:-step]
    shifts = (0, step), (2 * step, step), (step, 0), (step, 2 * step)
    behind = sum(np.log1p(np.maximum(center - padded[i : i + size, j : j + size], 0) / step) for i, j in shifts)
    return 0.45 + 0.55 * np.exp(-0.3 * behind * size / falloff)


@kernel()
def _pixels(low: float, high: float, size: int) -> range:
    return range(int(min(max(low, 0.0), size)), int(min(max(high + 1, 0.0), size)))


@kernel()
def _draw_balls(screen: np.ndarray, radius: float, depth: np.ndarray, index: np.ndarray) -> None:
    for i in range(len(screen)):
        x, y, z = screen[i, 0], screen[i, 1], screen[i, 2]
        for row in _pixels(y - radius, y + radius, len(depth)):
            for column in _pixels(x - radius, x + radius, len(depth)):
                bulge = radius * radius - (column - x) ** 2 - (row - y) ** 2
                if bulge >= 0 and z - math.sqrt(bulge) < depth[row, column]:
                    depth[row, column], index[row, column] = z - math.sqrt(bulge), i


@kernel()
def _draw_triangles(t: np.ndarray, depth: np.ndarray, index: np.ndarray) -> None:
    for i in range(len(t)):
        x, y = t[i, 0, 0], t[i, 0, 1]
        bx, by, cx, cy = t[i, 1, 0] - x, t[i, 1, 1] - y, t[i, 2, 0] - x, t[i, 2, 1] - y
        area = bx * cy - by * cx
        if area == 0:
            continue
        for row in _pixels(y + min(0.0, by, cy), y + max(0.0, by, cy), len(depth)):
            for column in _pixels(x + min(0.0, bx, cx), x + max(0.0, bx, cx), len(depth)):
                u, v = ((column - x) * cy - (row - y) * cx) / area, ((row - y) * bx - (column - x) * by) / area
                z = (1 - u - v) * t[i, 0, 2] + u * t[i, 1, 2] + v * t[i, 2, 2]
                if min(u, v, 1 - u - v) > -1e-9 and z < depth[row, column]:
                    depth[row, column], index[row, column] = z, i
