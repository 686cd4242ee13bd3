"""A stand-in for a tensor, with the part of torch's interface that fused functions use."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from llvmlite import ir

from relpu_pyg.ops.fusion import vectors

ELEMENTS = {torch.float32: ir.FloatType(), torch.float64: ir.DoubleType()}


def _method(instruction: Callable[..., Any], *settings: Any) -> Callable[..., "Symbol"]:
    return lambda self, *others: self.map(instruction, self, *others, *settings)


def _reflected(instruction: Callable[..., Any], *settings: Any) -> Callable[..., "Symbol"]:
    return lambda self, other: self.map(instruction, other, self, *settings)


def _check_leading(is_leading: bool) -> None:
    if not is_leading:
        raise ValueError("a fused function indexes and joins only leading axes, and slices the last as [..., a:b]")


class Symbol:
    """One row of a tensor `[..., N, k]`, as an array `[..., 1, 1]` of LLVM vectors of k lanes.

    NumPy thus does the indexing and broadcasting of the leading axes, and the last one must be named as -1.
    """

    def __init__(self, builder: ir.IRBuilder, values: np.ndarray) -> None:
        _check_leading(np.shape(values)[-2:] == (1, 1))
        self.builder, self.values = builder, values

    def map(self, instruction: Callable[..., Any], *operands: Any) -> "Symbol":
        """`instruction(builder, *operands)`, for each vector of the symbols among the operands."""
        arrays = [x.values if isinstance(x, Symbol) else x for x in operands]
        return Symbol(self.builder, np.frompyfunc(partial(instruction, self.builder), len(arrays), 1)(*arrays))

    __add__ = __radd__ = _method(vectors.arithmetic, "fadd")
    __mul__ = __rmul__ = _method(vectors.arithmetic, "fmul")
    __sub__, __rsub__ = _method(vectors.arithmetic, "fsub"), _reflected(vectors.arithmetic, "fsub")
    __truediv__, __rtruediv__ = _method(vectors.arithmetic, "fdiv"), _reflected(vectors.arithmetic, "fdiv")
    __lt__, __gt__ = _method(vectors.compare, "<"), _method(vectors.compare, ">")
    __eq__ = _method(vectors.compare, "==")  # type: ignore[assignment]
    maximum, minimum = _method(vectors.limit, "<"), _method(vectors.limit, ">")
    abs, sqrt = _method(vectors.call, "fabs"), _method(vectors.call, "sqrt")
    exp, log = _method(vectors.exp), _method(vectors.log)

    def __bool__(self) -> bool:
        raise TypeError("a fused function cannot branch on a tensor's values")

    def __neg__(self) -> "Symbol":
        return self * -1

    def square(self) -> "Symbol":
        return self * self

    def rsqrt(self) -> "Symbol":
        return 1 / self.sqrt()

    def addcmul_(self, a: "Symbol", b: "Symbol") -> "Symbol":
        self.values = (self + a * b).values
        return self

    def clamp(self, min: float | None = None, max: float | None = None) -> "Symbol":
        raised = self if min is None else self.maximum(min)
        return raised if max is None else raised.minimum(max)

    def to(self, dtype: torch.dtype) -> "Symbol":
        return self.map(vectors.cast, self, ELEMENTS[dtype])

    @property
    def dtype(self) -> torch.dtype:
        return torch.float64 if any(x.type.element == ir.DoubleType() for x in self.values.flat) else torch.float32

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.values.shape[:-1], max(x.type.count for x in self.values.flat)

    def __getitem__(self, key: Any) -> "Symbol":
        if isinstance(key, tuple) and key[0] is Ellipsis:
            _, columns = key
            lanes = list(range(*columns.indices(self.shape[-1])))
            return self.map(lambda builder, x: vectors.pick(builder, x, lanes), self)
        _check_leading(sum(part is not None for part in np.index_exp[key]) <= self.values.ndim - 2)
        return Symbol(self.builder, self.values[key])

    def __iter__(self) -> Iterator["Symbol"]:
        return iter(self.unbind(0))

    def unbind(self, dim: int) -> list["Symbol"]:
        _check_leading(0 <= dim < self.values.ndim - 2)
        return [Symbol(self.builder, part) for part in np.moveaxis(self.values, dim, 0)]

    def _reduce(self, dim: int, keepdim: bool, name: str, combine: Callable[..., "Symbol"]) -> "Symbol":
        if not (dim == -1 if keepdim else 0 <= dim < self.values.ndim - 2):
            raise ValueError("a fused function reduces the last axis with keepdim, and a leading one without")
        return self.map(vectors.reduce, self, name) if dim == -1 else reduce(combine, self.unbind(dim))

    def sum(self, dim: int, keepdim: bool = False) -> "Symbol":
        return self._reduce(dim, keepdim, "fadd", Symbol.__add__)

    def mean(self, dim: int, keepdim: bool = False) -> "Symbol":
        return self.sum(dim, keepdim) * (1 / self.shape[dim])

    def amax(self, dim: int, keepdim: bool = False) -> "Symbol":
        return self._reduce(dim, keepdim, "fmax", Symbol.maximum)

    def amin(self, dim: int, keepdim: bool = False) -> "Symbol":
        return self._reduce(dim, keepdim, "fmin", Symbol.minimum)

    def softmax(self, dim: int) -> "Symbol":
        powers = (self - self.amax(dim, keepdim=True)).exp()
        return powers * (1 / powers.sum(dim, keepdim=True))

    def argmax(self, dim: int, keepdim: bool) -> "Symbol":
        assert (dim, keepdim) == (-1, True)
        return self.map(vectors.first_maximum, self)

    def take_along_dim(self, index: "Symbol", dim: int) -> "Symbol":
        assert dim == -1
        return self.map(vectors.lane_at, self, index)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        first = args[0]
        if function in (torch.stack, torch.cat):
            join = np.stack if function is torch.stack else np.concatenate
            return Symbol(first[0].builder, join([part.values for part in first], *args[1:]))
        if function is torch.where:
            return first.map(vectors.select, *args)
        if function is torch.full_like:
            return first.map(lambda _, x: x.type(args[1]), first)
        return NotImplemented
