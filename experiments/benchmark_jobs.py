"""The benchmark's cases for whole jobs on a survey: options of `upsample`, cleaning, meshing and viewing."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from relpu_pyg import Upsampler, cli, io

#: The options of each job that upsamples. The survey has one point for each square metre.
OPTIONS: dict[str, dict[str, Any]] = {
    "upsample": {},
    "density": {"density": 4},
    "classes": {"classes": [2]},
    "confidence": {"confidence": True},
    "normals": {"normals": True},
}
#: The words of each job's command that follow the input.
WORDS = {"mesh": ("mesh", "-o", "out.ply"), "picture": ("view", "-o", "out.png"), "page": ("view", "-o", "out.html")}
JOBS = (*OPTIONS, "clean", *WORDS)


def survey(count: int, first: int = 0) -> io.Cloud:
    """A coloured strip of rolling ground with buildings, in UTM. Strips of a million from `first` lie side by side."""
    rng = np.random.default_rng(first)
    x, y = rng.random((2, count)) * count**0.5 + np.array([[first / 1000], [0]])
    is_roof = np.sin(x / 9) + np.sin(y / 7) > 1.5
    z = 5 * np.sin(x / 30) * np.sin(y / 40) + 3 * is_roof + rng.normal(0, 0.03, count)
    fields = {
        "color": rng.integers(256, size=(count, 3), dtype=np.uint8),
        "gps_time": first + y,
        "classification": np.where(is_roof, 6, 2).astype(np.uint8),
    }
    return io.Cloud(np.stack([x + 5e5, y + 5e6, z], 1), fields)[y.argsort()]


def job_case(job: str, size: int, folder: Path) -> Callable[[], Any]:
    """From LAZ to a file, as the command works, but without its start-up."""
    source, target = folder / "in.laz", folder / "out.laz"
    io.write(source, survey(size))
    if job in WORDS:
        command, option, name = WORDS[job]
        return partial(cli.main, [command, str(source), option, str(folder / name)])
    if job == "clean":
        return partial(Upsampler().clean_file, source, target)
    return partial(Upsampler().file, source, target, **OPTIONS[job])
