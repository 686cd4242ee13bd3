"""Pictures of clouds and meshes, and the web page. Importing this does not import torch."""

from relpu_pyg.visualization.figure import draw_panels
from relpu_pyg.visualization.page import panels_html
from relpu_pyg.visualization.scene import Panel, View

__all__ = ["Panel", "View", "draw_panels", "panels_html"]
