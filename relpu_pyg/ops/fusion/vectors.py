"""Arithmetic on LLVM vectors of float32 or float64. Each function adds its instructions to a `builder`."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

Vector = Any
INT32, INT64 = ir.IntType(32), ir.IntType(64)
#: Terms of the series for `exp` and `log` that reach each type's precision.
EXP_TERMS, LOG_TERMS = {"f32": 8, "f64": 14}, {"f32": 5, "f64": 11}


def aligned(builder: ir.IRBuilder, *operands: Vector | float) -> list[Vector]:
    """The operands, and any numbers among them, as vectors of the widest type and the most lanes."""
    types = [x.type for x in operands if isinstance(x, ir.Value)]
    lanes, is_double = max(kind.count for kind in types), any(kind.element == ir.DoubleType() for kind in types)
    kind = ir.VectorType(ir.DoubleType() if is_double else ir.FloatType(), lanes)
    return [
        spread(builder, cast(builder, x, kind.element), lanes) if isinstance(x, ir.Value) else kind(x) for x in operands
    ]


def cast(builder: ir.IRBuilder, x: Vector, element: ir.Type) -> Vector:
    """A mask stays as it is."""
    if x.type.element == element or isinstance(x.type.element, ir.IntType):
        return x
    convert = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return convert(x, ir.VectorType(element, x.type.count))


def spread(builder: ir.IRBuilder, x: Vector, lanes: int) -> Vector:
    if x.type.count not in (1, lanes):
        raise ValueError(f"cannot broadcast {x.type.count} columns to {lanes}")
    return x if x.type.count == lanes else pick(builder, x, [0] * lanes)


def pick(builder: ir.IRBuilder, x: Vector, lanes: list[int]) -> Vector:
    return builder.shuffle_vector(x, x, ir.VectorType(INT32, len(lanes))(lanes))


def assemble(builder: ir.IRBuilder, numbers: list[ir.Value]) -> Vector:
    x = ir.VectorType(numbers[0].type, len(numbers))(None)
    for lane, number in enumerate(numbers):
        x = builder.insert_element(x, number, INT32(lane))
    return x


def arithmetic(builder: ir.IRBuilder, a: Vector | float, b: Vector | float, name: str) -> Vector:
    """`fadd`, `fsub`, `fmul` or `fdiv`. A product may be contracted with a sum, but nothing is reordered."""
    return getattr(builder, name)(*aligned(builder, a, b), flags=["contract"])


def compare(builder: ir.IRBuilder, a: Vector | float, b: Vector | float, relation: str) -> Vector:
    return builder.fcmp_ordered(relation, *aligned(builder, a, b))


def select(builder: ir.IRBuilder, mask: Vector, a: Vector | float, b: Vector | float) -> Vector:
    return builder.select(*aligned(builder, mask, a, b))


def limit(builder: ir.IRBuilder, x: Vector, bound: Vector | float, relation: str) -> Vector:
    """`bound` where `x` is beyond it. A NaN stays, as in torch."""
    return select(builder, compare(builder, x, bound, relation), bound, x)


def call(builder: ir.IRBuilder, x: Vector, name: str) -> Vector:
    """One of LLVM's own functions of each lane, such as `sqrt`."""
    return builder.call(_declare(builder, name, x.type, [x]), [x])


def reduce(builder: ir.IRBuilder, x: Vector, name: str) -> Vector:
    """`fadd`, `fmax` or `fmin` over the lanes, as one lane."""
    args = [x.type.element(-0.0), x] if name == "fadd" else [x]
    function = _declare(builder, f"vector.reduce.{name}", x.type.element, args)
    return assemble(builder, [builder.call(function, args, fastmath=["reassoc" if name == "fadd" else "nnan"])])


def first_maximum(builder: ir.IRBuilder, x: Vector) -> Vector:
    """The number of the first lane that holds the maximum, as a float."""
    lanes, is_maximum = x.type.count, compare(builder, x, reduce(builder, x, "fmax"), "==")
    numbers = x.type([float(lane) for lane in range(lanes)])
    return reduce(builder, select(builder, is_maximum, numbers, lanes - 1), "fmin")


def lane_at(builder: ir.IRBuilder, x: Vector, number: Vector) -> Vector:
    lane = builder.fptosi(builder.extract_element(number, INT32(0)), INT32)
    return assemble(builder, [builder.extract_element(x, lane)])


def exp(builder: ir.IRBuilder, x: Vector) -> Vector:
    """2ⁿ exp(r), for a whole n and a small r. LLVM's own would call the C library for each lane.

    Results stay between the root of the least normal number and the greatest, since smaller ones are slow to multiply.
    """
    info, integers = _layout(x)
    x = limit(builder, limit(builder, x, math.log(info.tiny) / 2, "<"), math.log(info.max) - 1, ">")
    rounder = x.type(
        1.5 * 2**info.nmant + info.maxexp - 1
    )  # Adding it leaves n and the exponent's bias in the last bits.
    rounded = builder.fadd(builder.fmul(x, x.type(1 / math.log(2))), rounder)
    whole = arithmetic(builder, builder.fsub(rounded, rounder), math.log(2), "fmul")
    series = [1 / math.factorial(degree) for degree in range(EXP_TERMS[x.type.element.intrinsic_name])]
    power = builder.shl(builder.bitcast(rounded, integers), integers(info.nmant))
    rest = _polynomial(builder, arithmetic(builder, x, whole, "fsub"), series)
    return builder.fmul(rest, builder.bitcast(power, x.type))


def log(builder: ir.IRBuilder, x: Vector) -> Vector:
    """Of a normal, positive 2ⁿ m, with m within √2 of 1: n log 2 + 2 artanh((m - 1) / (m + 1))."""
    info, integers = _layout(x)
    bits, least = builder.bitcast(x, integers), builder.bitcast(x.type(math.sqrt(0.5)), integers)
    whole = builder.ashr(builder.sub(bits, least), integers(info.nmant))
    m = builder.bitcast(builder.sub(bits, builder.shl(whole, integers(info.nmant))), x.type)
    ratio = builder.fdiv(builder.fsub(m, x.type(1)), builder.fadd(m, x.type(1)))
    series = [2 / (2 * degree + 1) for degree in range(LOG_TERMS[x.type.element.intrinsic_name])]
    rest = builder.fmul(ratio, _polynomial(builder, builder.fmul(ratio, ratio), series))
    return builder.fadd(builder.fmul(builder.sitofp(whole, x.type), x.type(math.log(2))), rest)


def _polynomial(builder: ir.IRBuilder, x: Vector, coefficients: list[float]) -> Vector:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = arithmetic(builder, arithmetic(builder, total, x, "fmul"), coefficient, "fadd")
    return total


def _layout(x: Vector) -> tuple[Any, ir.VectorType]:
    """The limits of the vector's numbers, and the type of their bits."""
    info = np.finfo(np.float64 if x.type.element == ir.DoubleType() else np.float32)
    return info, ir.VectorType(ir.IntType(info.bits), x.type.count)


def _declare(builder: ir.IRBuilder, name: str, result: ir.Type, args: list[ir.Value]) -> ir.Function:
    kind = args[-1].type
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(result, [x.type for x in args])
    return builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
