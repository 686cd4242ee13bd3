import os
import signal
import socket

import numpy as np
import psutil
import pytest
import torch

from relpu_pyg import Upsampler, io
from relpu_pyg.cli import main
from relpu_pyg.inference import job

ray = pytest.importorskip("ray")
from relpu_pyg.inference.cluster import local_cluster  # noqa: E402


@pytest.fixture(scope="module")
def cluster():
    on_term = signal.getsignal(signal.SIGTERM)
    with local_cluster(num_cpus=2, object_store_memory=10**8) as address:
        yield address
    signal.signal(signal.SIGTERM, on_term)  # Ray leaves its own behind.


@pytest.fixture
def one_thread():
    """Ray's workers have one thread each, and the number of threads changes the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_a_local_cluster_stays_on_loopback(cluster):
    assert cluster.startswith("127.0.0.1:")
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    started = psutil.Process().children()
    assert not [process for process in started if any(word.endswith("dashboard.py") for word in process.cmdline())]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_killed_worker_loses_nothing(cluster, one_thread, sphere, tmp_path, monkeypatch):
    pos, fill, mark = sphere(3000, even=False), job.fill_tile, tmp_path / "killed"
    expected = Upsampler()(pos, tile_points=1024)

    def die_once(*args):
        if not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return fill(*args)

    monkeypatch.setattr(job, "fill_tile", die_once)
    assert np.array_equal(Upsampler(ray=cluster)(pos, tile_points=1024), expected)
    assert mark.exists()


def test_a_folder_gives_the_same_files(cluster, one_thread, sphere, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "bad.ply").write_text("ply")
    for count in (100, 300, 2500):
        io.write(tmp_path / "in" / f"{count}.ply", io.Cloud(sphere(count, even=False)))
    for name, options in (("here", []), ("there", ["--ray", cluster])):
        assert main(["upsample", str(tmp_path / "in"), str(tmp_path / name), *options]) == 1
    for name in ("100.ply", "300.ply", "2500.ply"):
        assert (tmp_path / "here" / name).read_bytes() == (tmp_path / "there" / name).read_bytes()


def test_a_dead_address_is_named(sphere, monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match="no Ray cluster answers"):
            Upsampler(ray=f"127.0.0.1:{closed.getsockname()[1]}")(sphere(100))
