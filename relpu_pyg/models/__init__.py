"""The ReLPU wrapper, the backbones and their weights."""

from relpu_pyg.models import dispu, mpu, pointnet, pucrn, pugcn, punet  # noqa: F401
from relpu_pyg.models.checkpoint import describe_weights, list_pretrained, load_model, save_model
from relpu_pyg.models.importing import import_pucrn
from relpu_pyg.models.registry import create_encoder, create_model, list_models, register_backbone
from relpu_pyg.models.relpu import Backbone, DualEncoder, Output, ReLPU, Wrap
from relpu_pyg.models.surfnet import SurfNet
from relpu_pyg.models.transfer import warm_start
from relpu_pyg.models.views import PatchViews, Views

__all__ = [
    "Backbone",
    "DualEncoder",
    "Output",
    "PatchViews",
    "ReLPU",
    "SurfNet",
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
