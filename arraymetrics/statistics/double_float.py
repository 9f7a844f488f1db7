"""Double-floats: numbers kept as the sum of two floats, along a leading axis of length 2.

The high part is a float32 value on every backend. A float64 pair can therefore be cast to float32,
as by ``jit``, and still holds counts exactly to 2**48 and sums to 14 digits. Beyond a ``reach``,
the high part is left a float64, so that the pair has all its digits.
"""

import numpy as np

from .._typing import Array
from ..backends import NUMPY, Backend


def add(backend: Backend, a: Array, b: Array, reach: Array = None) -> Array:
    a_high, b_high = backend.opaque((a[0, ...], b[0, ...]))
    high = a_high + b_high
    b_rounded = high - a_high
    error = (a_high - (high - b_rounded)) + (b_high - b_rounded)
    error = backend.xp.where(backend.xp.isfinite(high), error, backend.xp.zeros_like(error))
    return normalised(backend, high, error + (a[1, ...] + b[1, ...]), reach)


def normalised(backend: Backend, high: Array, low: Array, reach: Array = None) -> Array:
    xp = backend.xp
    total = rounded = high + low
    if total.dtype != xp.float32:
        rounded = xp.astype(backend.opaque(xp.astype(total, xp.float32)), total.dtype)
        is_near = xp.isfinite(rounded) if reach is None else xp.abs(rounded) < reach
        rounded = xp.where(is_near, rounded, total)
    low = xp.where(xp.isfinite(total), (high - rounded) + low, xp.zeros_like(low))
    return xp.stack([rounded, low])


@np.errstate(all="ignore")
def in_float32(pairs: Array) -> Array:
    """Of a host array."""
    return normalised(NUMPY, *pairs.astype(np.float64, copy=False)).astype(np.float32)


def split(backend: Backend, x: Array) -> tuple[Array, Array]:
    """Floats or counts as a high and a low part."""
    xp = backend.xp
    if x.dtype == backend.index and backend.bits == 32:
        return xp.astype(x & ~0xFF, backend.real), xp.astype(x & 0xFF, backend.real)
    x = xp.astype(x, backend.real, copy=False)
    return x, xp.zeros_like(x)
