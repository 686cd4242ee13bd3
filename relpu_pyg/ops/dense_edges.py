"""Densely connected layers on each edge, and their maximum over each node's edges, which a CPU takes in one pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from relpu_pyg._jit import kernel
from relpu_pyg.ops._host import check_rows
from relpu_pyg.ops._simd import SIMD_WIDTH, add_product, add_scaled, greater, load, masked, store
from relpu_pyg.ops._threads import in_threads
from relpu_pyg.ops.backends import uses
from relpu_pyg.ops.neighbors import gather
from relpu_pyg.ops.steps import is_traced

Array = np.ndarray
#: Fewer nodes than this take less time than handing them to another thread does.
NODES_PER_THREAD = 512


def can_fuse(source: Tensor) -> bool:
    """Whether `dense_edge_max` has a kernel for these features."""
    if is_traced() or uses("torch_scatter"):
        return False
    return source.is_cpu and source.dtype in (torch.float32, torch.float64)


def dense_messages(neighbors: Tensor, centers: Tensor, weights: Tensor) -> Tensor:
    """Each of L layers' messages h, `[N, k, L * C]`, from `neighbors [N, k, C]` and `centers [N, L, C]`.

    Layer 0 is its centre plus the neighbour. Layer b is its centre plus `h[a] @ weights[b, a]` for each earlier layer
    a, with `weights [L, L, C, C]`. All but the last end in a ReLU.
    """
    messages: list[Tensor] = []
    for layer, center in enumerate(centers.unbind(1)):
        terms = [h @ weights[layer, earlier] for earlier, h in enumerate(messages)] or [neighbors]
        message = sum(terms, center[:, None])
        messages.append(message.relu_() if layer < centers.shape[1] - 1 else message)
    return torch.cat(messages, 2)


def dense_edge_max(source: Tensor, centers: Tensor, weights: Tensor, index: Tensor) -> Tensor:
    """`dense_messages(source[index], centers, weights).amax(1)`, without storing the messages."""
    if len(index) != len(centers) or not index.shape[1]:
        raise ValueError(f"expected one neighbour or more for each of {len(centers)} nodes, got {list(index.shape)}")
    check_rows(index, len(source))
    return _DenseEdgeMax.apply(source, centers, weights, index.contiguous()).flatten(1)


def _padded(*tensors: Tensor) -> list[Array]:
    """As arrays whose rows are whole vectors."""
    return [pad(x.detach(), (0, -x.shape[-1] % SIMD_WIDTH)).contiguous().numpy() for x in tensors]


class _DenseEdgeMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, source: Tensor, centers: Tensor, weights: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(source, centers, weights, index)
        inputs = _padded(source, centers, weights)
        out = np.empty_like(inputs[1])
        in_threads(_forward, len(index), NODES_PER_THREAD, *inputs, index.numpy(), out)
        return torch.from_numpy(out)[..., : source.shape[1]].contiguous()

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        source, centers, weights, index = ctx.saved_tensors
        if torch.is_grad_enabled():  # The caller asks for a gradient that can be differentiated in turn.
            tracked = [x if x.requires_grad else x.detach().requires_grad_() for x in (source, centers, weights)]
            tracked = [x.view_as(x) for x in tracked]  # Paths from one input to another must not count here.
            out = dense_messages(gather(tracked[0], index), *tracked[1:]).max(1).values
            return *torch.autograd.grad(out, tracked, d_out.flatten(1), create_graph=True), None
        inputs = _padded(source, centers, weights)
        grads = [np.zeros_like(x) for x in inputs]
        _backward(*inputs, index.numpy(), *_padded(weights.mT, d_out), *grads)
        return *(torch.from_numpy(grad)[..., : source.shape[1]] for grad in grads), None


@kernel(nogil=True)
def _add_product(out: Array, a: Array, b: Array) -> None:
    """Called, not inlined, as each copy would add to a first run's compiling."""
    add_product(out, a, b, False)


@kernel(nogil=True)
def _messages(source: Array, center: Array, weights: Array, neighbors: Array, h: Array, best: Array) -> None:
    """One node's messages `h [L, k, C]`, and their maxima `best [L, C]`."""
    layers, k, padded = h.shape
    for layer in range(layers):
        rows = h[layer]
        for c in range(0, padded, SIMD_WIDTH):
            own = load(center, layer, c)
            for e in range(k):
                store(rows, e, c, own if layer else add_scaled(own, 1, load(source, neighbors[e], c)))
        for earlier in range(layer):
            _add_product(rows, h[earlier, :, : weights.shape[2]], weights[layer, earlier])
        for c in range(0, padded, SIMD_WIDTH):
            top = load(rows, 0, c)
            for e in range(k):
                message = load(rows, e, c)
                if layer < layers - 1:
                    message = masked(message, message)
                    store(rows, e, c, message)
                top = greater(top, message)
            store(best, layer, c, top)


@kernel(nogil=True)
def _forward(start: int, stop: int, source: Array, centers: Array, weights: Array, index: Array, out: Array) -> None:
    h = np.empty((len(weights), index.shape[1], source.shape[1]), source.dtype)
    for i in range(start, stop):
        _messages(source, centers[i], weights, index[i], h, out[i])


@kernel(inline="always")
def _route(h: Array, best: Array, d_best: Array, d_h: Array) -> None:
    """Gives each channel's gradient to the first edge that holds its maximum, and zero to the others."""
    for layer in range(len(h)):
        rows, d_rows = h[layer], d_h[layer]
        for c in range(0, h.shape[2], SIMD_WIDTH):
            top, unclaimed = load(best, layer, c), load(d_best, layer, c)
            for e in range(len(rows)):
                shortfall = add_scaled(top, -1, load(rows, e, c))
                passed_on = masked(unclaimed, shortfall)
                store(d_rows, e, c, add_scaled(unclaimed, -1, passed_on))
                unclaimed = passed_on


@kernel(nogil=True)
def _backward(
    source: Array,
    centers: Array,
    weights: Array,
    index: Array,
    transposed: Array,
    d_out: Array,
    d_source: Array,
    d_centers: Array,
    d_weights: Array,
) -> None:
    layers, _, width, padded = weights.shape
    h = np.empty((layers, index.shape[1], padded), source.dtype)
    d_h, best = np.empty_like(h), np.empty((layers, padded), source.dtype)
    for i in range(len(index)):
        _messages(source, centers[i], weights, index[i], h, best)
        _route(h, best, d_out[i], d_h)
        d_center = d_centers[i]
        for layer in range(layers - 1, -1, -1):
            rows, d_rows = h[layer], d_h[layer]
            for c in range(0, padded, SIMD_WIDTH):
                total = load(d_center, layer, c)
                for e in range(len(rows)):
                    grad = load(d_rows, e, c)
                    if layer < layers - 1:
                        grad = masked(grad, load(rows, e, c))
                        store(d_rows, e, c, grad)
                    if layer == 0:
                        store(d_source, index[i, e], c, add_scaled(load(d_source, index[i, e], c), 1, grad))
                    total = add_scaled(total, 1, grad)
                store(d_center, layer, c, total)
            for earlier in range(layer):
                _add_product(d_h[earlier], d_rows[:, :width], transposed[layer, earlier])
                _add_product(d_weights[layer, earlier], h[earlier, :, :width].T, d_rows)
