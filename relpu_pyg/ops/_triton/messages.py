"""The kernels of `pool_messages`, in float32. A program takes a block of nodes through their edges in turn."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_NODES = tl.constexpr(32)


def launch(kernel: Any, inputs: Sequence[Tensor], *others: Tensor) -> None:
    """Run `forward` or `backward`, whose results go into the last of the `others`."""
    _, v, code, gate, *_ = inputs
    (features, nodes, k), width = code.shape, v.shape[1]
    padded = [max(16, triton.next_power_of_2(size)) for size in (features, width)]
    with torch.cuda.device_of(v):
        kernel[(triton.cdiv(nodes, _NODES.value),)](*inputs, *others, nodes, k, features, width, len(gate), *padded)


@triton.jit
def forward(
    u: tl.tensor,
    v: tl.tensor,
    code: tl.tensor,
    gate: tl.tensor,
    weight: tl.tensor,
    probe: tl.tensor,
    index: tl.tensor,
    out: tl.tensor,
    score: tl.tensor,
    nodes: tl.tensor,
    K: tl.constexpr,
    F: tl.constexpr,
    C: tl.constexpr,
    G: tl.constexpr,
    F_BLOCK: tl.constexpr,
    C_BLOCK: tl.constexpr,
) -> None:
    i = (tl.program_id(0).to(tl.int64) * _NODES + tl.arange(0, _NODES))[:, None]
    c, f, g = tl.arange(0, C_BLOCK), tl.arange(0, F_BLOCK), tl.arange(0, G)
    live = i < nodes
    matrix = tl.load(weight + f[:, None] * C + c, (f[:, None] < F) & (c < C), 0)
    own, read = tl.load(v + i * C + c, live & (c < C), 0), tl.load(probe + c, c < C, 0)
    pooled = tl.zeros((_NODES, G, C_BLOCK), tl.float32)
    for e in range(K):
        edge = i * K + e
        codes = tl.load(code + f.to(tl.int64) * nodes * K + edge, live & (f < F), 0)
        gates = tl.load(gate + g.to(tl.int64) * nodes * K + edge, live, 0)
        source = tl.load(u + tl.load(index + edge, live, 0) * C + c, live & (c < C), 0)
        h = tl.maximum(tl.dot(codes, matrix, source + own, input_precision="ieee"), 0)
        pooled += gates[:, :, None] * h[:, None, :]
        tl.store(score + edge, tl.sum(h * read, 1)[:, None], live)
    tl.store(out + (i * G + g)[:, :, None] * C + c, pooled, live[:, :, None] & (c < C))


@triton.jit
def backward(
    u: tl.tensor,
    v: tl.tensor,
    code: tl.tensor,
    gate: tl.tensor,
    weight: tl.tensor,
    probe: tl.tensor,
    index: tl.tensor,
    d_out: tl.tensor,
    d_score: tl.tensor,
    d_u: tl.tensor,
    d_v: tl.tensor,
    d_code: tl.tensor,
    d_gate: tl.tensor,
    d_weight: tl.tensor,
    d_probe: tl.tensor,
    nodes: tl.tensor,
    K: tl.constexpr,
    F: tl.constexpr,
    C: tl.constexpr,
    G: tl.constexpr,
    F_BLOCK: tl.constexpr,
    C_BLOCK: tl.constexpr,
) -> None:
    i = (tl.program_id(0).to(tl.int64) * _NODES + tl.arange(0, _NODES))[:, None]
    c, f, g = tl.arange(0, C_BLOCK), tl.arange(0, F_BLOCK), tl.arange(0, G)
    live, cell, in_matrix = i < nodes, f[:, None] * C + c, (f[:, None] < F) & (c < C)
    matrix = tl.load(weight + cell, in_matrix, 0)
    own, read = tl.load(v + i * C + c, live & (c < C), 0), tl.load(probe + c, c < C, 0)
    up = tl.load(d_out + (i * G + g)[:, :, None] * C + c, live[:, :, None] & (c < C), 0)
    to_v, to_probe, to_weight = tl.zeros_like(own), tl.zeros_like(own), tl.zeros_like(matrix)
    for e in range(K):
        edge = i * K + e
        at_code, at_gate = f.to(tl.int64) * nodes * K + edge, g.to(tl.int64) * nodes * K + edge
        at_source = tl.load(index + edge, live, 0) * C + c
        codes, source = tl.load(code + at_code, live & (f < F), 0), tl.load(u + at_source, live & (c < C), 0)
        h = tl.maximum(tl.dot(codes, matrix, source + own, input_precision="ieee"), 0)
        s = tl.load(d_score + edge, live, 0)
        d_h = tl.where(h > 0, tl.sum(tl.load(gate + at_gate, live, 0)[:, :, None] * up, 1) + s * read, 0)
        tl.store(d_gate + at_gate, tl.sum(h[:, None, :] * up, 2), live)
        tl.store(d_code + at_code, tl.dot(d_h, tl.trans(matrix), input_precision="ieee"), live & (f < F))
        tl.atomic_add(d_u + at_source, d_h, live & (c < C), sem="relaxed")
        to_v, to_probe = to_v + d_h, to_probe + s * h
        to_weight = tl.dot(tl.trans(codes), d_h, to_weight, input_precision="ieee")
    tl.store(d_v + i * C + c, to_v, live & (c < C))
    tl.atomic_add(d_probe + c, tl.sum(to_probe, 0), c < C, sem="relaxed")
    tl.atomic_add(d_weight + cell, to_weight, in_matrix, sem="relaxed")
