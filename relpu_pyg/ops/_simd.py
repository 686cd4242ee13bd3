"""Vectors of 16 numbers for numba kernels. LLVM maps them to whatever registers the processor has.

numba vectorises only long loops, and keeps nothing in registers across them, as small products and searches need.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from relpu_pyg._jit import kernel

SIMD_WIDTH = 16


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), SIMD_WIDTH))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, args[1:3])
    return builder.bitcast(first, context.get_value_type(_Vector(kind.dtype)).as_pointer())


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, SIMD_WIDTH)(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), SIMD_WIDTH)(None))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + 16]`, of a contiguous matrix."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _Vector(matrix.dtype)(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return types.void(matrix, types.intp, types.intp, vector), emit


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """`total + factor * vector`, for one number `factor`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, factor, vector = args
        product = builder.fmul(_repeated(builder, factor), vector, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])

    return vector(vector, vector.dtype, vector), emit


@intrinsic
def masked(_: Any, vector: Any, mask: Any) -> Any:
    """`vector`, with zeros where `mask` is zero or less."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = args[0].type(None)
        return builder.select(builder.fcmp_ordered("<=", args[1], zero), zero, args[0])

    return vector(vector, vector), emit


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _repeated(builder, args[0])

    return _Vector(number)(number), emit


@intrinsic
def add_sq_difference(_: Any, total: Any, a: Any, b: Any) -> Any:
    """`total + (a - b) ** 2`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        difference = builder.fsub(args[1], args[2])
        square = builder.fmul(difference, difference, flags=["contract"])
        return builder.fadd(args[0], square, flags=["contract"])

    return total(total, total, total), emit


def _call(builder: Any, name: str, args: Any) -> Any:
    """One of LLVM's functions of two vectors without NaN. A `select` would become a masked store, which is slow."""
    vector = args[0].type
    name = f"llvm.{name}.v{SIMD_WIDTH}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector, vector]), name)
    return builder.call(function, args, fastmath=("nnan", "nsz"))


@intrinsic
def lesser(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "minnum", args)

    return a(a, a), emit


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "maxnum", args)

    return a(a, a), emit


@intrinsic
def any_less(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(SIMD_WIDTH))
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return types.boolean(a, a), emit


@intrinsic
def with_bits(_: Any, vector: Any, mask: Any, bits: Any) -> Any:
    """The float64 `vector`, with the integer `bits` in place of those that `mask` has."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, mask, bits = args
        kept = _repeated(builder, builder.not_(mask))
        changed = builder.or_(builder.and_(builder.bitcast(vector, kept.type), kept), _repeated(builder, bits))
        return builder.bitcast(changed, vector.type)

    return vector(vector, types.int64, types.int64), emit


@intrinsic
def inner(_: Any, a: Any, b: Any) -> Any:
    """The sum of the products of two vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, width = builder.fmul(*args), SIMD_WIDTH
        while width := width // 2:
            upper = ir.VectorType(ir.IntType(32), SIMD_WIDTH)(
                [(lane + width) % SIMD_WIDTH for lane in range(SIMD_WIDTH)]
            )
            total = builder.fadd(total, builder.shuffle_vector(total, total, upper))
        return builder.extract_element(total, ir.IntType(32)(0))

    return a.dtype(a, a), emit


@kernel(inline="always")
def add_product(out: np.ndarray, a: np.ndarray, b: np.ndarray, relu: bool) -> None:
    """`out += a @ b`, then a ReLU if asked. Only `a` may be strided, and the others' width is a multiple of 16."""
    last = len(a) - 1
    for r0 in range(0, len(a), 4):
        r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
        for c in range(0, b.shape[1], SIMD_WIDTH):
            s0, s1, s2, s3 = load(out, r0, c), load(out, r1, c), load(out, r2, c), load(out, r3, c)
            for j in range(a.shape[1]):
                row = load(b, j, c)
                s0, s1 = add_scaled(s0, a[np.uint64(r0), j], row), add_scaled(s1, a[np.uint64(r1), j], row)
                s2, s3 = add_scaled(s2, a[np.uint64(r2), j], row), add_scaled(s3, a[np.uint64(r3), j], row)
            if relu:
                s0, s1, s2, s3 = masked(s0, s0), masked(s1, s1), masked(s2, s2), masked(s3, s3)
            store(out, r0, c, s0)
            store(out, r1, c, s1)
            store(out, r2, c, s2)
            store(out, r3, c, s3)
