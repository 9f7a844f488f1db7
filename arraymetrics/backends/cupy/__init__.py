"""The CuPy backend: programs become CUDA kernels that read each input once.

Nothing here waits for the device except ``to_host``, ``fetch``, ``distinct`` and ``sorted_apart``.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from math import inf
from typing import Any

import cupy
import numpy as np

from ..._cache import cached
from ..._typing import Array
from ...graph.program import MASK, Program
from ...graph.terms import Term
from .. import common_device
from ..base import Backend, Columns, Value
from ..primitives import Sorted
from . import distinct, recording, sorting, steps
from .expressions import STORAGE
from .launch import MOST_BLOCKS, fixed
from .namespace import NAMESPACE

LONGEST_SCAN = 2**30
"""CuPy gives CUB the length of a scan as a 32-bit integer."""

_HALVES = ("float16", "bfloat16")
_SHARE = 4096  # Of a long row, the least that one block adds up.
_dtype_name = cache(str)


class CuPyBackend(Backend):
    """CuPy works on the current device and on its stream, wherever an array lies.

    The methods that move or copy a state make their own device current, and so does ``call``. The
    others rely on their caller to have entered ``active``.
    """

    long_column = 2**20

    def __init__(self, device: int) -> None:
        super().__init__(NAMESPACE, cupy.cuda.Device(device))

    def active(self) -> AbstractContextManager[Any]:
        return cupy.cuda.Device(self.device.id)

    def asarray(self, x: Any, dtype: Any = None) -> Array:
        if isinstance(x, cupy.ndarray) and (dtype is None or x.dtype == dtype):
            return x
        return super().asarray(x, dtype)

    def dtype_name(self, x: Array) -> str:
        return _dtype_name(x.dtype)

    def to_host(self, x: Array) -> Array:
        with self.active():
            return x.get()

    def fetch(self, arrays: Sequence[Array]) -> list[Array]:
        buffers = {id(x.base): x.base for x in arrays}
        most = 1 if any(x.ndim for x in arrays) else 2  # Joining scalars takes a launch for each.
        if len(buffers) > most or not all(map(_is_in_buffer, arrays)):
            with self.active():
                return super().fetch(arrays)
        fetched = {key: self.to_host(buffer) for key, buffer in buffers.items()}

        def part(x: Array) -> Array:
            start = (x.data.ptr - x.base.data.ptr) // x.itemsize
            return fetched[id(x.base)][start : start + x.size].reshape(x.shape)[()]

        return [part(x) for x in arrays]

    def adopt(self, x: Array, beside: Sequence[Array] = ()) -> Array:
        if isinstance(x, cupy.ndarray) or x.any():
            return self.asarray(x)
        with self.active():  # Without an upload, a graph can capture a first update.
            return self.zeros(x.shape, x.dtype)

    def copy(self, x: Array) -> Array:
        with self.active():
            return x.copy()

    def call(self, function: Callable[..., Value], plan: Any, *arrays: Any) -> Value:
        with self.active():
            return function(plan, self, *arrays)

    def fused(
        self, function: Callable[..., Value], plan: Any, columns: Columns, *statistics: Array
    ) -> Value:
        arrays = list(columns.values())
        dtypes = tuple([x.dtype for x in arrays])
        shapes, layout = tuple([x.shape for x in statistics]), recording.layout_of(arrays)
        replay = _recording(self, function, plan, tuple(columns), dtypes, shapes, layout)
        arrays += [x if x.flags.c_contiguous else x.copy() for x in statistics]
        return replay(arrays)

    def run(self, program: Program, columns: Columns) -> tuple[list[Array], Array]:
        return self.fused(_run, program, columns)

    def evaluate(self, terms: Sequence[Term], columns: Columns) -> list[Array]:
        def is_ready(term: Term) -> bool:
            return term.op == "column" and term.dtype not in _HALVES and MASK not in columns

        computed = tuple(term for term in terms if not is_ready(term))
        results = self.fused(_evaluate, computed, columns) if computed else []
        values = dict(zip(computed, results, strict=True))
        return [values[x] if x in values else columns[x.args[0]] for x in terms]

    def lookup(self, table: Array, index: Array) -> Array:
        if table.ndim != 1 or index.ndim != 1 or index.dtype != self.index or not table.size:
            return super().lookup(table, index)
        result = cupy.ndarray(index.shape, table.dtype)
        gather = fixed("gather", 3, word=STORAGE[f"uint{8 * table.itemsize}"])
        gather.over(index.size, table.size, table, index, result)
        return result

    def total(self, x: Array, axis: int) -> Array:
        """CuPy gives each long row a single block, which leaves the device idle if they are few."""
        if x.ndim < 2 or axis % x.ndim < x.ndim - 1 or x.dtype != self.real or not x.size:
            return super().total(x, axis)
        rows = x.reshape(-1, x.shape[-1])
        count, length = rows.shape
        if (shares := min(length // _SHARE, MOST_BLOCKS // count)) < 2:
            return super().total(x, axis)
        return steps.combined(steps.combined(rows, count, shares), count).reshape(x.shape[:-1])

    def prefix_sums(self, x: Array) -> Array:
        sums = cupy.ndarray(x.shape[0] + 1, self.index)
        sums[:1].fill(0)
        for start in range(0, x.shape[0], LONGEST_SCAN):
            part = sums[start + 1 : start + 1 + LONGEST_SCAN]
            # Only without an axis does this reach CUB.
            cupy.cumsum(x[start : start + LONGEST_SCAN], dtype=self.index, out=part)
            if start:
                part += sums[start]
        return sums

    def power_of_two_above(self, x: Array) -> Array:
        return cupy.ldexp(self.scalar(1, self.real), cupy.minimum(cupy.frexp(x)[1], 1023))

    def scatter_add(self, index: Array, x: Array, size: int) -> Array:
        if x.dtype == self.index:
            return self._scatter("GlobalCounts", index, x, self.zeros((size,), self.index))
        words = self._scatter("GlobalSums", index, x, self.zeros((size, 2), self.real))
        return words[:, 0] + words[:, 1]

    def scatter_max(self, index: Array, x: Array, size: int, initial: float) -> Array:
        if x.dtype != self.real:
            return super().scatter_max(index, x, size, initial)
        return self._scatter("GlobalMaxima", index, x, cupy.full(size, initial, self.real))

    def _scatter(self, kind: str, index: Array, x: Array, bins: Array) -> Array:
        index, x = index.astype(self.index, copy=False), x.astype(bins.dtype, copy=False)
        scatter = fixed("scatter", 3, bins=kind, value=STORAGE[self.dtype_name(bins)])
        scatter.over(index.size, bins.shape[0], index, x, bins)
        return bins

    def sort(
        self,
        values: Array,
        carried: tuple[Array, ...] = (),
        segments: Array | None = None,
        count: int = 1,
        *,
        descending: bool = False,
    ) -> Sorted:
        if self.dtype_name(values) in (*_HALVES, "float32") and count <= 2**sorting.SPARE_BITS:
            values = values.astype(np.float32, copy=False)
            return sorting.sort_float32(self, values, carried, segments, count, descending)
        if carried or segments is not None:
            return super().sort(values, carried, segments, count, descending=descending)
        values = cupy.sort(values)
        return Sorted(values[::-1] if descending else values, (), None)

    def sorts_apart(self, entries: int) -> bool:
        return True

    def sorted_apart(
        self, values: Array, flags: Array, keep: Array | None
    ) -> tuple[Array, Array, Array]:
        if self.dtype_name(values) in ("float32", "float64"):
            return sorting.sorted_apart(values, flags, keep)
        return super().sorted_apart(values, flags, keep)

    def distinct(self, x: Array, keep: Array | None, most: float = inf) -> Array:
        return self.distinct_of_each([x], keep, most)[0]

    def distinct_of_each(
        self, arrays: Sequence[Array], keep: Array | None, most: float = inf
    ) -> list[Array]:
        found = distinct.of_each(arrays, keep) if arrays[0].ndim == 1 else [None] * len(arrays)
        pairs = zip(arrays, found, strict=True)
        return [Backend.distinct(self, x, keep) if some is None else some for x, some in pairs]

    def unsort(self, values: Array, origins: Array) -> Array:
        result = cupy.ndarray(values.shape, values.dtype)
        result[origins] = values
        return result

    def positions(self, flags: Array) -> Array:
        result = cupy.ndarray(flags.shape, self.index)
        fixed("positions", 2).over(flags.size, 0, self.prefix_sums(flags), result)
        return result


def _is_in_buffer(x: Array) -> bool:
    """Whether it is a stretch of a flat float64 array, as the results of a recording are."""
    base = x.base
    is_flat = base is not None and base.ndim == 1 and base.dtype == x.dtype == np.float64
    return is_flat and x.flags.c_contiguous


def _run(program: Program, backend: Backend, columns: Columns) -> tuple[list[Array], Array]:
    return backend.run(program, columns)


def _evaluate(terms: Sequence[Term], backend: Backend, columns: Columns) -> list[Array]:
    return backend.evaluate(terms, columns)


@cached
def _recording(
    backend: Backend,
    function: Callable[..., Any],
    plan: Any,
    names: tuple[str, ...],
    dtypes: tuple[Any, ...],
    shapes: tuple[tuple[int, ...], ...],
    layout: recording.Layout,
) -> recording.Recording:
    named = dict(zip(names, dtypes, strict=True))
    return recording.Recording(backend, function, plan, named, shapes, layout)


def backend_of(arrays: Mapping[str, Array]) -> Backend:
    return _backend(common_device(arrays).id)


_backend = cache(CuPyBackend)
