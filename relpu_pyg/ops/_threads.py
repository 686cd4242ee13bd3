"""Running a numba kernel on torch's threads.

After each operation, torch's OpenMP threads spin for some milliseconds, and other threads would wait for their cores.
So on Linux the kernels run on those same threads, which gains about a ninth (docs/speed.md). OpenMP does not survive a
fork; there, and on other systems, plain threads run them.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

_OPENMP = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if sys.platform == "linux" else None
_PROCESS, _Callback = os.getpid(), ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def in_threads(kernel: Callable[..., None], count: int, grain: int, *args: Any) -> None:
    """Call `kernel(start, stop, *args)` over `range(count)` on torch's threads, for `grain` items or more each."""
    threads = min(torch.get_num_threads(), count // grain)
    if threads < 2:
        kernel(0, count, *args)
        return
    parts = min(count, 4 * threads)
    waiting, errors = iter(range(parts)), list[BaseException]()

    def work(_: object) -> None:
        try:
            for part in waiting:
                kernel(count * part // parts, count * (part + 1) // parts, *args)
        except BaseException as error:  # Nothing can be raised through OpenMP.
            errors.append(error)

    if _OPENMP and os.getpid() == _PROCESS:
        _OPENMP(_Callback(work), None, threads, 0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            pool.map(work, range(threads))
    if errors:
        raise errors[0]
