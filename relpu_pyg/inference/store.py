"""Where a job keeps its tiles' records between passes."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

import numpy as np


def pack(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Arrays of N rows each, as N records."""
    records = np.empty(len(next(iter(columns.values()))), [(k, v.dtype, v.shape[1:]) for k, v in columns.items()])
    for name, values in columns.items():
        records[name] = values
    return records


def unpack(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: records[name].copy() for name in records.dtype.names or ()}


def join(parts: Sequence[np.ndarray]) -> np.ndarray:
    """`np.concatenate` of records of one type. Taken as plain bytes, they are not copied a field at a time."""
    return np.concatenate([as_bytes(part) for part in parts]).view(parts[0].dtype)


def as_bytes(records: np.ndarray) -> np.ndarray:
    return records.view(f"V{records.itemsize}")


class TileStore:
    """Numbered arrays of one record type, which grow by appending. They are kept in `scratch`, or else in memory.

    Several stores can share one file. It is read, never mapped: Windows cannot delete a file that is.
    """

    def __init__(self, scratch: IO[bytes] | None) -> None:
        self.scratch = scratch
        self.parts: dict[int, list[np.ndarray]] = defaultdict(list)
        #: For each part in the file, its offset and its number of records.
        self.extents: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.dtype = np.dtype(None)

    def append(self, number: int, records: np.ndarray) -> None:
        if self.parts or self.extents:
            records = records.astype(self.dtype, copy=False)  # Tiles may have been read in different precisions.
        self.dtype = records.dtype
        if self.scratch is None:
            self.parts[number].append(records)
        else:
            self.extents[number].append((self.scratch.seek(0, os.SEEK_END), len(records)))
            self.scratch.write(records.tobytes())

    def __getitem__(self, number: int) -> np.ndarray:
        if self.scratch is not None:
            blocks = []
            for offset, count in self.extents[number]:
                self.scratch.seek(offset)
                blocks.append(self.scratch.read(count * self.dtype.itemsize))
            return np.frombuffer(b"".join(blocks), self.dtype)
        if len(self.parts[number]) > 1:
            self.parts[number] = [join(self.parts[number])]
        return self.parts[number][0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[number] for number in sorted(self.parts or self.extents))
