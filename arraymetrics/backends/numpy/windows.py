"""Weighted sums over a sliding window, as products with a small banded matrix.

That wastes most of its multiplications, and is still several times faster than shifted slices.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..._typing import Array

_BAND = 16  # Outputs for each product.


@lru_cache(maxsize=64)
def _band(taps: tuple[float, ...], outputs: int) -> Array:
    return np.array([np.pad(taps, (at, outputs - 1 - at)) for at in range(outputs)])


def local_moments(x: Array, taps: tuple[float, ...]) -> tuple[Array, Array]:
    origin = x[..., :1, :1]  # In float64, the squares about any value of the image lose little.
    both = np.empty((2, *x.shape))
    np.square(np.subtract(x, origin, out=both[0]), out=both[1])
    mean, squares = _down(_down(both, taps).mT, taps).mT
    squares -= mean * mean
    mean += origin
    return mean, squares


def _down(x: Array, taps: tuple[float, ...]) -> Array:
    """Along the last axis but one."""
    *leading, height, width = x.shape
    outputs = height - len(taps) + 1
    result = np.empty((*leading, outputs, width))
    bands, rest = divmod(outputs, _BAND)

    def banded(x: Array, rows: int) -> Array:
        strides = (*x.strides[:-2], _BAND * x.strides[-2], *x.strides[-2:])
        return as_strided(x, (*leading, bands, rows, width), strides)

    np.matmul(_band(taps, _BAND), banded(x, _BAND + len(taps) - 1), out=banded(result, _BAND))
    if rest:
        np.matmul(_band(taps, rest), x[..., outputs - rest :, :], out=result[..., -rest:, :])
    return result
