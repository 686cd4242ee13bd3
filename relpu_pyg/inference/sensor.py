"""Where a cloud was measured from."""

from collections.abc import Sequence

import numpy as np

from relpu_pyg import io
from relpu_pyg.geometry.rings import find_rings
from relpu_pyg.geometry.sweeps import MAX_SWEEP_POINTS
from relpu_pyg.inference.intake import Intake


def find_sensors(intake: Intake, stated: Sequence[float] | None) -> np.ndarray | None:
    """The sensor's place for each scan, `[S, 3]`: as stated, as the file says, or the origin for a LiDAR sweep."""
    if stated is not None:
        return np.array([stated], float)
    header = intake.like.header
    if header and header.sensors is not None:
        return header.sensors
    if intake.size > MAX_SWEEP_POINTS:
        return None
    pos = np.concatenate([chunk["pos"] for chunk in intake.chunks]) * intake.scale
    return None if find_rings(pos) is None else np.zeros((1, 3))


def face_sensors(cloud: io.Cloud, sensors: np.ndarray, scale: np.ndarray) -> None:
    """Turn each normal to the side of its scan's sensor. `scale` brings the axes to the unit that normals are in."""
    place = sensors[cloud.fields["scan_id"]] if len(sensors) > 1 else sensors
    normal = cloud.fields["normal"]
    normal[np.vecdot(normal, (place - cloud.pos) * scale) < 0] *= -1  # An unknown place is NaN, and turns none.
