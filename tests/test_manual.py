"""The examples in the README and the manual run as written, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from relpu_pyg import io
from relpu_pyg.cli import main
from relpu_pyg.models import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md"), *ROOT.glob("relpu_pyg/**/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def test_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in re.split(r"\n| && ", "".join(blocks("README.md", "sh"))):
        if command.startswith("relpu "):
            assert main(shlex.split(command)[1:]) == 0
    exec("".join(blocks("README.md", "python")), names := {})
    assert len(io.read("dense.ply")) == len(names["dense"]) == 8192


@pytest.mark.parametrize(("page", "name", "size"), [("upsampling", "dense", 4000), ("reuse", "graph", 512)])
def test_python_examples(monkeypatch, page, name, size):
    monkeypatch.setattr(registry, "_BACKBONES", dict(registry._BACKBONES))
    exec("".join(blocks(f"docs/{page}.md", "python")), names := {"__name__": __name__})
    assert len(names[name]) == size


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings], link
