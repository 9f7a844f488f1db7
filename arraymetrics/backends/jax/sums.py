"""Sums and scatters that stay accurate in float32."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ..._typing import Array
from ..base import Backend
from .settings import usual_promotion

_FEW_BINS = 512
_SCATTER_ROWS = 2**22  # A plain float32 sum of this many terms is still within a factor of 2.


def total(x: Array, axis: int) -> Array:
    if x.dtype != jnp.float32 or axis != 0 or len(x) <= 256 or x.size > 2**15:
        return x.sum(axis)
    # XLA adds a small float32 array in long runs, which can drift by 1e-6.
    padded = jnp.pad(x, [(0, -len(x) % 16)] + [(0, 0)] * (x.ndim - 1))
    return total(lax.optimization_barrier(padded.reshape(16, -1, *x.shape[1:]).sum(0)), 0)


def scatter_add(backend: Backend, index: Array, x: Array, size: int) -> Array:
    def compared() -> Array:
        return total(_in_own_bin(index, x, size, 0), 0)

    def scattered() -> Array:
        if x.dtype == backend.index:
            return _plain_scatter(index, x, size)
        parts = [slice(start, start + _SCATTER_ROWS) for start in range(0, len(x), _SCATTER_ROWS)]
        return jnp.stack([_exact_scatter(backend, size, index[p], x[p]) for p in parts]).sum(0)

    if x.dtype != backend.index and (size <= 4 or size * len(x) <= 2**15):
        return compared()
    return _by_platform(size, scattered, compared)


def scatter_max(index: Array, x: Array, size: int, initial: float) -> Array:
    return _by_platform(
        size,
        lambda: jnp.full(size, initial, x.dtype).at[index].max(x),
        lambda: _in_own_bin(index, x, size, initial).max(0, initial=initial),
    )


def _by_platform(size: int, scattered: Callable[[], Array], compared: Callable[[], Array]) -> Array:
    """A GPU's threads would queue for a few bins, and a TPU scatters one entry at a time."""
    if size > _FEW_BINS:
        return scattered()
    return lax.platform_dependent(cpu=scattered, default=compared)


def _in_own_bin(index: Array, x: Array, size: int, otherwise: float) -> Array:
    """A column for each bin. XLA computes it inside the reduction, and never stores it."""
    return jnp.where(index[:, None] == jnp.arange(size), x[:, None], jnp.array(otherwise, x.dtype))


def _plain_scatter(index: Array, x: Array, size: int) -> Array:
    bins = jnp.zeros(size, x.dtype).at[index]
    return bins.add(x, mode="promise_in_bounds", wrap_negative_indices=False)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _exact_scatter(backend: Backend, size: int, index: Array, x: Array) -> Array:
    """A scatter adds one term at a time, so floats drift. Integers do not."""
    rough = _plain_scatter(index, jnp.abs(x), size)
    unit = backend.power_of_two_above(2 * rough)
    result = jnp.zeros_like(rough)
    for limb, scale in backend.limbs(x / unit[index], len(x)):
        result += _plain_scatter(index, limb, size).astype(x.dtype) * scale
    return jnp.where(jnp.isfinite(rough), result * unit, rough)


@_exact_scatter.defjvp
@usual_promotion()
def _exact_scatter_jvp(backend: Backend, size: int, primals: Any, tangents: Any) -> Any:
    return _exact_scatter(backend, size, *primals), _plain_scatter(primals[0], tangents[1], size)
