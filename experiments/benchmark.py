"""Time each feature on small and large clouds, with its peak memory: `python experiments/benchmark.py [PATTERN ...]`.

A pattern such as `upsample*lidar*` picks cases by name. Each case runs in a process of its own, once to warm up and
then until two seconds have passed. The peak includes the imports. The published backbones are also timed as plain PyG
and, with the `pyg-ext` extra, the searches as torch-cluster's.
"""

import argparse
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from fnmatch import fnmatch
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import trimesh
from torch.utils.flop_counter import FlopCounterMode
from torch_geometric.data import Batch, Data

from baseline import make_plain
from benchmark_jobs import JOBS, job_case, survey
from benchmark_sweeps import sweep_case
from relpu_pyg import create_model, datasets, evaluation, io, list_models, ops, upsample
from relpu_pyg.geometry.sampling import poisson_sample, sample_surface
from relpu_pyg.models.checkpoint import list_pretrained

#: Prepares a case in a scratch folder, and returns the call to time.
Case = Callable[..., Callable[[], Any]]


def shape() -> tuple[np.ndarray, np.ndarray]:
    mesh = datasets.ProceduralShapes(1, seed=9)[0]
    return mesh.pos.numpy(), mesh.face.T.numpy()


def cloud(kind: str, size: int) -> np.ndarray:
    """`even` and `clustered` points of a generated shape, or a spinning `lidar`'s rings on rough ground."""
    rng = np.random.default_rng(0)
    if kind == "lidar":
        rings = round((size / 32) ** 0.5)
        ring, turn = np.divmod(np.arange(size), size / rings)
        reach, angle = 1.7 / np.tan(0.05 + 0.4 * ring / rings), 2 * np.pi * turn * rings / size
        x, y = reach * np.cos(angle), reach * np.sin(angle)
        return np.stack([x, y, 0.2 * np.sin(x) * np.sin(y)], 1) + rng.normal(size=(size, 3)) * 1e-3
    if kind == "even":
        return poisson_sample(*shape(), size, rng)
    pool, _ = sample_surface(*shape(), 8 * size, rng)
    return pool[(2 * np.sin(9 * pool).sum(1) + rng.gumbel(size=len(pool))).argsort()[-size:]]


def in_python(model: str, kind: str, size: int, folder: Path) -> Callable[[], Any]:
    return partial(upsample, cloud(kind, size), model=model if model in list_pretrained() else create_model(model))


def command(words: str, size: int, folder: Path) -> Callable[[], Any]:
    """Runs Python beside `in.laz`, a survey."""
    strips = (survey(min(size - first, 1_000_000), first) for first in range(0, size, 1_000_000))
    bounds = np.array([[5e5, 5e6, -10], [5.2e5, 5.001e6, 10]])
    io.write_chunks(folder / "in.laz", strips, count=size, bounds=bounds, spacing=1)
    return partial(subprocess.run, [sys.executable, *words.split()], cwd=folder, check=True, capture_output=True)


def operator(name: str, kind: str, size: int, folder: Path) -> Callable[[], Any]:
    pos = torch.from_numpy(cloud(kind, size)).float()
    calls: dict[str, Callable[[], Any]] = {
        "radius": lambda: ops.radius(pos, 0.05, 16),
        "poisson_disk": lambda: ops.poisson_disk(pos, size // 5),
        "interpolate": lambda: ops.interpolate(pos[::4], pos[::4], pos),
        "chamfer": lambda: ops.chamfer(pos[::2], pos[1::2]),
    }
    return calls[name]


def search(name: str, kind: str, size: int, folder: Path, plain: bool = False) -> Callable[[], Any]:
    """`knn` or `fps` in one cloud or, for a `kind` such as `64-D`, in patches of 256 random points."""
    if kind.endswith("-D"):
        x, batch = torch.randn(size, int(kind[:-2])), torch.arange(size) // 256
    else:
        x, batch = torch.from_numpy(cloud(kind, size)).float(), None
    if not plain:
        return partial(ops.knn, x, 16, batch) if name == "knn" else partial(ops.fps, x, size // 3)
    from torch_cluster import fps, knn

    return partial(knn, x, x, 16, batch, batch) if name == "knn" else partial(fps, x, ratio=1 / 3, random_start=False)


def training_step(name: str, folder: Path, plain: bool = False) -> Callable[[], Any]:
    """Forward and backward for the network without ReLPU, on four clouds of 256 points."""
    target, normal = (torch.from_numpy(x).float() for x in sample_surface(*shape(), 1024, np.random.default_rng(0)))
    batch = Batch.from_data_list([Data(pos=target[::4], target=target, target_normal=normal)] * 4, ["target"])
    model = create_model(name, "baseline")
    if plain:
        make_plain(model)
    return lambda: model.loss(batch)["loss"].backward()


def arithmetic_floor(folder: Path) -> Callable[[], Any]:
    """One large matrix product with as many multiply-adds as all those of an upsampling."""
    with (
        patch("relpu_pyg.models.surfnet.conv.can_fuse", return_value=False),  # The counter sees only torch's products.
        patch("relpu_pyg.ops.linear._ONEDNN", None),
        FlopCounterMode(display=False) as counter,
    ):
        upsample(cloud("even", 2048), device="cpu")
    a, b = torch.rand(counter.get_total_flops() // (2 * 512**2), 512), torch.rand(512, 512)
    return partial(torch.mm, a, b, out=torch.empty_like(a))


def metrics(disks: bool, folder: Path) -> Callable[[], Any]:
    pred, truth, mesh = cloud("clustered", 8192), cloud("even", 8192), shape()
    return lambda: evaluation.score_shape(pred, truth, evaluation.Surface(*mesh), disks=disks)


def file_format(suffix: str, verb: str, folder: Path) -> Callable[[], Any]:
    path, points = folder / f"cloud{suffix}", io.Cloud(cloud("lidar", 1_000_000).astype(np.float32))
    io.write(path, points)
    return partial(io.read, path) if verb == "read" else partial(io.write, path, points)


def preparation(folder: Path) -> Callable[[], Any]:
    (folder / "meshes").mkdir()
    trimesh.Trimesh(*shape()).export(folder / "meshes" / "shape.ply")
    return lambda: datasets.prepare(folder / "meshes", Path(tempfile.mkdtemp(dir=folder)) / "a.h5", datasets.Sampling())


def cases() -> dict[str, Case]:
    clouds = [(kind, size) for size in (2048, 100_000) for kind in ("even", "clustered", "lidar")]
    found: dict[str, Case] = {}
    for way in ("upsample", "beams", "normals", "interpolation", "folder", "bag"):
        found |= {f"sweep {way} {rings} rings": partial(sweep_case, way, rings) for rings in (16, 64)}
    for job in JOBS:
        found |= {f"job {job} {size}": partial(job_case, job, size) for size in (10_000, 100_000)}
    for model in sorted(set(list_pretrained()) - {"relpu-raynet"}):
        inputs = clouds if "surfnet" in model else [("even", 2048), ("even", 20_000)]  # The others are far slower.
        found |= {f"upsample {model} {kind} {n}": partial(in_python, model, kind, n) for kind, n in inputs}
    for name in ("radius", "poisson_disk", "interpolate", "chamfer"):
        found |= {f"ops {name} {kind} {n}": partial(operator, name, kind, n) for kind, n in clouds}
    for name, more in (("knn", [("3-D", 8192), ("64-D", 8192)]), ("fps", [("even", 24_576)])):
        found |= {f"ops {name} {kind} {n}": partial(search, name, kind, n) for kind, n in clouds + more}
    for name in list_models():
        found[f"backbone {name} upsample 2048"] = partial(in_python, name, "even", 2048)
        found[f"backbone {name} step"] = partial(training_step, name)
    for suffix in (".laz", ".las", ".ply", ".pcd", ".xyz", ".npy", ".npz", ".h5", ".bin"):
        found |= {f"file {verb} {suffix} 1000000": partial(file_format, suffix, verb) for verb in ("read", "write")}
    for size in (2048, 1_000_000, 10_000_000):
        found[f"command upsample {size}"] = partial(command, "-m relpu_pyg.cli upsample in.laz out.laz", size)
    return found | {
        "upsample relpu-surfnet clustered 1000000": partial(in_python, "relpu-surfnet", "clustered", 1_000_000),
        "floor relpu-surfnet even 2048": arithmetic_floor,
        "command --help": partial(command, "-m relpu_pyg.cli --help", 2048),
        "command import torch_geometric": partial(command, "-c __import__('torch_geometric')", 2048),
        "metrics distances 8192": partial(metrics, False),
        "metrics disks 8192": partial(metrics, True),
        "prepare one mesh": preparation,
    }


def has_baseline(name: str) -> bool:
    if fnmatch(name, "ops knn*") or fnmatch(name, "ops fps*"):
        return bool(find_spec("torch_cluster"))
    return fnmatch(name, "backbone * step") and "surfnet" not in name


def measure(name: str, plain: bool) -> tuple[float, float]:
    """The median seconds and the peak megabytes. Upsampling a million points or more, and slow baselines, run once."""
    seconds: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        call = cases()[name](Path(folder), **({"plain": True} if plain else {}))
        once = fnmatch(name, "[cu]*000000") or (plain and fnmatch(name, "ops fps*100000"))
        while sum(seconds[1:]) < 2 and not (once and seconds):
            start = time.perf_counter()
            with redirect_stdout(None):
                call()
            seconds.append(time.perf_counter() - start)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return statistics.median(seconds[1:] or seconds), peak / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    patterns = parser.parse_args().patterns
    if not (names := [name for name in cases() if any(fnmatch(name, pattern) for pattern in patterns)]):
        parser.error(f"no case matches; the cases are: {', '.join(cases())}")
    context = multiprocessing.get_context("forkserver")
    # Not relpu_pyg itself: in a process forked after its import, the kernels would take the slower kind of thread.
    context.set_forkserver_preload(["numba", "torch_geometric", "trimesh"])
    print(f"| Case, on {torch.get_num_threads()} threads | ms | Peak MB | Plain PyG, ms | Peak MB | Times faster |")
    print("|---|---:|---:|---:|---:|---:|")
    for name in names:
        results = []
        for plain in (False, True)[: 1 + has_baseline(name)]:
            with ProcessPoolExecutor(1, context) as pool:
                results.append(pool.submit(measure, name, plain).result())
        cells = [f"{1000 * seconds:,.1f} | {peak:,.0f}" for seconds, peak in results]
        cells.append(f"{results[1][0] / results[0][0]:.1f}" if len(results) > 1 else "| |")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
