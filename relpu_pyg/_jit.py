"""Compiling functions with numba, and keeping the result between runs.

Each kind of array that a kernel allocates adds tenths of a second to a first run. So the kernels that every run needs
are given their arrays, by a `register_jitable` function if other kernels call them too.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

from relpu_pyg._atomic import atomic_path


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(**options)`, cached on disk if there is a place that can be written to."""

    def compile_lazily(function: Callable[..., Any]) -> Any:
        dispatcher = njit(no_cfunc_wrapper=True, **options)(function)
        with suppress(RuntimeError):  # A read-only install without a home compiles in each run.
            dispatcher._cache = _SourceCache(function)
        return dispatcher

    return compile_lazily


def cached_code(source: str, compile_source: Callable[[], bytes]) -> bytes:
    """Machine code from elsewhere than numba, kept beside numba's own under a digest of its `source`."""
    with suppress(RuntimeError, OSError):  # There is no place that can be written to.
        path = _cache_folder() / f"{hashlib.sha256(source.encode()).hexdigest()}.o"
        if not path.exists():
            with atomic_path(path) as scratch:
                scratch.write_bytes(compile_source())
        return path.read_bytes()
    return compile_source()


@cache
def _cache_folder() -> Path:
    return Path(FunctionCache(kernel).cache_path)


class _SourceCache(FunctionCache):
    """numba's own key is the function's file alone, so it misses an edit to a helper that is inlined from another."""

    def _index_key(self, *args: Any) -> Any:
        return super()._index_key(*args), _kernel_sources()


@cache
def _kernel_sources() -> str:
    """A digest of the package's files that hold compiled code."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    compiled = [source for source in sources if b"relpu_pyg._jit" in source or b"from numba" in source]
    return hashlib.sha256(b"".join(compiled)).hexdigest()
