"""Sorting under XLA, which is over three times faster for one integer array than for any other."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..._typing import Array
from ..portable import Sorted

_FEW = 4096  # Up to here, packing saves less time than it takes to compile.


def sort(
    values: Array, carried: tuple[Array, ...], segments: Array | None, descending: bool
) -> Sorted:
    """Along the last axis."""
    ordered = _sort(lax.stop_gradient(values), carried, segments, descending)
    if ordered.values.dtype.kind != "f" or not jnp.issubdtype(values.dtype, jnp.floating):
        return ordered
    return ordered._replace(values=_with_gradient(descending, ordered.values, values, segments))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _with_gradient(
    descending: bool, ordered: Array, values: Array, segments: Array | None
) -> Array:
    """Integer keys carry no gradient, so one that is asked for takes a sort of its own."""
    return ordered


@_with_gradient.defjvp
def _sort_tangents(descending: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    ordered, values, segments = primals
    keys = -values if descending else values
    order = jnp.lexsort((keys,) if segments is None else (keys, segments))
    return ordered, jnp.take_along_axis(tangents[1], order, -1).astype(ordered.dtype)


def _sort(
    values: Array, carried: tuple[Array, ...], segments: Array | None, descending: bool
) -> Sorted:
    values = values.astype(jnp.float32) if values.dtype.itemsize < 4 else values
    keys = _keys(values)
    keys = ~keys if descending and keys.dtype.kind == "u" else keys
    keys = -keys if descending and values.dtype.kind == "f" else keys
    keys = ~keys if descending and values.dtype.kind == "i" else keys
    flags = 0 < len(carried) <= 3 and all(x.dtype == bool for x in carried)
    if segments is not None:
        segments, keys, *moved = lax.sort((segments, keys, *carried), is_stable=False, num_keys=2)
    elif flags and values.dtype.kind == "f" and values.size > _FEW:
        keys, *moved = _sort_with_flags(keys, carried)
    else:
        keys, *moved = _sort_together(keys, carried)
    if values.dtype.kind != "f":
        return Sorted(~keys if descending else keys, tuple(moved), segments)
    return Sorted(_floats(-keys if descending else keys, values.dtype), tuple(moved), segments)


def _keys(values: Array) -> Array:
    """Integers in the order of the values. Both zeros become 0."""
    if values.dtype.kind != "f":
        return values
    bits = lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}")
    return jnp.where(bits < 0, -(bits & np.iinfo(bits.dtype).max), bits)


def _floats(keys: Array, dtype: Array) -> Array:
    return lax.bitcast_convert_type(
        jnp.where(keys < 0, -keys | np.iinfo(keys.dtype).min, keys), dtype
    )


def _sort_together(keys: Array, carried: tuple[Array, ...]) -> list[Array]:
    return list(lax.sort((keys, *carried), is_stable=False))


def _sort_with_flags(keys: Array, flags: tuple[Array, ...]) -> list[Array]:
    """Real scores leave out most magnitudes near zero. Closing that gap makes room for flags."""
    largest = np.iinfo(keys.dtype).max
    gap = jnp.where(keys == 0, largest, jnp.abs(keys)).min() - 1
    close = keys - jnp.sign(keys) * gap
    room = largest >> len(flags)
    origin = close.min() // 2 + close.max() // 2

    def packed() -> list[Array]:
        bits = close - origin
        for flag in flags:
            bits = bits * 2 + flag
        bits = lax.sort(bits, is_stable=False)
        closed = (bits >> len(flags)) + origin
        moved = [(bits >> shift) & 1 == 1 for shift in reversed(range(len(flags)))]
        return [closed + jnp.sign(closed) * gap, *moved]

    return lax.cond(close.max() - origin < room - 2, packed, lambda: _sort_together(keys, flags))
