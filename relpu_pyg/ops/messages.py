"""Fused gather, ReLU and gated pooling over a graph of fixed degree."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from relpu_pyg.ops._host import in_threads

Array = np.ndarray
#: The number of gates for each edge. It is fixed so that the kernels can unroll it.
GATES = 4


def pool_messages(
    u: Tensor, v: Tensor, edge: Tensor, gate: Tensor, probe: Tensor, index: Tensor
) -> tuple[Tensor, Tensor]:
    """With h_ij = ReLU(u_j + v_i + edge_ij): the sums over j of gate_ij h_ij `[N, 4, C]`, and h_ij · probe `[N, k]`.

    `u` is `[M, C]`, `v [N, C]`, `edge [N, k, C]`, `gate [N, k, 4]`, `probe [C]`, and `index [N, k]` holds rows of `u`.
    The messages h are never stored. This is the CPU path of `nn.SurfaceConv`, whose `propagate` is the reference.
    """
    return _PoolMessages.apply(u, v, edge, gate, probe, index)


def _arrays(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _PoolMessages(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(*inputs)
        _, v, *_, index = inputs
        pooled, score = v.new_zeros(len(v), GATES, v.shape[1]), v.new_empty(index.shape)
        in_threads(_forward, len(v), 1024, *_arrays(*inputs, pooled, score))
        return pooled, score

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        u, v, edge, gate, probe, _ = inputs = ctx.saved_tensors
        grads = u.new_zeros(u.shape), v.new_zeros(v.shape), u.new_empty(edge.shape), u.new_empty(gate.shape)
        d_probe = torch.zeros_like(probe)
        _backward(*_arrays(*inputs, *upstream, *grads, d_probe))
        return *grads, d_probe, None


@njit(cache=True, nogil=True, fastmath=True)
def _forward(
    start: int,
    stop: int,
    u: Array,
    v: Array,
    edge: Array,
    gate: Array,
    probe: Array,
    index: Array,
    out: Array,
    score: Array,
) -> None:
    k, width, zero = index.shape[1], u.shape[1], u.dtype.type(0)
    h = np.empty((k, width), u.dtype)
    for i in range(np.uint64(start), np.uint64(stop)):
        for e in range(k):
            j, total = np.uint64(index[i, e]), zero
            for c in range(width):
                value = max(u[j, c] + v[i, c] + edge[i, e, c], zero)
                h[e, c] = value
                total += value * probe[c]
            score[i, e] = total
        for g in range(GATES):
            for e in range(0, k - 3, 4):
                a0, a1, a2, a3 = gate[i, e, g], gate[i, e + 1, g], gate[i, e + 2, g], gate[i, e + 3, g]
                for c in range(width):
                    out[i, g, c] += a0 * h[e, c] + a1 * h[e + 1, c] + a2 * h[e + 2, c] + a3 * h[e + 3, c]
            for e in range(k - k % 4, k):
                for c in range(width):
                    out[i, g, c] += gate[i, e, g] * h[e, c]


@njit(cache=True, nogil=True, fastmath=True)
def _backward(
    u: Array,
    v: Array,
    edge: Array,
    gate: Array,
    probe: Array,
    index: Array,
    d_out: Array,
    d_score: Array,
    d_u: Array,
    d_v: Array,
    d_edge: Array,
    d_gate: Array,
    d_probe: Array,
) -> None:
    width, zero = u.shape[1], u.dtype.type(0)
    h, d_h, up = np.empty(width, u.dtype), np.empty(width, u.dtype), np.empty((GATES, width), u.dtype)
    for i in range(len(index)):
        for g in range(GATES):
            for c in range(width):
                up[g, c] = d_out[i, g, c]
        for e in range(index.shape[1]):
            j, s = np.uint64(index[i, e]), d_score[i, e]
            a0, a1, a2, a3 = gate[i, e, 0], gate[i, e, 1], gate[i, e, 2], gate[i, e, 3]
            t0 = t1 = t2 = t3 = zero
            for c in range(width):
                value = max(u[j, c] + v[i, c] + edge[i, e, c], zero)
                t0, t1, t2, t3 = (
                    t0 + value * up[0, c],
                    t1 + value * up[1, c],
                    t2 + value * up[2, c],
                    t3 + value * up[3, c],
                )
                total = a0 * up[0, c] + a1 * up[1, c] + a2 * up[2, c] + a3 * up[3, c] + s * probe[c]
                h[c], d_h[c] = value, total if value > zero else zero
            d_gate[i, e, 0], d_gate[i, e, 1], d_gate[i, e, 2], d_gate[i, e, 3] = t0, t1, t2, t3
            for c in range(width):
                d_edge[i, e, c] = d_h[c]
                d_u[j, c] += d_h[c]
            for c in range(width):
                d_v[i, c] += d_h[c]
                d_probe[c] += s * h[c]
