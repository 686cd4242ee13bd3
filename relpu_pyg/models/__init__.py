"""The ReLPU wrapper, the backbones and their weights."""

from relpu_pyg.models import dispu, mpu, pointnet, pucrn, pugcn, punet, raynet, surfnet  # noqa: F401
from relpu_pyg.models.backbone import Backbone, Output, SweepBackbone
from relpu_pyg.models.checkpoint import describe_weights, list_pretrained, load_model, save_model
from relpu_pyg.models.dual_encoder import DualEncoder, Wrap
from relpu_pyg.models.encoder import Encoder
from relpu_pyg.models.importing import import_pucrn
from relpu_pyg.models.rays import Hits, NewRings, Rays
from relpu_pyg.models.registry import create_model, list_models, register_backbone
from relpu_pyg.models.relpu import ReLPU
from relpu_pyg.models.reuse import create_encoder
from relpu_pyg.models.tiles import Cells, Tile
from relpu_pyg.models.transfer import warm_start
from relpu_pyg.models.views import PatchViews, Views

__all__ = [
    "Backbone",
    "Cells",
    "DualEncoder",
    "Encoder",
    "Hits",
    "NewRings",
    "Output",
    "PatchViews",
    "Rays",
    "ReLPU",
    "SweepBackbone",
    "Tile",
    "Views",
    "Wrap",
    "create_encoder",
    "create_model",
    "describe_weights",
    "import_pucrn",
    "list_models",
    "list_pretrained",
    "load_model",
    "register_backbone",
    "save_model",
    "warm_start",
]
