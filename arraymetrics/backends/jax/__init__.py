"""The JAX backend: traced under transformations, and otherwise compiled once per plan."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from math import inf
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..._cache import cached
from ..._typing import Array
from ...graph.program import Program
from ...graph.terms import Shape
from ..base import Backend, Columns, Value
from ..primitives import Sorted
from . import integers, meshes, placement, reductions, settings, sorting, sums

_LARGE = 2**18  # Entries of a result from which copying it takes longer than handing it over.
_FEW_VALUES = 1024


class JaxBackend(Backend):
    """``sharding`` says where results go; None leaves that to JAX."""

    updates_sparsely = True

    def __init__(self, bits: int, sharding: Any, *, traced: bool, on_one_cpu: bool) -> None:
        super().__init__(jnp, None, bits)
        self._sharding, self.traced, self.shares_host_memory = sharding, traced, on_one_cpu

    def asarray(self, x: Any, dtype: Any = None) -> Array:
        if isinstance(x, np.ndarray | np.generic) and not self.traced:
            return jax.device_put(np.asarray(x, dtype))  # jnp.asarray compiles for each new shape.
        return jnp.asarray(x, dtype)

    def to_host(self, x: Array) -> Array:
        return np.asarray(x if self.shares_host_memory else jax.device_get(x))

    def from_host(self, x: Array) -> Array:
        if x.dtype.kind == "i" and self.bits == 32 and x.max(initial=0) >= 2**31:
            with jax.enable_x64(True):  # A count stays exact, even beyond int32.
                return placement.put(x, self._sharding)
        if self.shares_host_memory and x.size > _LARGE:
            x = placement.aligned(x)
        return placement.put(x, self._sharding)

    def fetch(self, arrays: Sequence[Array]) -> list[Array]:
        return [np.asarray(x, np.float64)[()] for x in jax.device_get(list(arrays))]

    def adopt(self, x: Array, beside: Sequence[Array] = ()) -> Array:
        if self.traced:
            return meshes.typed_like(jnp.asarray(x), beside)
        return placement.put(x, self._sharding)

    def copy(self, x: Array) -> Array:
        return jnp.copy(x)

    def active(self) -> AbstractContextManager[Any]:
        return settings.usual_promotion() if self.traced else settings.eagerly()

    def call(self, function: Callable[..., Value], plan: Any, *arrays: Any) -> Value:
        return _compiled(function, plan, self)(*arrays)

    def opaque(self, x: Array) -> Array:
        return lax.optimization_barrier(x)

    def without_gradient(self, x: Array) -> Array:
        return lax.stop_gradient(x)

    def fold(self, function: Callable[[Value, Value], Value], stacked: Value) -> Value:
        first = jax.tree.map(lambda x: x[0], stacked)
        rest = jax.tree.map(lambda x: x[1:], stacked)
        return lax.scan(lambda carry, x: (function(carry, x), None), first, rest)[0]

    def on_one_device(self, x: Array) -> Array:
        # Given a bare device, device_put would leave an Explicit mesh in the array's type.
        return jax.device_put(x, x.addressable_shards[0].data.sharding)

    def placed_like(self, x: Array, other: Array) -> Array:
        if not isinstance(x, jax.core.Tracer):
            return jax.device_put(x, other.sharding) if getattr(other, "committed", False) else x
        sharding = jax.typeof(other).sharding
        return jax.sharding.reshard(x, sharding) if sharding.mesh.explicit_axes else x

    def unless_needless(self, needed: Array, function: Callable[[Array], Array], x: Array) -> Array:
        return lax.cond(needed, function, lambda same: same, x)

    def written(self, x: Array, key: Any, values: Array) -> Array:
        if isinstance(key[1], slice):  # As a scatter, this would go over all of x.
            return lax.dynamic_update_slice_in_dim(x, values, key[1].start, 1)
        return x.at[key].set(values, mode="promise_in_bounds", wrap_negative_indices=False)

    def added(self, x: Array, key: tuple[int, Array], values: Array) -> Array:
        return x.at[key].add(values, mode="promise_in_bounds", wrap_negative_indices=False)

    def gather_shards(self, x: Array, axis_name: Any) -> Array:
        return meshes.gather(x, axis_name)

    def run(self, program: Program, columns: Columns) -> tuple[list[Array], Array]:
        return reductions.run(self, program, columns)

    def joined(self, arrays: Sequence[Array]) -> Array:
        size = sum(x.size for x in arrays)
        if size * len(arrays) > 2**14:
            return super().joined(arrays)
        # A concatenation takes a kernel for each operand; selections fuse into one.
        place, result, start = jnp.arange(size), jnp.zeros(size, arrays[0].dtype), 0
        for x in arrays:
            padded = jnp.pad(x.ravel(), (start, size - start - x.size)) if x.ndim else x
            result, start = jnp.where(place >= start, padded, result), start + x.size
        return result

    def magnitude(self, x: Array) -> Array:
        return x * jnp.sign(x)

    def lookup(self, table: Array, index: Array) -> Array:
        return table.at[index].get(mode="clip", wrap_negative_indices=False)

    def float_bits(self, x: Array) -> Array:
        return lax.bitcast_convert_type(x.astype(jnp.float32), jnp.int32).astype(self.index)

    def total(self, x: Array, axis: int) -> Array:
        return sums.total(x, axis)

    def largest(self, x: Array, axis: int) -> Array:
        if jnp.issubdtype(x.dtype, jnp.floating):
            x = jnp.where(jnp.isnan(x), jnp.inf, x)  # On the CPU, a long maximum skips NaN.
        return x.max(axis)

    def scatter_add(self, index: Array, x: Array, size: int) -> Array:
        return sums.scatter_add(self, index, x, size)

    def scatter_max(self, index: Array, x: Array, size: int, initial: float) -> Array:
        return sums.scatter_max(index, x, size, initial)

    def sort(
        self,
        values: Array,
        carried: tuple[Array, ...] = (),
        segments: Array | None = None,
        count: int = 1,
        *,
        descending: bool = False,
    ) -> Sorted:
        return sorting.sort(values, carried, segments, descending)

    def sort_rows(self, values: Array, carried: tuple[Array, ...], count: int) -> Sorted:
        values, *moved = (x.reshape(count, -1) for x in (values, *carried))
        ordered = sorting.sort(values, tuple(moved), None, True)
        segments = lax.broadcasted_iota(self.index, values.shape, 0).ravel()
        return Sorted(ordered.values.ravel(), tuple(x.ravel() for x in ordered.carried), segments)

    def sorted_rows(self, x: Array) -> Array:
        return sorting.sort(jnp.where(jnp.isnan(x), jnp.nan, x), (), None, False).values

    def top(self, x: Array, count: int) -> Array:
        return sorting.top(x, count).astype(self.index)

    def computed_on_host(
        self, function: Callable[..., Array], shape: Shape, *arrays: Array
    ) -> Array:
        def called(*given: Array) -> Array:
            return np.asarray(function(*map(np.asarray, given)), self.real)

        result = jax.ShapeDtypeStruct(shape, self.real)
        return jax.pure_callback(called, result, *arrays, vmap_method="sequential")

    def changes(self, ordered: Array) -> Array:
        if jnp.issubdtype(ordered.dtype, jnp.floating):  # XLA takes subnormal numbers for 0.
            ordered = lax.bitcast_convert_type(ordered, f"int{8 * ordered.dtype.itemsize}")
        return super().changes(ordered)

    def extremes(self, x: Array) -> tuple[Array, Array]:
        return integers.extremes(x)

    def unsort(self, values: Array, origins: Array) -> Array:
        return sorting.unsort(values, origins)

    def positions(self, flags: Array) -> Array:
        rows = len(flags)
        targets = jnp.where(flags, jnp.cumsum(flags) - 1, rows)
        places = jnp.full(rows, rows - 1).at[targets]
        return places.set(self.arange(rows), mode="drop", wrap_negative_indices=False)

    def distinct(self, x: Array, keep: Array | None, most: float = inf) -> Array:
        ordered, first = self.call(_first_of_each, None, x, keep)
        found, count = jax.device_get(self.call(_compacted, _FEW_VALUES, ordered, first))
        if count > _FEW_VALUES:
            room = 1 << int(count).bit_length()  # So that few sizes are ever compiled.
            found, _ = jax.device_get(self.call(_compacted, room, ordered, first))
        return found[:count]

    def random_counts(self, key: int, resamples: int, rows: int) -> Array:
        words = jax.device_put(np.array(divmod(key, 2**32), np.uint32), self._sharding)
        return self.call(_random_counts, (resamples, rows), words)

    def append(self, buffer: Array, filled: Array, rows: Array, keep: Array) -> Array:
        targets = jnp.where(keep, filled + jnp.cumsum(keep) - 1, len(buffer))
        return buffer.at[targets].set(rows, mode="drop")


def _random_counts(shape: tuple[int, int], backend: Backend, words: Array) -> Array:
    key = jax.random.wrap_key_data(words, impl="threefry2x32")
    drawn = jax.random.randint(key, shape, 0, shape[1])
    return jnp.zeros(shape, backend.index).at[jnp.arange(shape[0])[:, None], drawn].add(1)


def _first_of_each(_: None, backend: Backend, x: Array, keep: Array | None) -> tuple[Array, Array]:
    if keep is not None:
        x = jnp.where(keep, x, x[jnp.argmax(keep != 0)])
    x = lax.sort(x.astype(jnp.uint8) if x.dtype == bool else x, is_stable=False)
    first = jnp.concat([jnp.ones(1, bool), x[1:] != x[:-1]])
    return x, first if keep is None else first & keep.any()


def _compacted(room: int, backend: Backend, x: Array, chosen: Array) -> tuple[Array, Array]:
    """The first chosen values, as many as there is room for; and how many are chosen."""
    so_far = jnp.cumsum(chosen)
    places = jnp.searchsorted(so_far, jnp.arange(min(room, len(x))) + 1)
    return backend.lookup(x, places), so_far[-1]


@cached
def _compiled(function: Callable[..., Any], plan: Any, backend: Backend) -> Callable[..., Any]:
    return jax.jit(meshes.automatic(settings.usual_promotion()(partial(function, plan, backend))))


def backend_of(arrays: Mapping[str, Array]) -> Backend:
    bits = 64 if jax.config.jax_enable_x64 else 32  # type: ignore[attr-defined]
    if any(isinstance(x, jax.core.Tracer) for x in arrays.values()):
        return _backend(bits, None, traced=True, on_one_cpu=False)
    sharding, on_one_cpu = placement.of(arrays.values())
    traced = not on_one_cpu and settings.inside_a_trace()
    return _backend(bits, None if traced else sharding, traced=traced, on_one_cpu=on_one_cpu)


_backend = cache(JaxBackend)
