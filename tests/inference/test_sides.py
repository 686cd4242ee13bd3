"""Added normals have one side over a whole cloud, in however many tiles."""

import numpy as np
import pytest

from relpu_pyg import Upsampler, io


def with_normals(pos):
    dense = Upsampler("relpu-surfnet-fast")(io.Cloud(pos), 1.5, normals=True, tile_points=1024)
    return dense.pos, dense.fields["normal"]


@pytest.mark.parametrize("slope", [1, 4])
def test_a_valley_faces_up(slope):
    xy = np.random.default_rng(slope).uniform(-20, 20, (4000, 2))
    assert np.mean(with_normals(np.c_[xy, slope * np.abs(xy[:, 0])])[1][:, 2] < 0) < 0.005


def test_a_roof_faces_up_though_a_tree_joins_it_to_the_ground():
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 40, (4000, 2))
    roofs = (xy % 13 > 5).all(1)
    trees = rng.normal(0, 1, (9, 100, 3)) + [[[x, y, 2]] for x in (5, 18, 31) for y in (5, 18, 31)]
    assert np.mean(with_normals(np.r_[np.c_[xy, 2.0 * roofs], trees.reshape(-1, 3)])[1][:, 2] < -0.5) < 0.002


def test_a_torus_faces_outwards():
    u, v = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 8000))
    pos, normal = with_normals(np.c_[(4 + np.cos(v)) * np.cos(u), (4 + np.cos(v)) * np.sin(u), np.sin(v)])
    core = 4 * pos * [1, 1, 0] / np.hypot(*pos.T[:2])[:, None]
    assert np.vecdot(pos - core, normal).min() > 0


@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_long_facade_has_one_side(in_pieces):
    y, z = np.random.default_rng(0).uniform([-50, 0], [50, 8], (6000, 2)).T
    wall = np.c_[0.02 * np.sin(y), y, z]
    normal = with_normals(wall[y % 20 > 6 * in_pieces])[1]
    assert abs(np.sign(normal[:, 0]).mean()) == 1
