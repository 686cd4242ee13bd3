"""Where a job keeps its tiles' records between passes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np


def pack(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Arrays of N rows each, as N records."""
    records = np.empty(len(next(iter(columns.values()))), [(k, v.dtype, v.shape[1:]) for k, v in columns.items()])
    for name, values in columns.items():
        records[name] = values
    return records


def unpack(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: records[name].copy() for name in records.dtype.names or ()}


class Shelf:
    """Numbered arrays of one record type, which grow by appending. They are files in `folder`, or else in memory."""

    def __init__(self, folder: Path | None, name: str) -> None:
        self.folder, self.name = folder, name
        self.parts: dict[int, list[np.ndarray]] = defaultdict(list)
        self.dtype = np.dtype(None)

    def append(self, number: int, records: np.ndarray) -> None:
        self.dtype = records.dtype
        if self.folder is None:
            self.parts[number].append(records)
            return
        self.parts.setdefault(number, [])
        with self._path(number).open("ab") as file:
            file.write(records.tobytes())

    def __getitem__(self, number: int) -> np.ndarray:
        if self.folder is not None:
            return np.memmap(self._path(number), self.dtype, "r")
        if len(self.parts[number]) > 1:
            self.parts[number] = [np.concatenate(self.parts[number])]
        return self.parts[number][0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[number] for number in sorted(self.parts))

    def _path(self, number: int) -> Path:
        assert self.folder is not None
        return self.folder / f"{self.name}-{number}"
