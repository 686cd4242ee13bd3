"""PyG transforms, and the functions behind them."""

from relpu_pyg.transforms.augment import Noise, RandomInput, RandomRotation
from relpu_pyg.transforms.graphs import KNNGraph, to_networkx
from relpu_pyg.transforms.patches import DrawPatches, Patches, cover_patches, unit_ball
from relpu_pyg.transforms.segments import AverageSegments, average_segments
from relpu_pyg.transforms.upsample import Upsample

__all__ = [
    "AverageSegments",
    "DrawPatches",
    "KNNGraph",
    "Noise",
    "Patches",
    "RandomInput",
    "RandomRotation",
    "Upsample",
    "average_segments",
    "cover_patches",
    "to_networkx",
    "unit_ball",
]
