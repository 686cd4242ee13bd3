"""Fused gather, linear map, ReLU and gated pooling over a graph of fixed degree."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from relpu_pyg._jit import kernel
from relpu_pyg.ops._simd import SIMD_WIDTH, add_product, add_scaled, inner, load, masked, store
from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.backends import uses_triton
from relpu_pyg.ops.steps import is_traced

Array = np.ndarray
#: The number of gates for each edge.
GATES = 4


def can_fuse(u: Tensor) -> bool:
    """Whether `pool_messages` has a kernel for these features."""
    if is_traced():
        return False
    return u.dtype == torch.float32 if uses_triton(u) else u.is_cpu and u.dtype in (torch.float32, torch.float64)


def pool_messages(
    u: Tensor, v: Tensor, code: Tensor, gate: Tensor, weight: Tensor, probe: Tensor, index: Tensor
) -> tuple[Tensor, Tensor]:
    """With h_ij = ReLU(u_j + v_i + W code_ij): the sums over j of gate_ij h_ij `[N, 4, C]`, and h_ij · probe `[N, k]`.

    `u` is `[M, C]`, `v [N, C]`, `code [F, N, k]`, `gate [4, N, k]`, `weight [C, F]`, `probe [C]`, and `index [N, k]`
    holds rows of `u`. The messages h are never stored. surfnet's layer has the reference.
    """
    width, weight = len(probe), weight.T
    if width % SIMD_WIDTH:
        u, v, weight, probe = (pad(x, (0, -width % SIMD_WIDTH)) for x in (u, v, weight, probe))
    u, v, gate, weight, probe, index = (x.contiguous() for x in (u, v, gate, weight, probe[None], index))
    if torch.is_grad_enabled() or uses_triton(u):  # The forward kernel reads a fused function's result where it lies.
        code = code.contiguous()
    pooled, score = _PoolMessages.apply(u, v, code, gate, weight, probe, index)
    return pooled[..., :width], score


def _arrays(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().numpy() for tensor in tensors]


class _PoolMessages(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(*inputs)
        _, v, *_, index = inputs
        ctx.triton = uses_triton(v)
        outputs = v.new_zeros(len(v), GATES, v.shape[1]), v.new_zeros(index.shape)
        if ctx.triton:
            from relpu_pyg.ops._triton import messages

            messages.launch(messages.forward, inputs, *outputs)
        else:
            in_threads(_forward_part, len(v), 512, *_arrays(*inputs, *outputs))
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs, upstream = ctx.saved_tensors, tuple(x.contiguous() for x in upstream)
        grads = [torch.zeros_like(x) for x in inputs[:-1]]
        if ctx.triton:
            from relpu_pyg.ops._triton import messages

            messages.launch(messages.backward, inputs, *upstream, *grads)
        else:
            # The transposed weights are left empty where the code needs no gradient, which then costs nothing.
            back = pad(inputs[4].T, (0, -len(inputs[4]) % SIMD_WIDTH))[:, : None if ctx.needs_input_grad[2] else 0]
            _backward(*_arrays(*inputs, back.contiguous(), *upstream, *grads))
        return *grads, None


@kernel(inline="always")
def _messages(i: int, u: Array, v: Array, code: Array, weight: Array, index: Array, h: Array) -> None:
    """Node i's messages `h [k, C]`."""
    for c in range(0, h.shape[1], SIMD_WIDTH):
        own = load(v, i, c)
        for e in range(len(h)):
            store(h, e, c, add_scaled(own, 1, load(u, index[i, e], c)))
    add_product(h, code[:, i].T, weight, True)


@kernel(inline="always")
def _add_inner(out: Array, h: Array, rows: Array, row: int) -> None:
    """`out += h @ rows[row]`."""
    for c in range(0, h.shape[1], SIMD_WIDTH):
        other = load(rows, row, c)
        for e in range(len(h)):
            out[e] += inner(load(h, e, c), other)


def _forward_part(start: int, stop: int, u: Array, v: Array, code: Array, *others: Array) -> None:
    _forward(start, stop, np.empty((code.shape[2], u.shape[1]), u.dtype), u, v, code, *others)


@kernel(nogil=True)
def _forward(
    start: int,
    stop: int,
    h: Array,
    u: Array,
    v: Array,
    code: Array,
    gate: Array,
    weight: Array,
    probe: Array,
    index: Array,
    out: Array,
    score: Array,
) -> None:
    for i in range(start, stop):
        _messages(i, u, v, code, weight, index, h)
        add_product(out[i], gate[:, i], h, False)
        _add_inner(score[i], h, probe, 0)


@kernel(nogil=True)
def _backward(
    u: Array,
    v: Array,
    code: Array,
    gate: Array,
    weight: Array,
    probe: Array,
    index: Array,
    back: Array,
    d_out: Array,
    d_score: Array,
    d_u: Array,
    d_v: Array,
    d_code: Array,
    d_gate: Array,
    d_weight: Array,
    d_probe: Array,
) -> None:
    k, width = index.shape[1], u.shape[1]
    h, d_h, d_own = np.empty((k, width), u.dtype), np.zeros((k, width), u.dtype), np.empty((k, back.shape[1]), u.dtype)
    for i in range(len(index)):
        _messages(i, u, v, code, weight, index, h)
        up = d_out[i]
        d_h.reshape(-1)[:], d_own.reshape(-1)[:] = 0, 0
        add_product(d_h, gate[:, i].T, up, False)
        for g in range(GATES):
            _add_inner(d_gate[g, i], h, up, g)
        for c in range(0, width, SIMD_WIDTH):
            to_v, to_probe, read = load(d_v, i, c), load(d_probe, 0, c), load(probe, 0, c)
            for e in range(k):
                j, s, message = index[i, e], d_score[i, e], load(h, e, c)
                grad = masked(add_scaled(load(d_h, e, c), s, read), message)
                store(d_h, e, c, grad)
                store(d_u, j, c, add_scaled(load(d_u, j, c), 1, grad))
                to_v, to_probe = add_scaled(to_v, 1, grad), add_scaled(to_probe, s, message)
            store(d_v, i, c, to_v)
            store(d_probe, 0, c, to_probe)
        add_product(d_weight, code[:, i], d_h, False)
        add_product(d_own, d_h, back, False)
        for f in range(min(len(code), back.shape[1])):
            column, row = d_own[:, f], d_code[f, i]
            for e in range(k):
                row[e] = column[e]
