"""Sorting under XLA.

On the CPU it is over three times faster for one integer array than for any other. On a GPU it has
a radix sort only for one array of keys, alone or with one of 16 to 64 bits.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..._typing import Array
from ..primitives import Sorted
from .settings import usual_promotion

_FEW = 4096  # Up to here, the quicker ways save less time than they take to compile.
_SHORT_ROW = 32


def sort(
    values: Array, carried: tuple[Array, ...], segments: Array | None, descending: bool
) -> Sorted:
    """Along the last axis."""
    ordered = _sort(lax.stop_gradient(values), carried, segments, descending)
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return ordered
    return ordered._replace(values=_with_gradient(descending, ordered.values, values, segments))


def top(values: Array, count: int) -> Array:
    """On the CPU, only float32 is selected without a sort of the whole row."""
    values = values.astype(jnp.float32) if values.dtype.itemsize < 4 else values
    return lax.top_k(lax.stop_gradient(values), count)[1]


def unsort(values: Array, origins: Array) -> Array:
    places = jnp.zeros_like(values).at[origins]
    return places.set(values, unique_indices=True, wrap_negative_indices=False)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _with_gradient(
    descending: bool, ordered: Array, values: Array, segments: Array | None
) -> Array:
    """Integer keys carry no gradient, so one that is asked for takes a sort of its own."""
    return ordered


@_with_gradient.defjvp
@usual_promotion()
def _sort_tangents(descending: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    ordered, values, segments = primals
    keys = -values if descending else values
    order = jnp.lexsort((keys,) if segments is None else (keys, segments))
    return ordered, jnp.take_along_axis(tangents[1], order, -1).astype(ordered.dtype)


def _sort(
    values: Array, carried: tuple[Array, ...], segments: Array | None, descending: bool
) -> Sorted:
    values = values.astype(jnp.float32) if values.dtype.itemsize < 4 else values
    arrays = _keys(values, descending), carried, segments
    on_cpu = partial(_sort_on_cpu, values.dtype.kind == "f")
    keys, moved, segments = lax.platform_dependent(*arrays, cpu=on_cpu, default=_sort_in_pairs)
    return Sorted(_values(keys, values.dtype, descending), moved, segments)


def _sort_on_cpu(
    are_floats: bool, keys: Array, carried: tuple[Array, ...], segments: Array | None
) -> Sorted:
    many, few_flags = keys.size > _FEW, 0 < len(carried) <= 3 and _are_flags(carried)
    if segments is not None:
        segments, keys, *moved = lax.sort((segments, keys, *carried), is_stable=False, num_keys=2)
    elif many and keys.shape[-1] <= _SHORT_ROW:
        keys, *moved = _sort_by_counting(keys, carried)
    elif many and few_flags and are_floats:
        keys, *moved = _sort_with_flags(keys, carried)
    else:
        keys, *moved = _sort_together(keys, carried)
    return Sorted(keys, tuple(moved), segments)


def _sort_in_pairs(keys: Array, carried: tuple[Array, ...], segments: Array | None) -> Sorted:
    if segments is None and not carried:
        return Sorted(lax.sort(keys, is_stable=False), (), None)
    if segments is None and len(carried) <= 16 and _are_flags(carried):
        bits = sum(flag.astype(jnp.uint16) << at for at, flag in enumerate(carried))
        keys, bits = _sort_pair(keys, bits)
        return Sorted(keys, tuple(bits >> at & 1 == 1 for at in range(len(carried))), None)
    if segments is None and len(carried) == 1 and carried[0].dtype.itemsize > 1:
        keys, moved = _sort_pair(keys, carried[0])
        return Sorted(keys, (moved,), None)
    places = lax.broadcasted_iota("int32" if keys.size < 2**31 else int, keys.shape, keys.ndim - 1)
    ordered, order = _sort_pair(keys, places)
    take = partial(jnp.take_along_axis, axis=-1, mode="promise_in_bounds")
    if segments is not None:
        segments, order = _sort_pair(take(segments, order), order)
        ordered = take(keys, order)
    return Sorted(ordered, tuple(take(x, order) for x in carried), segments)


def _sort_pair(keys: Array, x: Array) -> tuple[Array, Array]:
    """Stable. The radix sort of a pair wants unsigned keys."""
    unsigned = np.dtype(f"uint{8 * keys.dtype.itemsize}")
    sign = unsigned.type(-np.iinfo(keys.dtype).min)
    bits, x = lax.sort((lax.bitcast_convert_type(keys, unsigned) ^ sign, x))
    return lax.bitcast_convert_type(bits ^ sign, keys.dtype), x


def _are_flags(arrays: tuple[Array, ...]) -> bool:
    return all(x.dtype == bool for x in arrays)


def _keys(values: Array, descending: bool) -> Array:
    """Integers that ascend in the order wanted. Both zeros become 0."""
    if values.dtype.kind != "f":
        return ~values if descending else values
    bits = lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}")
    keys = jnp.where(bits < 0, -(bits & np.iinfo(bits.dtype).max), bits)
    return -keys if descending else keys


def _values(keys: Array, dtype: Any, descending: bool) -> Array:
    """The inverse of ``_keys``."""
    if dtype.kind != "f":
        return ~keys if descending else keys
    keys = -keys if descending else keys
    bits = jnp.where(keys < 0, -keys | np.iinfo(keys.dtype).min, keys)
    return lax.bitcast_convert_type(bits, dtype)


def _sort_by_counting(keys: Array, carried: tuple[Array, ...]) -> list[Array]:
    """An entry's place is how many go before it. XLA's sort has a high cost for each row."""
    rows, width = keys.shape
    column = jnp.arange(width)
    place = jnp.arange(rows)[:, None] * width
    for number, other in enumerate(jnp.split(keys, width, axis=-1)):
        place += jnp.where(number < column, other <= keys, other < keys)
    return [unsort(x.ravel(), place.ravel()).reshape(rows, width) for x in (keys, *carried)]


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
