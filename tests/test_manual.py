"""The examples in the README and the manual run as written, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh

import reference
from relpu_pyg import io
from relpu_pyg.cli import main
from relpu_pyg.models import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md"), *ROOT.glob("relpu_pyg/**/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def run_commands(page, *, only="relpu "):
    lines = re.split(r"\n| && ", "".join(blocks(page, "sh")))
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith(only)]
    assert commands
    for words in commands:
        assert main(words + ["--smoke"] * (words[0] == "train")) == 0, words


@pytest.fixture
def files(tmp_path, monkeypatch, sphere, sweep):
    """The files and arrays that the manual speaks of, all of one small ellipsoid."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_BACKBONES", dict(registry._BACKBONES))
    axes = [1, 0.8, 0.6]
    sparse, dense, mesh = sphere(256) * axes, sphere(1024) * axes, trimesh.creation.icosphere(2).apply_scale(axes)
    for folder in ("out", "gt_8192", "poisson_2048", "meshes", "scans", "my_shapes", "sweeps"):
        Path(folder).mkdir()
    for name in ("cow.off", "part.off", "meshes/cow.off", "my_shapes/cow.off"):
        mesh.export(name)
    for name in ("scan.laz", "scan.ply", "sparse.xyz", "poisson_2048/cow.xyz", "scans/cow.ply"):
        io.write(name, io.Cloud(sparse, {"classification": np.arange(256, dtype=np.uint8) % 4}))
    for name in ("dense.ply", "dense.xyz", "gt_8192/cow.xyz"):
        io.write(name, io.Cloud(dense))
    for name in ("sweep.pcd", "sweeps/0.pcd"):
        io.write(name, io.Cloud(sweep(np.linspace(-15, 15, 16), columns=200)[0]))
    shutil.copytree(ROOT / "experiments" / "configs", "experiments/configs")
    return {"sparse": sparse, "pos": sparse, "dense": dense, "pred": dense, "gt": dense, "__name__": __name__}


def test_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_commands("README.md", only=("relpu example", "relpu upsample", "relpu view", "relpu evaluate"))
    exec("".join(blocks("README.md", "python")), names := {})
    assert len(io.read("dense.ply")) == len(names["dense"]) == 8192
    pytest.importorskip("open3d", exc_type=ImportError)
    run_commands("README.md", only="relpu mesh")


@pytest.mark.parametrize(
    ("page", "expression", "expected"),
    [
        ("upsampling", "len(dense)", 4000),
        ("cleaning", "len(cleaned), report.points", (256, 256)),
        ("lidar", "dense.fields['ring'].max()", 63),
        ("reuse", "len(graph)", 512),
        ("models", "len(out.pos)", 2000),
        ("backends", "len(dense)", 4000),
        ("formats", "len(io.read('ground.ply'))", 64),
        ("evaluation", "scores['cd'], len(baseline)", (0, 1024)),
        ("saliency", "len(scores), len(exact)", (256, 100)),
        ("viewing", "'<html' in text", True),
    ],
)
def test_python_examples(files, monkeypatch, page, expression, expected):
    if page == "backends":
        pytest.importorskip("triton")
        monkeypatch.delenv("TRITON_INTERPRET", raising=False)  # The interpreter would take many minutes.
    shutil.copy("dense.xyz", "out/cow.xyz")
    exec("".join(blocks(f"docs/{page}.md", "python")), files)
    assert eval(expression, files) == expected


@pytest.mark.parametrize(
    ("page", "only"),
    [
        ("results", "relpu "),
        ("evaluation", "relpu "),
        ("cleaning", "relpu "),
        ("viewing", "relpu view"),
        ("viewing", "relpu mesh"),
        ("datasets", "relpu prepare"),
        ("saliency", "relpu saliency dense"),
        ("upsampling", "relpu upsample scan.laz"),
        ("lidar", ("relpu upsample sweep", "relpu evaluate", "relpu train")),
        ("training", "relpu train --init"),
    ],
)
def test_commands(files, page, only):
    if only == "relpu mesh":
        pytest.importorskip("open3d", exc_type=ImportError)
    if page == "evaluation":
        shutil.copy("dense.xyz", "out/cow.xyz")
    run_commands(f"docs/{page}.md", only=only)


def test_recipes(files):
    pytest.importorskip("open3d", exc_type=ImportError)
    pycolmap = pytest.importorskip("pycolmap")
    xy = np.indices((20, 20)).reshape(2, -1).T
    io.write("tile.laz", io.Cloud(np.c_[xy, xy[:, 0] % 2], {"classification": np.uint8(2 + 3 * (xy[:, 0] % 2))}))
    np.savetxt("part.xyz", np.r_[files["dense"], [[0, 0, 5]]])
    Path("sparse/0").mkdir(parents=True)
    pycolmap.synthesize_dataset(pycolmap.SyntheticDatasetOptions(num_points3D=200)).write("sparse/0")
    run_commands("docs/recipes.md")
    assert np.sum(io.read("dense.laz").fields["classification"] == 2) == pytest.approx(8 * 18 * 19, rel=0.03)
    assert io.read("beams64.pcd").fields["ring"].max() == 63
    assert trimesh.load("part.stl").volume == pytest.approx(4 / 3 * np.pi * 0.8 * 0.6, rel=0.005)
    assert pycolmap.Reconstruction("dense/0").num_points3D() == 800
    start = trimesh.load("dense/0/points3D.ply").metadata["_ply_raw"]["vertex"]["data"]
    assert len(start) == 800 and {"x", "y", "z", "nx", "ny", "nz", "red", "green", "blue"} <= set(start.dtype.names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings], link


def test_the_reference_is_that_of_the_docstrings():
    assert reference.PAGE.read_text("utf-8") == reference.reference(), "run python experiments/reference.py"
