"""The record, in a folder of outputs, of what each was made from."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from threading import Lock

NAME, FORMAT_VERSION = ".relpu-done.jsonl", 1


class Record:
    """One line for each finished file: its name, the size and time of its input and of itself, and the recipe."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / NAME
        self.entries: dict[str, list[tuple[list[int], list[int], str]]] = defaultdict(list)
        self.writing = Lock()
        for line in self.path.read_bytes().splitlines() if self.path.is_file() else ():
            with suppress(ValueError, KeyError, TypeError):  # A kill can cut a line short.
                entry = json.loads(line)
                source, output = entry["stamps"]
                self.entries[entry["file"]].append((source, output, entry["recipe"]))

    def outputs(self) -> set[Path]:
        """The real path of every file that is recorded, whatever has become of it since."""
        return {(self.folder / name).resolve() for name in self.entries}

    def wrote(self, output: Path) -> bool:
        """Whether the file is still as a job left it."""
        return output.exists() and any(stamp == _stamp(output) for _, stamp, _ in self.entries[self._name(output)])

    def is_current(self, source: Path, output: Path, recipe: str) -> bool:
        """Whether making the output again would give the same file."""
        return output.exists() and (_stamp(source), _stamp(output), recipe) in self.entries[self._name(output)]

    def add(self, source: Path, output: Path, recipe: str) -> None:
        stamps = [_stamp(source), _stamp(output)]
        entry = {"format_version": FORMAT_VERSION, "file": self._name(output), "stamps": stamps, "recipe": recipe}
        with self.writing, self.path.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(entry)}")  # The break comes first, in case the last line was cut short.

    def _name(self, output: Path) -> str:
        return output.relative_to(self.folder).as_posix()


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
