"""Steps that carry no gradient, such as searches: how they are recorded, replayed and traced."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

P = ParamSpec("P")
T = TypeVar("T")
#: Within `hold_graphs`, the function that gives a step's result, from the step itself or from the record.
_recorder: ContextVar[Callable[[Callable[[], Any]], Any] | None] = ContextVar("recorder", default=None)


def is_traced() -> bool:
    """Whether `torch.compile`, `torch.export` or `torch.jit.trace` is turning the running code into a graph."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


@contextmanager
def hold_graphs(record: list[Any]) -> Iterator[None]:
    """Fill an empty `record` with the results of every non-differentiable step, or replay a filled one.

    Replaying makes a model the smooth function of its input that autograd sees, which finite differences need.
    """
    replay = iter(record) if record else None

    def record_or_replay(step: Callable[[], Any]) -> Any:
        if replay is not None:
            return next(replay)
        token = _recorder.set(None)  # The steps inside this one will not run in a replay.
        try:
            record.append(step())
        finally:
            _recorder.reset(token)
        return record[-1]

    outer = _recorder.set(record_or_replay)
    try:
        yield
    finally:
        _recorder.reset(outer)


def non_differentiable(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a step of torch operations that carries no gradient, so that it obeys `hold_graphs`."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        recorder = None if is_traced() else _recorder.get()
        with torch.no_grad():
            return recorder(lambda: function(*args, **kwargs)) if recorder else function(*args, **kwargs)

    return wrapper


def host_step(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a `non_differentiable` step that reads values in Python or numba, where no tracer can follow it.

    `torch.compile` runs it between two graphs. `torch.jit.trace` would keep its result as a constant, so is refused.
    """
    step = non_differentiable(function)

    @torch.compiler.disable
    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        if torch.jit.is_tracing():
            raise RuntimeError(f"{function.__name__} cannot be traced: trace an encoder, or use torch.compile")
        return step(*args, **kwargs)

    return wrapper
