"""Open3D, which is optional."""

from types import ModuleType
from typing import Any

import numpy as np


def open3d() -> ModuleType:
    try:
        import open3d
    except ImportError as error:
        raise ImportError(
            f"meshing needs Open3D ({error}): install the `mesh` extra or `pip install open3d`, "
            "and on Debian or Ubuntu the packages libegl1 libgl1 libusb-1.0-0"
        ) from error
    return open3d


def point_cloud(pos: np.ndarray, normal: np.ndarray) -> Any:
    o3d = open3d()
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(pos))
    cloud.normals = o3d.utility.Vector3dVector(normal)
    return cloud
