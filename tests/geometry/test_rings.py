import numpy as np
import pytest
import trimesh

from relpu_pyg import io
from relpu_pyg.datasets import ProceduralShapes, SimulatedScans
from relpu_pyg.datasets.sensor import Sensor
from relpu_pyg.geometry.rays import ray_points
from relpu_pyg.geometry.rings import find_rings
from relpu_pyg.geometry.sweeps import find_sweep

UNEVEN = np.concatenate([[-25, -19, -14], np.arange(-13, -6), np.arange(-6, 2, 0.17), [3, 5, 8, 11, 15]])


@pytest.mark.parametrize(
    ("degrees", "heights"),
    [
        (np.linspace(-15, 15, 16), 0),
        (np.linspace(-22, 22, 128), 0.036),
        (UNEVEN, 0),
        (np.linspace(-24.8, 2, 64), np.repeat([0.12, 0.2], 32)),
    ],
    ids=["16 beams", "128 raised", "uneven", "two blocks"],
)
@pytest.mark.parametrize("unit", [1, 1000])
def test_each_return_gets_its_beam_in_any_order(sweep, degrees, heights, unit):
    pos, beam = sweep(degrees, heights)
    order = np.random.default_rng(0).permutation(len(pos))
    pos = np.concatenate([pos[order].round(3), np.zeros((500, 3)), np.full((5, 3), np.nan)])
    rings = find_rings(pos * unit)
    assert np.array_equal(rings.ring, [*beam[order], *[-1] * 505])
    assert np.degrees(rings.angle[-4:]) == pytest.approx(degrees[-4:], abs=0.02)
    assert rings.height[-1] / unit == pytest.approx(np.max(heights), abs=0.005)


def test_a_sweep_that_is_cropped_to_a_cameras_view_is_one_still(sweep):
    pos, beam = sweep(np.linspace(-15, 15, 16))
    ahead = pos[:, 0] > np.abs(pos[:, 1])
    assert np.array_equal(find_rings(pos[ahead]).ring, beam[ahead])


def test_nothing_else_is_a_sweep(sweep):
    rng, (pos, _) = np.random.default_rng(0), sweep(np.linspace(-15, 15, 16))
    ground = rng.uniform(-50, 50, (20_000, 2))
    others = {
        "merged sweeps": np.concatenate([pos + np.array([step, 0, 0]) for step in (0, 2, 4)]),
        "a moved sweep": pos + np.array([30, 20, 0]),
        "a globe's grid": trimesh.creation.uv_sphere(count=(32, 64)).vertices,
        "ground about the origin": np.c_[ground, 0.1 * np.sin(ground[:, 0]) - 1.7],
        "ground through the origin": np.c_[ground, np.zeros(len(ground))],
        "a survey": np.c_[ground + 5e5, np.sin(ground[:, 0])],
    }
    lines = SimulatedScans([(ProceduralShapes(2), 1)], 6, Sensor(points=3000, patterns={"lines": 1, "raster": 1}))
    others |= {f"scan lines {number}": lines[number].pos.numpy() for number in range(6)}
    assert [name for name, cloud in others.items() if find_rings(cloud) is not None] == []


@pytest.mark.parametrize("seam", [0, np.pi])
def test_a_sweep_that_was_corrected_for_motion_is_one_still(sweep, seam):
    pos, beam = sweep(np.linspace(-24.8, 2, 16), np.repeat([0.12, 0.2], 8), columns=1500)
    time = (np.arctan2(pos[:, 1], pos[:, 0]) - seam) % (2 * np.pi) / (2 * np.pi) - 0.5
    order = np.random.default_rng(0).permutation(len(pos))
    rings = find_rings((pos + time[:, None] * [1.2, 0.1, 0.01]).round(3)[order])
    assert np.mean(rings.ring == beam[order]) > 0.99  # The few that the correction moves across the seam are lost.


def test_the_grid_holds_each_ray_and_its_apex(sweep):
    pos, beam = sweep(degrees := np.linspace(-10, 10, 16), 0.15)
    grid = find_sweep(io.Cloud(pos, {"laser_id": beam * 7 % 16})).grid
    assert grid.reach.shape == (16, 600) and np.array_equal(beam[grid.row], np.indices((16, 600))[0])
    assert grid.apex == pytest.approx(0.15, abs=0.02)
    assert np.degrees(np.arctan(grid.slope.mean(1))) == pytest.approx(degrees, abs=0.1)
    assert ray_points(*grid[:3], grid.apex[:, None]) == pytest.approx(pos[grid.row], abs=1e-3)


def test_a_ring_field_is_believed_only_if_the_points_bear_it_out(sweep):
    pos, beam = sweep(np.linspace(-15, 15, 16))
    merged = np.concatenate([pos + np.array([step, 0, 0]) for step in (0, 2, 4)])
    assert find_sweep(io.Cloud(merged, {"ring": np.tile(beam, 3)})) is None
    x, y = np.indices((100, 100)).reshape(2, -1) - 49.5
    assert find_sweep(io.Cloud(np.c_[x, y, np.sin(x / 9) - 3], header=io.Header(rows=100))) is None
    for wrong in (np.zeros(len(pos)), np.arange(len(pos)) % 13):
        assert np.array_equal(find_sweep(io.Cloud(pos, {"ring": wrong})).ring, beam)
