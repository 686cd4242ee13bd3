"""Generated shapes: machine parts, creatures and outdoor scenes.

The numbers here are ranges of sizes and odds of features, chosen for variety and not tuned. Changing any of them, or
the order of the random draws, changes the data set that the shipped weights were trained on.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from manifold3d import CrossSection, Manifold, OpType
from scipy import sparse
from torch.utils.data import Dataset
from torch_geometric.data import Data

from relpu_pyg.datasets.clutter import cluttered_scan
from relpu_pyg.datasets.meshes import mesh_data
from relpu_pyg.geometry.sampling import face_normals

Mesh = tuple[np.ndarray, np.ndarray]
Kind = Literal["mixed", "cad", "organic", "scene", "clutter"]


class ProceduralShapes(Dataset):
    """`count` generated meshes as `Data(pos, face, name)` in the unit ball. Each depends only on `seed` and its index.

    `cad` shapes have sharp edges and holes, `organic` ones have limbs and bumps, and a `scene` is open ground with
    buildings, poles and foliage. `mixed` has the first two. `clutter` is no mesh, but a dense scan of wires,
    railings, trees and small things.
    """

    def __init__(self, count: int, seed: int = 0, kind: Kind = "mixed") -> None:
        if kind != "mixed" and kind not in _MAKERS:
            raise ValueError(f"kind must be mixed or one of {', '.join(_MAKERS)}, got {kind!r}")
        self.count, self.seed, self.kind = count, seed, kind
        self._cache: dict[int, Data] = {}

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Data:
        index = range(self.count)[index]
        if index not in self._cache:
            kind = ("organic", "cad")[index % 2] if self.kind == "mixed" else self.kind
            mesh = _MAKERS[kind](np.random.default_rng([self.seed, index]))
            self._cache[index] = mesh_data(*mesh, f"{kind}_{self.seed}_{index}")
            if kind == "scene":
                self._cache[index].outdoor = True
        return self._cache[index].clone()


def _arrays(solid: Manifold) -> Mesh:
    mesh = solid.to_mesh()
    return np.array(mesh.vert_properties[:, :3], float), np.array(mesh.tri_verts, np.int64)


def _primitive(rng: np.random.Generator) -> Manifold:
    """A solid about one unit across, centred on the origin."""
    sides = int(rng.choice([3, 5, 6, 8, 48, 48, 48, 48]))
    match rng.integers(8):
        case 0 | 1:  # A box.
            return Manifold.cube(rng.uniform(0.15, 1.2, 3), True)
        case 2 | 3:  # A prism, a cylinder or a cone.
            radius = rng.uniform(0.08, 0.55)
            top = radius * rng.choice([1, 1, rng.random()])
            return Manifold.cylinder(rng.uniform(0.1, 1.4), radius, top, sides, True)
        case 4:  # A ball or an ellipsoid.
            return Manifold.sphere(0.5, 48).scale(rng.uniform(0.5, 1.1, 3) if rng.random() < 0.5 else (1, 1, 1))
        case 5:  # A ring.
            ring = CrossSection.circle(rng.uniform(0.04, 0.22), int(rng.choice([4, 24, 24])))
            return ring.translate((rng.uniform(0.25, 0.55), 0)).revolve(48)
        case 6:  # A rounded box or pebble.
            corner = Manifold.sphere(rng.choice([0.001, rng.uniform(0.04, 0.2)]), 16)
            box = (np.indices((2, 2, 2)).reshape(3, 8).T - 0.5) * rng.uniform(0.1, 0.9, 3)
            corners = box if rng.random() < 0.6 else rng.normal(size=(10, 3)) * 0.28
            return Manifold.batch_hull([corner.translate(point) for point in corners])
    return _gear(rng)


def _gear(rng: np.random.Generator) -> Manifold:
    """A toothed outline, extruded straight or with a twist."""
    angle = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    wave = np.clip(rng.uniform(1, 3) * np.sin(rng.integers(2, 10) * angle), -1, 1)
    outline = (0.42 + rng.uniform(0.03, 0.15) * wave)[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)
    height = rng.uniform(0.1, 1)
    solid = CrossSection([outline]).extrude(height, 16, rng.choice([0, rng.uniform(20, 120) * height]))
    return solid.translate((0, 0, -height / 2))


def _cad(rng: np.random.Generator) -> Mesh:
    """Primitives added to and cut from one another. A cut that would leave little is not made."""
    solid, aligned = _primitive(rng), rng.random() < 0.6
    for _ in range(rng.integers(0, 8)):
        part = _primitive(rng).rotate(90 * rng.integers(4, size=3) if aligned else rng.uniform(0, 360, 3))
        part = part.translate(rng.uniform(-0.45, 0.45, 3) * (rng.random(3) < 0.7))
        changed = solid + part if rng.random() < 0.6 else solid - part
        solid = changed if changed.volume() > 0.3 * solid.volume() else solid
    return _smooth(_arrays(solid.refine_to_length(0.04)), 2) if rng.random() < 0.15 else _arrays(solid)


def _organic(rng: np.random.Generator) -> Mesh:
    solid = _creature(rng).refine_to_length(0.025)
    return _roughen(_smooth(_arrays(solid), int(rng.integers(2, 12))), rng)


def _creature(rng: np.random.Generator) -> Manifold:
    """Chains of tapering, flattened limbs that branch from a body."""

    def ball(center: np.ndarray, radius: float, flat: float, turn: np.ndarray) -> Manifold:
        return Manifold.sphere(radius, 16).scale((1, 1, flat)).rotate(turn).translate(center)

    joints, parts = [(np.zeros(3), rng.uniform(0.18, 0.42))], []
    for limb in range(rng.integers(3, 13)):
        center, radius = joints[rng.integers(len(joints)) if limb > 3 else 0]
        heading, bend = rng.normal(size=(2, 3))
        flat, turn = rng.choice([1, 1, rng.uniform(0.2, 0.8)]), rng.uniform(0, 360, 3)
        if limb:
            center = center + 0.6 * radius * heading / np.linalg.norm(heading)
            radius = max(radius * rng.uniform(0.25, 0.7), 0.025)
        for _ in range(rng.integers(1, 6) if limb else 2):
            heading = heading / np.linalg.norm(heading) + 0.3 * bend + 0.2 * rng.normal(size=3)
            end = center + rng.uniform(0.08, 0.24) * heading
            girth = np.clip(radius * rng.uniform(0.6, 1.25), 0.018, 0.4)
            parts.append(Manifold.batch_hull([ball(center, radius, flat, turn), ball(end, girth, flat, turn)]))
            center, radius = end, girth
            joints.append((center, radius))
    solid = Manifold.batch_boolean(parts, OpType.Add)
    for _ in range(rng.integers(4)):
        center, radius = joints[rng.integers(len(joints))]
        dent = ball(center + rng.normal(size=3) * 0.7 * radius, radius * rng.uniform(0.3, 0.8), 0.7, turn)
        solid = solid - dent
    if rng.random() < 0.25:
        solid = solid.trim_by_plane((0, 0, 1), -rng.uniform(0.05, 0.3))
    return solid


def _roughen(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    """Patches of bumps or ridges at three scales, and then a gentle bend of the whole."""
    vertices, faces = mesh
    normal, area = face_normals(vertices, faces)
    outward = _incidence(faces, len(vertices)) @ (normal * area[:, None])
    outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-30
    for frequency in (7, 16, 36):
        bumps = _waves(vertices, frequency, rng)
        bumps = np.abs(bumps) - 0.5 if rng.random() < 0.3 else bumps
        patchy = np.clip(0.5 + _waves(vertices, 3, rng), 0, 1)
        vertices = vertices + outward * (bumps * patchy * rng.random() * 0.22 / frequency)[:, None]
    return vertices + 0.05 * np.stack([_waves(vertices, 3, rng) for _ in range(3)], 1), faces


def _scene(rng: np.random.Generator) -> Mesh:
    """Flat or rolling ground, with buildings, poles and trees on it."""
    import trimesh

    size = rng.uniform(1.5, 3)
    vertices, faces = _arrays(Manifold.cube((2 * size, 2 * size, 1), True).refine_to_length(0.15))
    ground = trimesh.Trimesh(vertices - (0, 0, 0.5), faces[(vertices[faces, 2] > 0.499).all(1)], process=False)
    ground.remove_unreferenced_vertices()
    ground.vertices[:, 2] += rng.choice([0, 0, 0.02, 0.1]) * _waves(ground.vertices, 2, rng)
    parts = [ground]
    built, bare = rng.choice([0.2, 0.7]), rng.random() < 0.5
    for _ in range(rng.integers(0, 4) if bare else rng.integers(2, 9)):
        place, height = np.append(rng.uniform(-size, size, 2), 0), rng.uniform(0.4, 1.6)
        if rng.random() < built:
            solid = _primitive(rng).scale((height,) * 3).rotate((0, 0, rng.uniform(0, 90)))
            vertices, faces = _arrays(solid.translate((0, 0, rng.uniform(0, 0.5))).trim_by_plane((0, 0, 1), 0))
            faces = faces[vertices[faces, 2].max(1) > 1e-6]
        else:
            vertices, faces = _arrays(Manifold.cylinder(height, rng.uniform(0.01, 0.06), -1, 12))
            if not bare and rng.random() < 0.85:
                leaves = _crown(rng) + place + (0, 0, height)
                parts.append(trimesh.Trimesh(leaves, np.arange(len(leaves)).reshape(-1, 3), process=False))
        parts.append(trimesh.Trimesh(vertices + place, faces, process=False))
    scene = trimesh.util.concatenate(parts)
    return np.array(scene.vertices), np.array(scene.faces)


def _crown(rng: np.random.Generator) -> np.ndarray:
    """The corners of clumps of leaves. They are far smaller than the spacing of any scan, and so make a volume."""
    clumps, leaves = rng.integers(1, 24), 6000
    center = rng.normal(size=(clumps, 3)) * rng.uniform(0.15, 0.4, 3)
    spray = rng.normal(size=(leaves, 3))
    if rng.random() < 0.5:
        spray *= 2 * rng.random((leaves, 1)) ** (1 / 3) / np.linalg.norm(spray, axis=1, keepdims=True)
    middle = center[rng.integers(clumps, size=leaves)] + spray * rng.uniform(0.25, 0.45, 3) / clumps ** (1 / 3)
    return (middle[:, None] + rng.normal(size=(leaves, 3, 3)) * rng.uniform(0.015, 0.035)).reshape(-1, 3)


def _waves(pos: np.ndarray, frequency: float, rng: np.random.Generator) -> np.ndarray:
    """A smooth random field of about unit size."""
    directions = rng.normal(size=(3, 10))
    phases = pos @ directions * frequency * 0.6 + rng.uniform(0, 7, 10)
    return np.sin(phases.astype("f4")).sum(1) / 3


def _incidence(faces: np.ndarray, count: int) -> sparse.csr_array:
    columns = np.arange(faces.size) // 3
    return sparse.csr_array((np.ones(faces.size), (faces.ravel(), columns)), shape=(count, len(faces)))


def _smooth(mesh: Mesh, rounds: int) -> Mesh:
    """Move each vertex to the mean of its faces' centres."""
    vertices, faces = mesh
    incidence = _incidence(faces, len(vertices))
    for _ in range(rounds):
        vertices = incidence @ (incidence.T @ vertices) / (3 * incidence.sum(1))[:, None]
    return vertices, faces


def _clutter(rng: np.random.Generator) -> tuple[np.ndarray, None]:
    return cluttered_scan(rng), None


_MAKERS: dict[str, Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray | None]]] = {
    "cad": _cad,
    "organic": _organic,
    "scene": _scene,
    "clutter": _clutter,
}
