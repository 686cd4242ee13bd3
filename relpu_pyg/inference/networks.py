"""Which network a cloud goes to."""

from collections import Counter
from collections.abc import Iterable
from threading import Lock
from typing import IO

import numpy as np

from relpu_pyg import io
from relpu_pyg.geometry.sweeps import Sweep, find_sweep
from relpu_pyg.inference.cleaning import CleanJob
from relpu_pyg.inference.intake import take_in
from relpu_pyg.inference.job import Job
from relpu_pyg.inference.request import Request
from relpu_pyg.inference.store import TileStore
from relpu_pyg.inference.sweep_job import SweepJob
from relpu_pyg.inference.workers import Workers
from relpu_pyg.models import ReLPU

SURFACE_MODEL, SWEEP_MODEL = "relpu-surfnet", "relpu-raynet"
NO_SWEEP = "the points are not one sweep of a spinning LiDAR: 8 to 128 rings about the origin, or about --sensor"
_COUNTING = Lock()


class Networks:
    """A network for LiDAR sweeps, one for all other clouds, or both. `used` counts the clouds of each, by its name."""

    def __init__(self, surface: ReLPU | None, sweep: ReLPU | None) -> None:
        self.surface, self.sweep = surface, sweep
        self.used: Counter[str] = Counter()

    @property
    def sweeps_done(self) -> int:
        return 0 if self.sweep is None else self.used[self.sweep.config["name"]]

    def check(self, request: Request) -> None:
        if request.beams and self.sweep is None:
            raise ValueError(f"--beams needs a model of sweeps, such as {SWEEP_MODEL}")
        if request.needs_fans:
            self.check_projects("a spacing, a density or a max gap")
        if request.classes is not None and self.surface is None:
            raise ValueError(f"choosing classes needs a model of surfaces, such as {SURFACE_MODEL}")
        if request.confidence and (self.surface is None or not self.surface.backbone.judges):
            raise ValueError(f"confidence needs a model that has learnt it, such as {SURFACE_MODEL}")

    def check_projects(self, work: str) -> None:
        if self.surface is None or not self.surface.backbone.projects:
            raise ValueError(f"{work} needs a model that can move any point onto the surface, such as {SURFACE_MODEL}")

    def find_sweep(self, cloud: io.Cloud, request: Request) -> Sweep | None:
        """The cloud's rays, if it is to go to the network for sweeps."""
        self.check(request)
        sweep = None if self.sweep is None or request.needs_surface else find_sweep(cloud, request.sensor)
        if sweep is None and (request.beams or self.surface is None):
            raise ValueError(f"{NO_SWEEP}; {'--beams' if request.beams else 'this model'} needs one")
        if sweep and request.confidence:
            raise ValueError(
                f"the new rings of a LiDAR sweep have no confidence; with --model {SURFACE_MODEL} it is a surface"
            )
        return sweep

    def sweep_job(
        self, cloud: io.Cloud, sweep: Sweep, request: Request, label: str = "", adds_ring: bool = True
    ) -> SweepJob:
        assert self.sweep is not None
        job = SweepJob(cloud, sweep, request, self.sweep, label, adds_ring)
        self._count(self.sweep)
        return job

    def surface_job(
        self,
        chunks: Iterable[io.Cloud],
        request: Request,
        workers: Workers,
        scratch: IO[bytes] | None,
        label: str,
        progress: bool,
    ) -> Job:
        if request.confidence:
            chunks = map(_as_certain, chunks)
        job = Job(take_in(chunks, TileStore(scratch), request.classes), request, workers, scratch, label, progress)
        job.prepare()
        self._count(workers.model)
        return job

    def clean_job(
        self,
        chunks: Iterable[io.Cloud],
        request: Request,
        remove_outliers: bool,
        workers: Workers,
        scratch: IO[bytes] | None,
        label: str,
        progress: bool,
    ) -> CleanJob:
        self.check_projects("cleaning")
        intake = take_in(chunks, TileStore(scratch), keep_rows=True)
        return CleanJob(intake, request, remove_outliers, workers, scratch, label, progress)

    def _count(self, model: ReLPU) -> None:
        with _COUNTING:
            self.used[model.config["name"]] += 1


def _as_certain(measured: io.Cloud) -> io.Cloud:
    """With a `confidence` of 1. A field that had that name is kept under another."""
    fields, name = dict(measured.fields), "confidence"
    while name in fields:
        name = f"input_{name}"
    if name != "confidence":
        fields[name] = fields.pop("confidence")
    return io.Cloud(measured.pos, fields | {"confidence": np.ones(len(measured), np.float32)}, measured.header)
