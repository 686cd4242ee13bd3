"""Eigenvectors of symmetric 3 x 3 matrices by Jacobi's rotations, with each matrix in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_MATRICES = tl.constexpr(128)
#: The error is squared by each sweep. Six reach float64's precision.
_SWEEPS = tl.constexpr(6)


def principal_axes(covariance: Tensor) -> Tensor:
    out = covariance.new_empty(covariance.shape)
    with torch.cuda.device_of(out):
        eigenvectors[(triton.cdiv(len(out), _MATRICES.value),)](covariance.contiguous(), out, len(out))
    return out


@triton.jit(do_not_specialize=["count"])
def eigenvectors(matrices: tl.tensor, out: tl.tensor, count: tl.tensor) -> None:
    """The axes are x, y and z, with the variances xx, yy and zz along them."""
    number = tl.minimum(tl.program_id(0).to(tl.int64) * _MATRICES + tl.arange(0, _MATRICES), count - 1)[:, None]
    at, column = matrices + 9 * number, tl.arange(0, 4)[None, :]
    xx, yy, zz = tl.load(at), tl.load(at + 4), tl.load(at + 8)
    xy, xz, yz = tl.load(at + 3), tl.load(at + 6), tl.load(at + 7)
    zero = tl.zeros((_MATRICES, 4), xx.dtype)
    x, y, z = tl.where(column == 0, 1, zero), tl.where(column == 1, 1, zero), tl.where(column == 2, 1, zero)
    for _ in range(_SWEEPS):
        xx, yy, xy, xz, yz, x, y = _rotate(xx, yy, xy, xz, yz, x, y)
        xx, zz, xz, xy, yz, x, z = _rotate(xx, zz, xz, xy, yz, x, z)
        yy, zz, yz, xy, xz, y, z = _rotate(yy, zz, yz, xy, xz, y, z)
    rank_x = (yy > xx).to(tl.int32) + (zz > xx).to(tl.int32)
    rank_y = (xx >= yy).to(tl.int32) + (zz > yy).to(tl.int32)
    rank_z = (xx >= zz).to(tl.int32) + (yy >= zz).to(tl.int32)
    tl.store(out + 9 * number + 3 * rank_x + column, x, column < 3)
    tl.store(out + 9 * number + 3 * rank_y + column, y, column < 3)
    tl.store(out + 9 * number + 3 * rank_z + column, z, column < 3)


@triton.jit
def _rotate(
    pp: tl.tensor, qq: tl.tensor, pq: tl.tensor, pr: tl.tensor, qr: tl.tensor, p: tl.tensor, q: tl.tensor
) -> tuple[tl.tensor, ...]:
    """The arguments after the least turn of the axes p and q that makes their covariance zero."""
    cotangent = (qq - pp) / tl.where(pq == 0, 1, 2 * pq)  # Of twice the angle.
    cotangent = tl.minimum(tl.maximum(cotangent, -1e18), 1e18)  # Its square still fits float32.
    tangent = tl.where(cotangent < 0, -1, 1) / (tl.abs(cotangent) + tl.sqrt(1 + cotangent * cotangent))
    tangent = tl.where(pq == 0, 0, tangent)
    cos = 1 / tl.sqrt(1 + tangent * tangent)
    sin = tangent * cos
    shift = tangent * pq
    return (
        pp - shift,
        qq + shift,
        0 * pq,
        cos * pr - sin * qr,
        sin * pr + cos * qr,
        cos * p - sin * q,
        sin * p + cos * q,
    )
