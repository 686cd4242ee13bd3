"""Metrics, meshes and pictures, on NumPy arrays. Importing this does not import torch."""

from relpu_pyg.evaluation.distances import cloud_distances, spacing_cv
from relpu_pyg.evaluation.scores import mean_scores, score_shape
from relpu_pyg.evaluation.surface import Surface

__all__ = ["Surface", "cloud_distances", "mean_scores", "score_shape", "spacing_cv"]
