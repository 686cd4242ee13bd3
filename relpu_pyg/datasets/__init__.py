"""Benchmarks, mesh folders and generated shapes."""

from relpu_pyg.datasets.abc import ABC
from relpu_pyg.datasets.meshes import MeshFolder
from relpu_pyg.datasets.pairs import CloudFolders, Pairs
from relpu_pyg.datasets.prepared import GeneratedPairs, Prepared, SampledFolder, prepare
from relpu_pyg.datasets.procedural import ProceduralShapes
from relpu_pyg.datasets.pu1k import PU1K
from relpu_pyg.datasets.sampling import Sampling
from relpu_pyg.datasets.scanned import SimulatedScans
from relpu_pyg.datasets.scanobjectnn import ScanObjectNN
from relpu_pyg.datasets.sweeps import ThinnedSweeps

__all__ = [
    "ABC",
    "PU1K",
    "CloudFolders",
    "GeneratedPairs",
    "MeshFolder",
    "Pairs",
    "Prepared",
    "ProceduralShapes",
    "SampledFolder",
    "Sampling",
    "ScanObjectNN",
    "SimulatedScans",
    "ThinnedSweeps",
    "prepare",
]
