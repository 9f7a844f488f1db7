"""The CuPy backend: programs become CUDA kernels that read each input once.

Nothing here waits for the device except ``to_host`` and ``fetch``, and the portable ``distinct``.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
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
from . import recording, sorting
from .expressions import STORAGE
from .launch import fixed
from .namespace import NAMESPACE

LONGEST_SCAN = 2**30
"""CuPy gives CUB the length of a scan as a 32-bit integer."""

_HALVES = ("float16", "bfloat16")
_dtype_name = cache(str)


class CuPyBackend(Backend):
    """CuPy works on the current device and on its stream, wherever an array lies.

    The methods that move or copy a state make their own device current, and so does ``call``. The
    others rely on their caller to have entered ``active``.
    """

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
        buffer = _common_buffer(arrays)
        if buffer is None:
            with self.active():
                return super().fetch(arrays)
        whole = self.to_host(buffer)

        def part(x: Array) -> Array:
            start = (x.data.ptr - buffer.data.ptr) // buffer.itemsize
            return whole[start : start + x.size].reshape(x.shape)[()]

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
        many_rows = any(x.ndim and x.shape[0] > recording.MANY_ROWS for x in arrays)
        shapes = tuple([x.shape for x in statistics])
        replay = _recording(self, function, plan, tuple(columns), dtypes, shapes, many_rows)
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

    def unsort(self, values: Array, origins: Array) -> Array:
        result = cupy.ndarray(values.shape, values.dtype)
        result[origins] = values
        return result

    def positions(self, flags: Array) -> Array:
        result = cupy.ndarray(flags.shape, self.index)
        fixed("positions", 2).over(flags.size, 0, self.prefix_sums(flags), result)
        return result


def _common_buffer(arrays: Sequence[Array]) -> Array | None:
    """The flat float64 array that all are stretches of, as the results of a recording are."""
    base = arrays[0].base
    if base is None or base.ndim != 1 or base.dtype != np.float64:
        return None
    return base if all(x.base is base and x.flags.c_contiguous for x in arrays) else None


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
    many_rows: bool,
) -> recording.Recording:
    named = dict(zip(names, map(_dtype_name, dtypes), strict=True))
    return recording.Recording(backend, function, plan, named, shapes, many_rows)


def backend_of(arrays: Mapping[str, Array]) -> Backend:
    return _backend(common_device(arrays).id)


_backend = cache(CuPyBackend)
