"""`surfnet`, with the layers, sampling and losses that only it uses."""

from relpu_pyg.models.surfnet.network import SurfNet

__all__ = ["SurfNet"]
