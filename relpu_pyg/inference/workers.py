"""Running a step over tiles on this machine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from relpu_pyg.models import ReLPU

#: More tiles than this at once would take more memory than a small machine has.
MAX_THREADS = 4
#: A sweep takes a tenth of a tile's memory, so more of them can be under way.
MAX_FRAMES = 32


class Workers:
    """Calls `step(model, *task)` here. Several tiles get a thread each, which scales better than sharing each one."""

    #: The number of files that a folder job should have under way.
    files = 1
    stopped = False

    def __init__(self, model: ReLPU) -> None:
        self.model = model

    def stop(self) -> None:
        """Make the files that other threads have under way fail at their next tile."""
        self.stopped = True

    def map(self, step: Callable[..., Any], tasks: Iterable[tuple[Any, ...]], count: int) -> Iterator[Any]:
        """The results of the `count` tasks, in order. Only a few tasks are in memory at a time."""
        if count == 1 or torch.get_num_threads() == 1 or not next(self.model.parameters()).is_cpu:
            yield from (step(self.model, *task) for task in tasks)
            return
        yield from side_by_side(lambda task: step(self.model, *task), tasks, MAX_THREADS)


def side_by_side(work: Callable[[Any], Any], items: Iterable[Any], most: int) -> Iterator[Any]:
    """`map(work, items)` for up to `most` items at once, which share out torch's threads."""
    threads = torch.get_num_threads()
    width = min(threads, most)
    pool = ThreadPoolExecutor(width, initializer=torch.set_num_threads, initargs=(threads // width,))
    try:
        yield from in_order((pool.submit(work, item) for item in items), width + 1)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def in_order(futures: Iterable[Future], ahead: int) -> Iterator[Any]:
    """The futures' results, with at most `ahead` of them started and not yet yielded."""
    window: deque[Future] = deque()
    for future in futures:
        window.append(future)
        if len(window) >= ahead:
            yield window.popleft().result()
    while window:
        yield window.popleft().result()
