"""A function of symbols, compiled as a loop over rows.

The loop is `run(start, stop, numbers)`. `numbers` is an int64 array: a flag for an index out of range, and then what
`describe` gives for each tensor, the arguments first and the results after them.
"""

import ctypes
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import binding, ir
from numba.core.cgutils import for_range_slice
from numba.core.codegen import get_host_cpu_features
from torch import Tensor

from relpu_pyg._jit import cached_code
from relpu_pyg.ops.fusion import vectors
from relpu_pyg.ops.fusion.symbols import ELEMENTS, Symbol
from relpu_pyg.ops.fusion.vectors import INT64

_Run = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)


class Slot(NamedTuple):
    """A tensor `[*components, N, lanes]`; if it `is_taken`, as a table `[*components, M]` and an index `[N, lanes]`."""

    components: tuple[int, ...]
    lanes: int
    dtype: torch.dtype
    is_taken: bool = False


def describe(x: Tensor) -> list[int]:
    """The address of `x [..., N, k]` and its strides but the last, which must be 1. A single row serves for all."""
    *strides, row_stride, _ = x.stride()
    return [x.data_ptr(), *strides, row_stride if x.shape[-2] > 1 else 0]


class Loop:
    """`function` for `arguments` that are slots or constants.

    Attributes:
        results: The slots of what it returns.
        is_single: Whether that is one tensor, and not a tuple.
    """

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        module = ir.Module()
        run = ir.Function(module, ir.FunctionType(ir.VoidType(), [INT64, INT64, INT64.as_pointer()]), "run")
        start, stop, numbers = run.args
        builder = ir.IRBuilder(run.append_basic_block())
        with for_range_slice(builder, start, stop, INT64(1), INT64) as (row, _):
            memory = _Row(builder, numbers, row)
            returned = function(*(memory.load(x) if isinstance(x, Slot) else x for x in arguments))
            self.is_single = isinstance(returned, Symbol)
            self.results = [memory.store(x) for x in ([returned] if self.is_single else returned)]
        builder.ret_void()
        self._engine = _compile(module)  # It owns the machine code.
        self.run = _Run(self._engine.get_function_address("run"))


class _Row:
    """Reads and writes one row of each tensor, in the order of their `numbers`."""

    def __init__(self, builder: ir.IRBuilder, numbers: ir.Value, row: ir.Value) -> None:
        self.builder, self.numbers, self.row, self.places = builder, numbers, row, count(1)

    def load(self, slot: Slot) -> Symbol:
        builder, element = self.builder, ELEMENTS[slot.dtype]
        starts, stride = self._locate(slot.components, element)
        if slot.is_taken:
            offsets = [builder.mul(column, stride) for column in self._columns(slot.lanes)]
            lanes = [[builder.load(builder.gep(start, [offset])) for offset in offsets] for start in starts]
            values = [vectors.assemble(builder, numbers) for numbers in lanes]
        else:
            values = [builder.load(self._vector_at(start, stride, slot), align=4) for start in starts]
        return Symbol(builder, np.array(values, object).reshape(*slot.components, 1, 1))

    def store(self, x: Symbol) -> Slot:
        builder, slot = self.builder, Slot(x.shape[:-2], x.shape[-1], x.dtype)
        starts, stride = self._locate(slot.components, ELEMENTS[slot.dtype])
        for start, value in zip(starts, x.to(slot.dtype).values.flat, strict=True):
            builder.store(vectors.spread(builder, value, slot.lanes), self._vector_at(start, stride, slot), align=4)
        return slot

    def _next_number(self) -> ir.Value:
        return self.builder.load(self.builder.gep(self.numbers, [INT64(next(self.places))]))

    def _locate(self, components: tuple[int, ...], element: ir.Type) -> tuple[list[ir.Value], ir.Value]:
        """Where each component of the next tensor starts, and the stride of its rows."""
        builder = self.builder
        starts = [builder.inttoptr(self._next_number(), element.as_pointer())]
        for size in components:
            stride = self._next_number()
            offsets = [builder.mul(stride, INT64(i)) for i in range(size)]
            starts = [builder.gep(start, [offset]) for start in starts for offset in offsets]
        return starts, self._next_number()

    def _vector_at(self, start: ir.Value, stride: ir.Value, slot: Slot) -> ir.Value:
        first = self.builder.gep(start, [self.builder.mul(self.row, stride)])
        return self.builder.bitcast(first, ir.VectorType(ELEMENTS[slot.dtype], slot.lanes).as_pointer())

    def _columns(self, lanes: int) -> list[ir.Value]:
        """This row of the next index, which is followed by its table's length. One out of range ends the loop."""
        builder = self.builder
        (start,), stride = self._locate((), INT64)
        first, length = builder.gep(start, [builder.mul(self.row, stride)]), self._next_number()
        columns = [builder.load(builder.gep(first, [INT64(lane)])) for lane in range(lanes)]
        is_outside = ir.IntType(1)(0)
        for column in columns:
            is_outside = builder.or_(is_outside, builder.icmp_unsigned(">=", column, length))
        with builder.if_then(is_outside, likely=False):
            builder.store(INT64(1), self.numbers)
            builder.ret_void()
        return columns


def _compile(module: ir.Module) -> binding.ExecutionEngine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    module.triple, processor = binding.get_process_triple(), (binding.get_host_cpu_name(), get_host_cpu_features())
    machine = binding.Target.from_triple(module.triple).create_target_machine(*processor, jit=True)
    module.data_layout = str(machine.target_data)
    source = str(module)
    key = repr((source, processor, binding.llvm_version_info))
    code = cached_code(key, lambda: machine.emit_object(binding.parse_assembly(source)))
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine
