"""Running a step over tiles on a Ray cluster."""

import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import torch

from relpu_pyg.inference.workers import Workers, in_order
from relpu_pyg.models import ReLPU

try:
    import ray
except ImportError as error:
    raise ImportError('working on a cluster needs Ray: install relpu-pyg with its "ray" extra') from error

#: How often a tile is tried again after its worker or machine is lost.
RETRIES = 5


class RayWorkers(Workers):
    """Tiles travel as arrays, so the cluster needs the package but no access to the files."""

    def __init__(self, model: ReLPU, device: str | None) -> None:
        super().__init__(model)
        resources = ray.cluster_resources()
        self.device = (device or ("cuda" if "GPU" in resources else "cpu")).partition(":")[0]
        if self.device != "cpu" and "GPU" not in resources:
            raise ValueError(f"the Ray cluster has no GPU for device {device}")
        self.slots = max(1, int(resources.get("CPU" if self.device == "cpu" else "GPU", 1)))
        self.files = min(self.slots, 16)
        self.shared = ray.put(model)
        self.task = ray.remote(max_retries=RETRIES, num_cpus=1, num_gpus=int(self.device != "cpu"))(_run)

    def map(self, step: Callable[..., Any], tasks: Iterable[tuple[Any, ...]], count: int) -> Iterator[Any]:
        futures = (self.task.remote(step, self.shared, self.device, *task).future() for task in tasks)
        try:
            for result in in_order(futures, self.slots + 2):
                if self.stopped:
                    raise InterruptedError("the job was stopped")
                yield result
        except ray.exceptions.RayError as error:
            raise OSError(f"the Ray cluster failed on a tile: {str(error).strip().splitlines()[-1]}") from error


def _run(step: Callable[..., Any], model: ReLPU, device: str, *task: Any) -> Any:
    torch.set_num_threads(1)
    return step(model.to(device), *task)


@contextmanager
def connect(address: str, model: ReLPU, device: str | None) -> Iterator[RayWorkers]:
    """Workers on the cluster at `address`. A program that is already connected keeps its connection."""
    if ray.is_initialized():
        yield RayWorkers(model, device)
        return
    if address == "local":
        with local_cluster():
            yield RayWorkers(model, device)
        return
    if address != "auto":
        _check_answers(address)
    ray.init(address, logging_level="ERROR", log_to_driver=False)
    try:
        yield RayWorkers(model, device)
    finally:
        ray.shutdown()


@contextmanager
def local_cluster(**resources: Any) -> Iterator[str]:
    """Start a cluster that listens on loopback and calls no other machine, and yield its address.

    Ray has no public setting for either. It swaps 127.0.0.1 for the outward address unless clusters are switched off,
    which its new processes read from the environment, but this one did at import. And its API server, which tasks do
    not need, asks the clouds' metadata services where it runs, even with the dashboard and usage reports off.
    """
    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        context = ray.init(
            "local",
            include_dashboard=False,
            logging_level="ERROR",
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
            **resources,
        )
        try:
            yield context.address_info["address"]
        finally:
            ray.shutdown()


def _check_answers(address: str) -> None:
    """Ray would go on trying a dead address for many minutes."""
    place = urlsplit(address if "//" in address else f"//{address}")
    try:
        socket.create_connection((place.hostname, place.port or 6379), timeout=10).close()
    except OSError as error:
        raise OSError(f"no Ray cluster answers at {address}: {error}") from error
