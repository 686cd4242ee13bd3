"""An endless supply of simulated scans."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from torch.utils.data import Dataset
from torch_geometric.data import Data

from relpu_pyg.datasets.sensor import Sensor, simulate_scan
from relpu_pyg.datasets.thinning import THINNING, thin_scan

#: A draw can fail, as when a view sees too little. Only unusable settings fail this often.
ATTEMPTS = 100
#: Most stretches are along a mesh's own axes, which keeps right angles. This share is oblique.
OBLIQUE_SHARE = 0.3
#: The spreads of a stretch's logarithm, drawn alike: none, and two that change proportions by a fifth to a third.
STRETCHES = (0, 0.2, 0.3)


class SimulatedScans(Dataset):
    """`count` scans, each of a randomly stretched mesh, made when asked for. Each depends only on `seed` and its index.

    Args:
        sources: Datasets of meshes, each with the weight by which it is drawn. An item without `face` is a dense scan,
            which is cropped and thinned instead.
        thinning: The range of a dense scan's points for each input point.
    """

    def __init__(
        self,
        sources: Sequence[tuple[Any, float]],
        count: int,
        sensor: Sensor,
        seed: int = 0,
        thinning: tuple[int, int] = THINNING,
    ) -> None:
        self.sources = [(meshes, weight) for meshes, weight in sources if len(meshes) and weight > 0]
        if not self.sources:
            raise ValueError("there are no shapes to scan")
        self.count, self.sensor, self.seed, self.thinning = count, sensor, seed, thinning

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Data:
        rng = np.random.default_rng([self.seed, range(self.count)[index]])
        weights = np.array([weight for _, weight in self.sources])
        for _ in range(ATTEMPTS):
            meshes, _ = self.sources[rng.choice(len(weights), p=weights / weights.sum())]
            mesh = meshes[int(rng.integers(len(meshes)))]
            if mesh.face is None:
                scan = thin_scan(mesh.pos.numpy(), self.thinning, self.sensor, rng, _stretch(rng))
            else:
                vertices = mesh.pos.numpy() @ _stretch(rng)
                scan = simulate_scan(vertices, mesh.face.T.numpy(), self.sensor, rng, "outdoor" in mesh)
            if scan is not None:
                return scan
        raise ValueError("the sensor settings give no usable scans of these shapes")


def _stretch(rng: np.random.Generator) -> np.ndarray:
    axes = Rotation.random(None, rng).as_matrix() if rng.random() < OBLIQUE_SHARE else np.eye(3)
    factors = np.exp(rng.normal(size=3) * rng.choice(STRETCHES))
    return axes * factors
