"""Generated dense scans of what is no surface: wires, railings, branches, foliage, small things and strays.

Lengths are in the distance between the scan's points. The numbers are ranges of sizes and odds, chosen for variety and
not tuned.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

#: The side of the ground.
SIZE = 170
UP = np.array([0.0, 0.0, 1.0])
Parts = Iterator[np.ndarray]


def cluttered_scan(rng: np.random.Generator) -> np.ndarray:
    """About 50,000 points: ground, and things on it and over it."""
    parts = [_ground(rng)]
    for make, most in ((_wires, 2), (_railing, 3), (_tree, 6), (_shrub, 8), (_crate, 8), (_small_things, 2)):
        for _ in range(rng.integers(most + 1)):
            turn = Rotation.from_rotvec(UP * rng.uniform(0, 2 * np.pi))
            parts.append(turn.apply(np.concatenate([*make(rng)])) + np.append(rng.uniform(0, SIZE, 2), 0))
    parts.append(rng.uniform(0, SIZE, (rng.choice([0, 30, 300]), 3)))
    pos = np.concatenate(parts)
    pos = pos[pos[:, 2] >= 0]
    pos[:, 2] += rng.choice([0, 3, 10]) * np.sin(pos[:, :2] @ rng.normal(size=(2, 3)) / 40).mean(1)
    return pos + rng.normal(size=pos.shape) * rng.choice([0.02, 0.1, 0.3])


def _ground(rng: np.random.Generator) -> np.ndarray:
    """With shadows, in which nothing was measured."""
    xy = rng.uniform(0, SIZE, (round(SIZE**2 * rng.uniform(0.1, 0.7)), 2))
    for _ in range(rng.integers(8)):
        xy = xy[np.linalg.norm((xy - rng.uniform(0, SIZE, 2)) @ rng.normal(size=(2, 2)), axis=1) > rng.uniform(3, 15)]
    return np.c_[xy, np.zeros(len(xy))]


def _rod(start: np.ndarray, end: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """A thin one still gets points along it, since a beam is wider than it is."""
    length = np.linalg.norm(end - start)
    count = rng.poisson(length * max(2 * np.pi * radius, 1.5)) + 1
    outward = np.cross(rng.normal(size=(count, 3)), end - start)
    return start + rng.random((count, 1)) * (end - start) + radius * outward / np.linalg.norm(outward, axis=1)[:, None]


def _wires(rng: np.random.Generator) -> Parts:
    half, height, apart, sag = rng.uniform([50, 20, 4, 0], [120, 70, 25, 15])
    density, count = rng.uniform(1, 6), rng.integers(1, 7)
    for number in range(count):
        x = rng.uniform(-1, 1, round(2 * half * density))
        level = height + (number // 3) * apart + sag * (x**2 - 1)
        yield np.c_[half * x, np.full(len(x), (number % 3 - 1) * apart), level]
    for side in (-half, half):
        yield _rod(np.array([side, 0, 0]), np.array([side, 0, height + apart]), rng.uniform(0.1, 1.5), rng)


def _railing(rng: np.random.Generator) -> Parts:
    length, height, apart, radius = rng.uniform([40, 10, 6, 0], [120, 35, 25, 0.7])
    for level in np.linspace(height, 0, rng.integers(1, 4), endpoint=False):
        yield _rod(level * UP, np.array([length, 0, level]), radius, rng)
    for x in np.arange(0, length, apart):
        yield _rod(np.array([x, 0, 0]), np.array([x, 0, height]), radius, rng)


def _tree(rng: np.random.Generator) -> Parts:
    """A trunk with side branches that fork, and leaves or none about their ends."""
    height, girth = rng.uniform([40, 0.3], [130, 3])
    leaves, spray = rng.choice([0, 10, 30, 60]), rng.uniform(1, 4)

    def branch(start: np.ndarray, step: np.ndarray, radius: float, forks: int) -> Parts:
        yield _rod(start, start + step, radius, rng)
        if not forks:
            yield start + step * rng.uniform(0.3, 1.1, (leaves, 1)) + rng.normal(size=(leaves, 3)) * spray
        for _ in range(rng.integers(1, 4) if forks else 0):
            bend = rng.normal(size=3) * 0.4 * np.linalg.norm(step)
            yield from branch(start + step * rng.uniform(0.5, 1), 0.6 * (step + bend), radius / 2, forks - 1)

    yield _rod(np.zeros(3), height * UP, girth, rng)
    lowest, rise, reach = rng.uniform([0.2, -0.2, 0.08], [0.6, 1, 0.22])
    for level in rng.uniform(lowest, 1, rng.integers(6, 22)):
        angle = rng.uniform(0, 2 * np.pi)
        step = np.array([np.cos(angle), np.sin(angle), rise]) * height * reach * (1.4 - level)
        yield from branch(level * height * UP, step, girth / 4, 2)


def _shrub(rng: np.random.Generator) -> Parts:
    centers = rng.normal(size=(rng.integers(1, 12), 3)) * rng.uniform(2, 9, 3) + 4 * UP
    for center in centers:
        yield center + rng.normal(size=(rng.integers(20, 150), 3)) * rng.uniform(0.8, 3.5, 3)


def _crate(rng: np.random.Generator) -> Parts:
    """Some sides of a box, as a scan sees them."""
    size = np.exp(rng.uniform(1, 4, 3))
    for axis, side in [(2, 1), *((axis, int(rng.integers(2))) for axis in range(rng.integers(3)))]:
        face = rng.random((round(size.prod() / size[axis]), 3))
        face[:, axis] = side
        yield face * size


def _small_things(rng: np.random.Generator) -> Parts:
    """Balls that a thinned scan has only a few points of."""
    for center in rng.uniform(0, [100, 100, rng.choice([8, 80])], (rng.integers(5, 40), 3)):
        radius = rng.uniform(0.7, 3.5)
        outward = rng.normal(size=(round(4 * np.pi * radius**2), 3))
        yield center + radius * outward / np.linalg.norm(outward, axis=1)[:, None]
