"""NumPy's NPZ: one array for the coordinates and one for each field."""

import zipfile
from pathlib import Path

import numpy as np

from relpu_pyg.io import _arrays
from relpu_pyg.io.cloud import Cloud, Stream
from relpu_pyg.io.layout import Layout


def read(path: Path, layout: Layout | None) -> Cloud:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        return _arrays.from_arrays({name: np.asarray(archive[name]) for name in archive.files}, path, layout)


def write(path: Path, stream: Stream) -> list[str]:
    with zipfile.ZipFile(path, "w") as archive:  # np.savez would take a field named `file` for its own argument
        for name, values in _arrays.to_arrays(Cloud.concatenate(stream.chunks), stream).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)
    return []
