"""Imports point one way, and nothing outside a backbone knows its class."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import relpu_pyg
from relpu_pyg.models import list_models
from relpu_pyg.models.registry import backbone_class

PACKAGE = Path(relpu_pyg.__file__).parent
#: Each may import only those before it.
ORDER = [
    *("__version__", "_atomic", "_jit", "io", "ops", "geometry", "nn", "transforms", "models", "datasets"),
    *("inference", "training", "visualization", "evaluation", "cli"),
]
SOURCES = {path.relative_to(PACKAGE): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}


def imported(source):
    """Each dotted name that is imported anywhere in the file, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_import_runs_upwards():
    upwards = set()
    for path, source in SOURCES.items():
        if path == Path("__init__.py"):
            continue
        allowed = ORDER[: ORDER.index(path.parts[0].removesuffix(".py")) + 1]
        for top, *rest in (name.split(".") for name in imported(source)):
            if top == "relpu_pyg" and (not rest or rest[0] not in allowed):
                upwards.add(path.as_posix())
    # The manual shows `transforms.Upsample`, which is no more than a call of the public `upsample`.
    assert upwards == {"transforms/upsample.py"}


@pytest.mark.parametrize("name", list_models())
def test_only_a_backbones_own_files_name_its_class(name):
    backbone = backbone_class(name)
    home = backbone.__module__.split(".")[1:3]
    for path, source in SOURCES.items():
        if list(path.with_suffix("").parts[:2]) != home:
            code = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name | ast.Attribute)]
            named = {getattr(node, "id", None) or node.attr for node in code}
            assert backbone.__name__ not in named | {dotted.split(".")[-1] for dotted in imported(source)}, path


def test_the_metrics_and_the_pictures_do_without_torch():
    code = "import sys, relpu_pyg.evaluation, relpu_pyg.visualization; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
