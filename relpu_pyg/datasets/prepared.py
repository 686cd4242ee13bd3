"""Training pairs as HDF5: `pos [S, n, 3]`, `target [S, r n, 3]` and `name [S]`."""

import hashlib
import json
import os
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from tqdm import tqdm

from relpu_pyg import __version__, io
from relpu_pyg._atomic import atomic_path
from relpu_pyg.datasets.pairs import Pairs, PathLike, Table, Transform, read_shape
from relpu_pyg.datasets.procedural import ProceduralShapes
from relpu_pyg.datasets.sampling import Pair, Sampling, sample_pairs
from relpu_pyg.io.partners import find_files

FORMAT_VERSION = 1
#: For each name, a function that makes its pairs, or raises ValueError or OSError.
Jobs = Mapping[str, Callable[[], list[Pair]]]


class Prepared(Pairs):
    """A file from `prepare`."""

    def __init__(self, path: PathLike, transform: Transform = None, pre_transform: Transform = None) -> None:
        super().__init__(read_prepared(path), transform, pre_transform)


class SampledFolder(Pairs):
    """Pairs from a folder of meshes or dense scans, prepared on first use and kept under `root`."""

    def __init__(
        self,
        folder: PathLike,
        root: PathLike = "datasets",
        sampling: Sampling | None = None,
        transform: Transform = None,
        columns: io.Columns = None,
        pre_transform: Transform = None,
    ) -> None:
        files = find_files(folder, io.READABLE | io.MESHES)
        super().__init__(sample_files(files, root, sampling, columns), transform, pre_transform)


class GeneratedPairs(Pairs):
    """Pairs from `count` of the `ProceduralShapes`, prepared on first use and kept under `root`."""

    def __init__(
        self,
        count: int,
        root: PathLike = "datasets",
        sampling: Sampling | None = None,
        transform: Transform = None,
        pre_transform: Transform = None,
    ) -> None:
        sampling = sampling or Sampling()
        shapes = ProceduralShapes(count, 2 * sampling.seed + 2)

        def make(index: int) -> list[Pair]:
            mesh = shapes[index]
            return sample_pairs(mesh.pos.numpy(), mesh.face.T.numpy(), sampling, _rng(sampling, mesh.name))

        jobs = {f"generated_{index}": partial(make, index) for index in range(count)}
        super().__init__(cached(jobs, [], root, asdict(sampling)), transform, pre_transform)


def prepare(
    folder: PathLike,
    output: PathLike,
    sampling: Sampling | None = None,
    workers: int | None = None,
    columns: io.Columns = None,
) -> dict[str, str]:
    """Sample every mesh and dense scan under `folder` into the file `output`. Returns why each skipped file was.

    `columns` is as in `io.read`.
    """
    if Path(output).suffix.lower() not in (".h5", ".hdf5"):
        raise ValueError(f"{output}: a prepared file's name ends in .h5")
    if Path(output).exists():
        _open(output).close()  # Only an earlier result may be replaced.
    files = find_files(folder, io.READABLE | io.MESHES)
    files = {name: path for name, path in files.items() if path.resolve() != Path(output).resolve()}
    sampling, layout = sampling or Sampling(), io.as_layout(columns)
    return _write(_file_jobs(files, sampling, layout), output, _settings(sampling, layout), workers)


def read_prepared(path: PathLike) -> Table:
    with _open(path) as file:
        whole = not json.loads(file.attrs["settings"]).get("patches")
        return Table(
            Path(path), [name.decode() for name in file["name"][()]], file["pos"][()], file["target"][()], whole
        )


def sample_files(
    files: Mapping[str, Path], root: PathLike, sampling: Sampling | None, columns: io.Columns = None
) -> Table:
    sampling, layout = sampling or Sampling(), io.as_layout(columns)
    return cached(_file_jobs(files, sampling, layout), files.values(), root, _settings(sampling, layout))


def _settings(sampling: Sampling, layout: io.Layout | None) -> dict[str, Any]:
    return asdict(sampling) | ({"columns": layout.names} if layout else {})


def cached(jobs: Jobs, files: Iterable[Path], root: PathLike, settings: dict[str, Any]) -> Table:
    """The jobs' pairs, from a file under `root` that is named for the settings and the state of the source files."""
    stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.exists()]
    key = hashlib.sha256(json.dumps([__version__, settings, list(jobs), stamps]).encode()).hexdigest()[:16]
    path = Path(root) / "prepared" / f"{key}.h5"
    if not path.exists():
        for reason in _write(jobs, path, settings).values():
            warnings.warn(f"skipped {reason}", stacklevel=2)
    return read_prepared(path)


def _rng(sampling: Sampling, name: str) -> np.random.Generator:
    return np.random.default_rng([sampling.seed, zlib.crc32(os.fsencode(name))])


def _file_jobs(files: Mapping[str, Path], sampling: Sampling, layout: io.Layout | None) -> Jobs:
    def make(name: str) -> list[Pair]:
        pos, faces = read_shape(files[name], layout)
        with io.naming(files[name]):
            return sample_pairs(pos, faces, sampling, _rng(sampling, name))

    return {name: partial(make, name) for name in files}


def _write(jobs: Jobs, output: PathLike, settings: dict[str, Any], workers: int | None = None) -> dict[str, str]:
    skipped: dict[str, str] = {}

    def attempt(name: str) -> list[Pair]:
        try:
            return jobs[name]()
        except (ValueError, OSError) as error:
            skipped[name] = str(error)
            return []

    pool = ThreadPoolExecutor(os.cpu_count() if workers is None else workers)  # The sampling kernels release the GIL.
    try:
        with atomic_path(output) as scratch, scratch.open("w+b") as raw, h5py.File(raw, "w") as file:
            names: list[str] = []
            results = tqdm(pool.map(attempt, jobs), "preparing", len(jobs), leave=False, disable=None)
            for name, pairs in zip(jobs, results, strict=True):
                for key, clouds in zip(("pos", "target"), zip(*pairs, strict=True), strict=False):
                    shape = clouds[0].shape
                    if key not in file:
                        file.create_dataset(key, (0, *shape), "f4", maxshape=(None, *shape), chunks=(1, *shape))
                    file[key].resize(len(names) + len(pairs), 0)
                    file[key][len(names) :] = np.stack(clouds)
                names += [name] * len(pairs)
            if not names:
                raise ValueError(f"none of the {len(jobs)} shapes could be used. {min(skipped.values(), default='')}")
            file["name"] = [name.encode(errors="replace") for name in names]
            file.attrs.update(relpu_pyg_format=FORMAT_VERSION, settings=json.dumps(settings))
    finally:
        pool.shutdown(cancel_futures=True)
    return dict(sorted(skipped.items()))


def _open(path: PathLike) -> h5py.File:
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} is not a file")
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            version = file.attrs.get("relpu_pyg_format")
        if version is not None and version > FORMAT_VERSION:
            raise ValueError(f"{path} was written by a later relpu-pyg; upgrade the package to read it")
        if version is not None:
            return h5py.File(path)
    raise ValueError(f"{path} is not a file from `relpu prepare`")
