import itertools

import numpy as np
import pytest
import trimesh
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

from relpu_pyg.evaluation import Surface


def geodesic(surface, seeds, pos, radius=100):
    return np.array(list(surface.geodesics.distances(*surface.project(seeds)[1:], *surface.project(pos)[1:], radius)))


def grid(n, flip=False):
    """Vertices and faces of n x n unit squares in the plane z = 0."""
    rows = np.arange((n + 1) ** 2).reshape(n + 1, -1)
    quads = np.stack([rows[:-1, :-1], rows[1:, :-1], rows[1:, 1:], rows[:-1, 1:]], 2).reshape(-1, 4)
    faces = np.roll(quads, flip, 1)[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
    return np.indices((n + 1, n + 1, 1)).reshape(3, -1).T.astype(float), faces


@pytest.mark.parametrize("seed", range(3))
def test_a_folded_sheet_keeps_the_distances_of_the_flat_one(seed):
    rng = np.random.default_rng(seed)
    half = np.r_[rng.random((40, 2)), [[0, 0], [0, 1], [1, 0], [1, 1]]]
    faces = Delaunay(half).simplices
    flat, faces = np.r_[half, half * [-1, 1]], np.r_[faces, faces + len(half)]
    points = rng.random((200, 2)) * [2, 1] - [1, 0]

    def fold(xy):
        return np.c_[abs(xy[:, 0]) * np.cos(0.1), xy[:, 1], xy[:, 0] * np.sin(0.1)]

    surface, expected = Surface(fold(flat), faces), cdist(points[:10], points)
    assert geodesic(surface, fold(points[:10]), fold(points)) == pytest.approx(expected, abs=1e-6)
    assert np.array_equal(geodesic(surface, fold(points[:10]), fold(points), 0.4) <= 0.4, expected <= 0.4)


def test_paths_bend_round_the_inner_corner_of_an_l():
    vertices, faces = grid(8)
    surface = Surface(vertices, faces[~(vertices[faces].mean(1)[:, :2] > 4).all(1)])
    seeds = np.array([[7.3, 3.1, 0], [6.2, 2.9, 0]])
    pos = np.random.default_rng(0).random((50, 3)) * [1, 2, 0] + [3, 6, 0]
    corner = [[4, 4, 0]]
    assert geodesic(surface, seeds, pos) == pytest.approx(cdist(seeds, corner) + cdist(corner, pos))


def test_coincident_sheets_do_not_multiply_the_paths():
    (vertices, front), (_, back) = grid(30), grid(30, flip=True)
    pos = np.random.default_rng(0).random((100, 3)) * [30, 30, 0]
    distance = geodesic(Surface(vertices, np.r_[front, back]), pos[:2], pos)
    apart = cdist(pos[:2], pos) > 1.5  # within one square, a path from front to back goes by its rim
    assert distance[apart] == pytest.approx(cdist(pos[:2], pos)[apart])


def test_paths_cross_a_collinear_triangle():
    vertices = [[0, 0, 0], [2, 0, 0], [1, 0, 0], [1, 1, 0], [1, -1, 0]]
    surface = Surface(vertices, [[0, 1, 3], [0, 2, 1], [0, 4, 2], [2, 4, 1]])
    pos = np.array([[0.9, 0.5, 0], [0.6, -0.3, 0], [1.4, -0.2, 0]])
    assert geodesic(surface, pos, pos) == pytest.approx(cdist(pos, pos), abs=1e-4)


@pytest.mark.parametrize("seed", range(2))
def test_a_crumpled_sphere_against_a_dense_graph(seed):
    """Paths through 20 points on every edge are real paths, so slightly longer than the shortest."""
    rng = np.random.default_rng(seed)
    ball = trimesh.creation.icosphere(1)
    surface = Surface(ball.vertices * rng.uniform(0.6, 1.4, (42, 1)), ball.faces)
    pos = surface.sample(60, seed)
    nodes, members = list(pos), [list(np.flatnonzero(surface.project(pos).face == f)) for f in range(80)]
    on_edge = {}
    for f, face in enumerate(surface.faces):
        for a, b in itertools.combinations(face, 2):
            if (a, b) not in on_edge:
                on_edge[a, b] = range(len(nodes), len(nodes) + 20)
                nodes.extend(np.linspace(surface.vertices[a], surface.vertices[b], 20))
            members[f].extend(on_edge[a, b])
    nodes, graph = np.array(nodes), np.zeros((len(nodes), len(nodes)))
    for rows in members:
        graph[np.ix_(rows, rows)] = cdist(nodes[rows], nodes[rows]) + 1e-7
    excess = dijkstra(graph, indices=range(10))[:, :60] - geodesic(surface, pos[:10], pos)
    assert excess.min() > -1e-6 and excess.max() < 0.02 and excess.mean() < 0.003
