"""HDF5: one dataset for the coordinates and one for each field."""

from pathlib import Path

import h5py
import numpy as np

from relpu_pyg.io import _arrays
from relpu_pyg.io.cloud import Cloud, Stream
from relpu_pyg.io.layout import Layout


def read(path: Path, layout: Layout | None) -> Cloud:
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        arrays = {name: np.asarray(file[name][()]) for name in names if isinstance(file[name], h5py.Dataset)}
    return _arrays.from_arrays(arrays, path, layout)


def write(path: Path, stream: Stream) -> list[str]:
    # Through a Python file, a full disk is an OSError. HDF5's own driver crashes on it.
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        start = 0
        for chunk in stream.chunks:
            for name, values in _arrays.to_arrays(chunk, stream).items():
                dataset = file.require_dataset(name.replace("/", "_"), (stream.count, *values.shape[1:]), values.dtype)
                dataset[start : start + len(chunk)] = values
            start += len(chunk)
    return []
