"""Compare each kernel, loss and shipped model on a GPU with the CPU, and time them: `python experiments/gpu_check.py`.

It needs no network and no data. The results go to a JSON file, and the exit status is 1 if any check failed.
"""

import argparse
import copy
import json
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch.nn.utils import parameters_to_vector
from torch_geometric.data import Batch

from benchmark import cloud
from benchmark_sweeps import street_sweep
from relpu_pyg import Upsampler, datasets, io, ops, transforms
from relpu_pyg.datasets.pair_data import PairData
from relpu_pyg.datasets.sensor import Sensor
from relpu_pyg.models import SweepBackbone, list_pretrained, load_model

BACKENDS = {"triton": ["triton"], "torch": []}
#: Rounding turns a few near ties the other way, and moves the points that depend on them. So this share must agree.
AGREEING = 0.9


class Check(NamedTuple):
    """`run(device)` gives an array. Its `error` against the CPU's may be up to `limit`."""

    run: Callable[[str], np.ndarray]
    error: Callable[[np.ndarray, np.ndarray], float]
    limit: float


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def distance_in_spacings(found: np.ndarray, expected: np.ndarray) -> float:
    tree = KDTree(expected)
    spacing = np.median(tree.query(expected, [2])[0])
    return float(np.quantile(tree.query(found)[0], AGREEING) / spacing) + abs(len(found) / len(expected) - 1)


def search(width: int, sizes: list[int], k: int, dtype: torch.dtype, device: str) -> np.ndarray:
    """The distances to the rows that were found, from the points themselves and from others."""
    x, query = torch.randn(2, sum(sizes), width, generator=torch.manual_seed(0), dtype=dtype).to(device)
    batch = torch.repeat_interleave(torch.tensor(sizes, device=device))
    own, other = ops.knn(x, k, batch).index, ops.knn(x, k, batch, query, batch).index
    return torch.cat([x[own] - x[:, None], x[other] - query[:, None]]).norm(dim=2).cpu().numpy()


def sample(device: str) -> np.ndarray:
    pos = torch.from_numpy(cloud("even", 2048)).to(device)
    return pos[ops.fps(pos, 500)].cpu().numpy()


def variances(device: str) -> np.ndarray:
    offsets = torch.randn(100_000, 3, 8, generator=torch.manual_seed(0)).to(device)
    return (ops.principal_axes(offsets @ offsets.mT) @ offsets).square().sum(2).cpu().numpy()


def gradient(name: str, device: str) -> np.ndarray:
    """Of the loss on two samples. Scans are thinned ones, whose loss draws no random numbers."""
    model = load_model(name).to(device)
    if isinstance(model.backbone, SweepBackbone):
        samples = list(iter(datasets.ThinnedSweeps([], 2)))
    elif model.backbone.patch_size is None:
        scans = datasets.ProceduralShapes(1, kind="clutter")
        samples = list(iter(datasets.SimulatedScans([(scans, 1)], 2, Sensor())))
    else:
        pos, target = (torch.from_numpy(cloud("even", size)).float() for size in (512, 2048))
        samples = [transforms.Patches(256, 2)(PairData(pos=pos, target=target))]
    model.loss(Batch.from_data_list(copy.deepcopy(samples), ["target"]).to(device))["loss"].backward()
    return parameters_to_vector(p.grad for p in model.parameters() if p.grad is not None).cpu().numpy()


def upsampled(name: str, device: str, method: str = "__call__", size: int = 2048, **options: Any) -> np.ndarray:
    points = street_sweep(16) if name == "relpu-raynet" else io.Cloud(cloud("even", size))
    return getattr(Upsampler(name, device), method)(points, **options).pos


def checks() -> dict[str, Check]:
    found = {
        "knn small": Check(partial(search, 3, [700, 5, 2048], 16, torch.float32), relative_error, 1e-5),
        "knn large": Check(partial(search, 3, [100_000, 5, 3000], 9, torch.float64), relative_error, 1e-5),
        "knn features": Check(partial(search, 48, [256] * 8, 16, torch.float32), relative_error, 1e-4),
        "fps": Check(sample, relative_error, 0),
        "principal_axes": Check(variances, relative_error, 1e-5),
    }
    for name in list_pretrained():
        found[f"gradient {name}"] = Check(partial(gradient, name), relative_error, 0.05)
        found[f"upsample {name}"] = Check(partial(upsampled, name), distance_in_spacings, 0.05)
    jobs: dict[str, dict[str, Any]] = {
        "in tiles": {"size": 10_000, "tile_points": 4000},
        "with normals": {"normals": True, "ratio": 20, "keep_input": True},
        "to a spacing": {"spacing": 0.01},
        "clean": {"method": "clean"},
    }
    for job, options in jobs.items():
        run = partial(upsampled, "relpu-surfnet", **options)
        found[f"upsample relpu-surfnet {job}"] = Check(run, distance_in_spacings, 0.05)
    return found


def compare(check: Check, device: str, expected: Callable[[], np.ndarray]) -> dict[str, Any]:
    error = check.error(check.run(device), expected())
    return {"error": error, "limit": check.limit, "passed": error <= check.limit}


def timings() -> dict[str, tuple[str, Callable[[], np.ndarray]]]:
    found: dict[str, tuple[str, Callable[[], np.ndarray]]] = {}
    for name in ("relpu-surfnet", "relpu-surfnet-fast"):
        found[f"time {name} 2048"] = name, partial(cloud, "even", 2048)
        found[f"time {name} 1000000"] = name, partial(cloud, "lidar", 1_000_000)
    return found | {"time relpu-raynet 16 rings": ("relpu-raynet", lambda: street_sweep(16).pos)}


def measure(name: str, points: np.ndarray, device: str) -> dict[str, Any]:
    """The median of a second of calls, after one on few enough points to be quick, which compiles the kernels."""
    upsampler, seconds = Upsampler(name, device), list[float]()
    upsampler(points[:50_000])
    while sum(seconds) < 1:
        start = time.perf_counter()
        upsampler(points)  # It returns an array on the host, so the device has finished.
        seconds.append(time.perf_counter() - start)
    return {"ms": round(1000 * statistics.median(seconds), 1), "passed": True}


def tasks(device: str) -> Iterator[tuple[str, Callable[[], dict[str, Any]]]]:
    for name, check in checks().items():
        yield name, partial(compare, check, device, cache(partial(check.run, "cpu")))
    for name, (model, make) in timings().items():
        yield name, lambda model=model, make=make: measure(model, make(), device)  # type: ignore[misc]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="such as 'knn*' or 'time*'")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu_check.json"))
    args = parser.parse_args(argv)
    is_gpu = torch.device(args.device).type == "cuda"
    if is_gpu and not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    machine = {"device": torch.cuda.get_device_name(args.device) if is_gpu else "cpu", "torch": torch.__version__}
    results: dict[str, dict[str, Any]] = {}
    args.out.parent.mkdir(parents=True, exist_ok=True)
    for name, task in tasks(args.device):
        for label, backends in BACKENDS.items() if any(fnmatch(name, pattern) for pattern in args.patterns) else ():
            try:
                with ops.use_backends(*backends if is_gpu else ()):
                    result = task()
            except Exception:  # The other checks are still worth having.
                result = {"passed": False, "traceback": traceback.format_exc()}
            results[f"{name}, {label}"] = result
            print(f"{name}, {label}: {result}", flush=True)
            args.out.write_text(json.dumps(machine | {"results": results}, indent=1))
    return int(not results or not all(result["passed"] for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
