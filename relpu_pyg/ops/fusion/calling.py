"""The decorator, which runs a function as a loop where it can, and otherwise on torch's tensors."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.fusion.loop import Loop, Slot, describe
from relpu_pyg.ops.fusion.symbols import ELEMENTS
from relpu_pyg.ops.steps import is_traced

T = TypeVar("T")
#: Fewer rows than this take less time than handing them to another thread does.
ROWS_PER_THREAD = 2048
#: A result's components are an odd multiple of this many numbers apart, or they would evict each other from the cache.
COMPONENT_STEP = 16

_loop = lru_cache(maxsize=512)(Loop)


class Taken(NamedTuple):
    """As an argument of a `fused` function, `take(table, index)` for an `index [N, k]`. A loop never stores it."""

    table: Tensor
    index: Tensor  # type: ignore[assignment]


def take(table: Tensor, index: Tensor) -> Tensor:
    """`table[..., index]`, fast."""
    flat = table.reshape(-1, table.shape[-1])
    columns = index.reshape(1, -1).expand(flat.shape[0], -1)
    return flat.gather(1, columns).view(*table.shape[:-1], *index.shape)


def fused(function: Callable[..., T]) -> Callable[..., T]:
    """Make a function that treats each of N rows alike one loop, on a CPU and where no gradient is needed.

    Its tensors are `[..., N, k]`, with N or k as 1 where they broadcast. The leading axes and k must be short. It may
    use the operations of `symbols.Symbol`, and returns a tensor or a tuple of them. Other arguments are constants.
    """

    @wraps(function)
    def wrapper(*args: Any) -> T:
        if suits_loop(*args):
            return _run(function, args)
        return function(*(take(*x) if isinstance(x, Taken) else x for x in args))

    return wrapper


def suits_loop(*args: Any) -> bool:
    """Whether a `fused` function would run as a loop."""
    if is_traced():
        return False
    for x in args:
        if isinstance(x, Taken):
            if not (_is_plain(x.table) and x.index.is_cpu and x.index.dtype == torch.long and x.index.numel()):
                return False
        elif isinstance(x, Tensor) and not _is_plain(x):
            return False
    return True


def _is_plain(x: Tensor) -> bool:
    needs_gradient = x.requires_grad and torch.is_grad_enabled()
    return x.is_cpu and x.dtype in ELEMENTS and x.numel() > 0 and not needs_gradient


def _run(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    slots, numbers, by_rows = [], [0], []
    for x in args:
        if isinstance(x, Taken):
            by_rows.append(_with_adjacent_lanes(x.index))
            slots.append(Slot(x.table.shape[:-1], x.index.shape[1], x.table.dtype, is_taken=True))
            numbers += [x.table.data_ptr(), *x.table.stride(), *describe(by_rows[-1]), x.table.shape[-1]]
        elif isinstance(x, Tensor):
            by_rows.append(_with_adjacent_lanes(x))
            slots.append(Slot(x.shape[:-2], x.shape[-1], x.dtype))
            numbers += describe(by_rows[-1])
        else:
            slots.append(x)
    lengths = {x.shape[-2] for x in by_rows}
    if len(lengths - {1}) > 1 or any(isinstance(x, Taken) and x.index.dim() != 2 for x in args):
        raise ValueError(f"{function.__name__} got tensors whose rows differ: {[list(x.shape) for x in by_rows]}")

    loop, rows = _loop(function, tuple(slots)), max(lengths)
    results = [_empty(slot, rows) for slot in loop.results]
    array = np.array(numbers + [number for x in results for number in describe(x)], np.int64)
    in_threads(loop.run, rows, ROWS_PER_THREAD, array.ctypes.data)
    if array[0]:
        raise IndexError(f"{function.__name__} got an index that is out of range")
    return results[0] if loop.is_single else tuple(results)


def _with_adjacent_lanes(x: Tensor) -> Tensor:
    return x if x.stride(-1) == 1 or x.shape[-1] == 1 else x.contiguous()


def _empty(slot: Slot, rows: int) -> Tensor:
    components, lanes, dtype, _ = slot
    step = (rows * lanes // COMPONENT_STEP + 1 | 1) * COMPONENT_STEP
    strides = [step * math.prod(components[axis + 1 :]) for axis in range(len(components))]
    return torch.empty_strided((*components, rows, lanes), (*strides, lanes, 1), dtype=dtype, device="cpu")
