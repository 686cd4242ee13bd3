"""Metrics on NumPy arrays, with the meshes and pictures that show them. Importing this does not import torch."""

from relpu_pyg.evaluation.baseline import midpoint_upsample
from relpu_pyg.evaluation.distances import cloud_distances, spacing_cv
from relpu_pyg.evaluation.files import read_surface, write_mesh
from relpu_pyg.evaluation.folders import score_folder
from relpu_pyg.evaluation.holdout import score_holdout
from relpu_pyg.evaluation.report import CONVENTIONS, to_csv, to_json, to_table
from relpu_pyg.evaluation.ring_holdout import interpolate_rings, score_ring_holdout
from relpu_pyg.evaluation.scene_holdout import score_scene
from relpu_pyg.evaluation.scores import mean_scores, score_shape
from relpu_pyg.geometry.meshing import Reconstruction, reconstruct
from relpu_pyg.geometry.surface import Surface
from relpu_pyg.visualization.figure import draw_panels
from relpu_pyg.visualization.page import panels_html
from relpu_pyg.visualization.scene import Panel, View

__all__ = [
    "CONVENTIONS",
    "Panel",
    "Reconstruction",
    "Surface",
    "View",
    "cloud_distances",
    "draw_panels",
    "interpolate_rings",
    "mean_scores",
    "midpoint_upsample",
    "panels_html",
    "read_surface",
    "reconstruct",
    "score_folder",
    "score_holdout",
    "score_ring_holdout",
    "score_scene",
    "score_shape",
    "spacing_cv",
    "to_csv",
    "to_json",
    "to_table",
    "write_mesh",
]
