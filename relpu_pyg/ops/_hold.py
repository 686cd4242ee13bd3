"""Record the results of non-differentiable steps and play them back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

P = ParamSpec("P")
T = TypeVar("T")
_take: ContextVar[Callable[[Callable[[], Any]], Any] | None] = ContextVar("take", default=None)


@contextmanager
def hold_graphs(record: list[Any]) -> Iterator[None]:
    """Fill an empty `record` with the results of every `held` function, or replay a filled one.

    Replaying makes a model the smooth function of its input that autograd sees, which finite differences need.
    """
    replay = iter(record) if record else None

    def take(compute: Callable[[], Any]) -> Any:
        if replay is not None:
            return next(replay)
        inner = _take.set(None)
        try:
            record.append(compute())
        finally:
            _take.reset(inner)
        return record[-1]

    outer = _take.set(take)
    try:
        yield
    finally:
        _take.reset(outer)


def held(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a step that carries no gradient: it stays outside `torch.compile` and obeys `hold_graphs`."""

    @torch.compiler.disable
    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        take = _take.get()
        with torch.no_grad():
            return take(lambda: function(*args, **kwargs)) if take else function(*args, **kwargs)

    return wrapper
