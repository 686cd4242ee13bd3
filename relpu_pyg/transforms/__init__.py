"""PyG transforms, and the functions behind them."""

from relpu_pyg.transforms.segments import average_segments

__all__ = ["average_segments"]
