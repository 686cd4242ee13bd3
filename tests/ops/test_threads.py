import multiprocessing
import threading

import numpy as np
import pytest
import torch

from relpu_pyg.ops._threads import in_threads


@pytest.fixture(autouse=True)
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def visit_all(count=100):
    visits, together, seen = np.zeros(count), threading.Barrier(3, timeout=30), set()

    def kernel(start, stop, step):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            together.wait()
        visits[start:stop] += step

    in_threads(kernel, count, 1, 2)
    assert (visits == 2).all()


@pytest.mark.parametrize("count", [3, 100])
def test_each_item_is_visited_once_by_threads_that_run_together(count):
    visit_all(count)


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda start, stop: 1 / (stop - 100), 100, 1)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_work_after_a_fork():
    visit_all()
    child = multiprocessing.get_context("fork").Process(target=visit_all, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
