"""Training samples for a backbone of sweeps: some rings of a real or simulated sweep, and the others as the truth."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import minimum_filter
from torch.utils.data import Dataset
from torch_geometric.data import Data

from relpu_pyg import ops
from relpu_pyg.datasets.lidar import simulate_sweep
from relpu_pyg.geometry.rays import RayGrid, ray_points

#: A sample's columns: wider than the second encoder's view to either side.
COLUMNS = 384
#: A sample's measured rings at most, and its withheld ones. Small samples make a varied batch.
MEASURED_RINGS, WITHHELD_RINGS = 9, 24
#: One ring in this many is kept, with equal chances, where that leaves `FEWEST_RINGS`.
THINNINGS, FEWEST_RINGS = (2, 2, 3, 4, 4, 4, 8), 4
#: The window of rays, in rings and columns, in front of whose returns a point is a phantom.
CLEAR_WINDOW = (3, 9)
#: The spread of the log of a sample's unit of length about its sweep's median reach.
UNIT_JITTER = 0.25
#: A sample with fewer measured or withheld returns is mostly sky, and is drawn again, up to `DRAWS` times.
FEWEST_RETURNS, DRAWS = 100, 100


class ThinnedSweeps(Dataset):
    """`count` samples, each of which depends only on `seed` and its index. `simulated` is the share that are so.

    Lengths are in about the sweep's median reach. A sample has `reach`, `slope` and `step` as in `models.Rays`, and
    the `below_index` and `place` of its withheld rings. For each of their rays it has the `true_reach` and
    `true_slope`, the `true_gap` from that return to the nearest measured one, and the least reach around it,
    `true_clear`. Errors are measured in `usual_gap`, and `target` holds all its returns.
    """

    def __init__(self, sweeps: Sequence[RayGrid], count: int, simulated: float = 0, seed: int = 0) -> None:
        self.sweeps, self.count, self.seed = [(grid, grid.unit) for grid in sweeps], count, seed
        self.simulated = simulated if sweeps else 1

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Data:
        if not 0 <= index < self.count:
            raise IndexError(index)
        rng = np.random.default_rng([self.seed, index])
        draw = self._simulate if rng.random() < self.simulated else self._crop
        for _ in range(DRAWS):
            reach, slope, step = draw(rng)
            if sample := _thin(reach * np.exp(rng.normal(0, UNIT_JITTER)), slope, step, rng):
                return sample
        raise ValueError("the sweeps have too few returns to train on")

    def _simulate(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
        grid, step = simulate_sweep(rng, COLUMNS)
        return grid.reach / (grid.unit if grid.reach.any() else 1), grid.slope, step

    def _crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
        """Part of a real sweep, perhaps mirrored, and perhaps with every other column."""
        grid, unit = self.sweeps[rng.integers(len(self.sweeps))]
        turn = grid.reach.shape[1]
        stride = 2 if turn > 4 * COLUMNS and rng.random() < 0.3 else 1
        columns = (rng.integers(turn) + rng.choice([-stride, stride]) * np.arange(COLUMNS)) % turn
        return grid.reach[:, columns] / unit, grid.slope[:, columns], grid.step * stride


def _thin(reach: np.ndarray, slope: np.ndarray, step: float, rng: np.random.Generator) -> Data | None:
    factor = rng.choice([factor for factor in THINNINGS if len(reach) >= factor * FEWEST_RINGS])
    span = factor * (min(MEASURED_RINGS, len(reach) // factor) - 1) + 1
    # A window that would overhang is moved in, so that the lowest and highest rings are drawn often enough.
    first = np.clip(rng.integers(-span // 4, len(reach) - span + span // 4 + 1), 0, len(reach) - span)
    reach, slope = reach[first : first + span].astype(np.float32), slope[first : first + span].astype(np.float32)
    withheld = np.sort(rng.permutation(np.flatnonzero(np.arange(span) % factor))[:WITHHELD_RINGS])
    measured, returned = reach[::factor] > 0, reach[withheld] > 0
    if min(measured.sum(), returned.sum()) < FEWEST_RETURNS:
        return None

    points = ray_points(reach, slope, np.arange(COLUMNS, dtype=np.float32) * np.float32(step))
    inputs, truths = torch.from_numpy(points[::factor][measured]), torch.from_numpy(points[withheld][returned])
    gap = np.zeros(returned.shape, np.float32)
    gap[returned] = ops.knn(inputs, 1, query=truths).sq_distance[:, 0].sqrt().numpy()
    below, ring_slope = withheld // factor, slope.mean(1)
    low, high = ring_slope[below * factor], ring_slope[(below + 1) * factor]
    clear = minimum_filter(np.where(reach > 0, reach, np.inf), CLEAR_WINDOW)[withheld]
    arrays = {
        "reach": reach[::factor],
        "slope": slope[::factor],
        "step": np.full(len(measured), step, np.float32),
        "below_index": below,
        "place": ((ring_slope[withheld] - low) / (high - low).clip(1e-6)).clip(0, 1),
        "true_reach": reach[withheld],
        "true_slope": slope[withheld],
        "true_gap": gap,
        "true_clear": clear,
        # A sample's own mean alone would make the easy ground by the sensor count as much as the far, hard parts.
        "usual_gap": np.full(len(withheld), np.sqrt(gap[returned].mean() * np.abs(high - low).mean()) + 1e-6),
        "target": points[reach > 0],
    }
    return Data(num_nodes=len(measured), **{name: torch.from_numpy(values.copy()) for name, values in arrays.items()})
