"""Choosing other implementations of the operators. Results are the same, up to rounding and ties."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module

from torch import Tensor

_EXTENSIONS = "pip install --no-build-isolation torch-cluster torch-scatter, which is the extra pyg-ext"
#: Each back end's package, and what installs it.
BACKENDS = {
    "torch_cluster": _EXTENSIONS,
    "torch_scatter": _EXTENSIONS,
    "triton": "pip install triton",
}


def _checked(names: Iterable[str]) -> frozenset[str]:
    for name in names:
        if name not in BACKENDS:
            raise ValueError(f"unknown back end {name!r}; choose from {', '.join(BACKENDS)}")
        try:
            import_module(name)
        except ImportError as error:
            raise ImportError(f"the back end {name} cannot be imported ({error}): {BACKENDS[name]}") from error
    return frozenset(names)


_chosen = _checked(os.environ.get("RELPU_BACKENDS", "").replace(",", " ").split())


@contextmanager
def use_backends(*names: str) -> Iterator[None]:
    """Within the block, every thread uses these back ends, in place of those that `RELPU_BACKENDS` names.

    `torch_cluster` does `knn` and `fps`, and `torch_scatter` the published backbones' aggregation. `triton` does `knn`,
    `fps`, `principal_axes` and surfnet's aggregation for tensors on a GPU.
    """
    global _chosen
    outer, _chosen = _chosen, _checked(names)
    try:
        yield
    finally:
        _chosen = outer


def uses(name: str) -> bool:
    return name in _chosen


def uses_triton(x: Tensor) -> bool:
    """Whether Triton is chosen and can run on `x`: on a GPU, or anywhere under its interpreter."""
    return "triton" in _chosen and (x.is_cuda or os.environ.get("TRITON_INTERPRET") == "1")
