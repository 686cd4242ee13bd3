"""Scratch does not outlive the next run, however the last one ended."""

import os
import signal
import subprocess
import sys

import pytest

from relpu_pyg._atomic import atomic_path

#: Runs a command that starts to write the file `sys.argv[1]`, says so, and waits.
WRITER = """
import sys
from relpu_pyg._atomic import atomic_path
from relpu_pyg.cli import example, main

def run(args):
    with atomic_path(args.output) as scratch:
        scratch.write_text("unfinished")
        print(flush=True)
        sys.stdin.read()

example.run = run
sys.exit(main(["example", sys.argv[1]]))
"""


def start_writing(path, **options):
    process = subprocess.Popen(
        [sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    )
    process.stdout.readline()
    return process


def write(path):
    with atomic_path(path) as scratch:
        scratch.write_text("whole")


def test_the_next_run_removes_the_scratch_of_a_killed_one_but_not_of_a_live_one(tmp_path):
    with start_writing(tmp_path / "a.ply") as process:
        write(tmp_path / "a.ply")
        assert len(list(tmp_path.glob(".relpu-*/*/a.ply"))) == 1
        process.kill()
    write(tmp_path / "b.ply")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.ply", "b.ply"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_removes_it_at_once(tmp_path, name):
    number = getattr(signal, name)
    with start_writing(tmp_path / "a.ply", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.send_signal(number)
        assert process.wait() == 130
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_job_under_nohup_goes_on(tmp_path):
    with start_writing(tmp_path / "a.ply", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as process:
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 0 and (tmp_path / "a.ply").exists()
