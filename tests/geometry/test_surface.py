import numpy as np
import pytest
import trimesh

from relpu_pyg.evaluation import Surface


@pytest.mark.parametrize("count", [1, 4, 5, 37, 130])
def test_projection_against_every_triangle(count):
    rng = np.random.default_rng(count)
    triangles = rng.normal(size=(count, 1, 3)) + rng.normal(size=(count, 3, 3)) * rng.random((count, 1, 1))
    pos = 1.5 * rng.normal(size=(100, 3))
    pairs = np.repeat(pos, count, 0)
    feet = trimesh.triangles.closest_point(np.tile(triangles, (len(pos), 1, 1)), pairs)
    expected = np.linalg.norm(feet - pairs, axis=1).reshape(len(pos), count).min(1)
    for shift in 0, 5e6:
        surface = Surface(triangles.reshape(-1, 3) + shift, np.arange(3 * count).reshape(-1, 3))
        distance, face, weights = surface.project(pos + shift)
        assert distance == pytest.approx(expected, abs=1e-8)
        assert np.linalg.norm(surface.locate(face, weights) - shift - pos, axis=1) == pytest.approx(expected, abs=1e-7)


def test_a_collinear_triangle_is_a_segment():
    surface = Surface([[0, 0, 0], [1, 0, 0], [2, 0, 0], [0, 0, 9], [1, 0, 9], [0, 1, 9]], [[0, 1, 2], [3, 4, 5]])
    assert surface.project([[1.5, 1, 0], [5, 0, 4]]).distance == pytest.approx([1, 5])


def test_samples_are_uniform_and_repeated_faces_count_once():
    surface = Surface([[0, 0, 0], [1, 0, 0], [0, 1, 0], [-3, 0, 0]], [[0, 1, 2], [2, 1, 0], [0, 2, 3], [0, 0, 1]])
    assert surface.area == pytest.approx(2)
    assert surface.sample(20_000).mean(0) == pytest.approx([-2 / 3, 1 / 3, 0], abs=0.02)


@pytest.mark.parametrize(
    ("faces", "message"),
    [([[0, 1, 3]], "outside"), ([[0, 1, -1]], "outside"), ([[0, 1, 1]], "no area"), ([], "shape")],
)
def test_bad_meshes(faces, message):
    with pytest.raises(ValueError, match=message):
        Surface(np.eye(3), faces)
