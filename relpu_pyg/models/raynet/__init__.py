"""`raynet`, the backbone for LiDAR sweeps."""

from relpu_pyg.models.raynet.network import RayNet

__all__ = ["RayNet"]
