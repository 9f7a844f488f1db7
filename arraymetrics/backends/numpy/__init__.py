"""The NumPy backend, which also works for other libraries' arrays that are in host memory."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil, inf
from typing import Any

import numpy as np

from ..._typing import Array
from ...graph.program import Parts, Program
from ...graph.terms import Shape, Term
from ..base import Backend, Columns, Item, Value
from ..primitives import Sorted
from . import blocks, distinct, draws, selection, sorting, sums, windows
from .namespace import NAMESPACE
from .threads import parallel_map, slices

_BLOCK = 2**16
_FEW_TO_SEARCH = 2048
_ZERO = np.float64(0)


class NumPyBackend(Backend):
    host = True
    updates_sparsely = True
    mutable = True
    reads_blocks = True
    long_column = 2**12
    working_set = 2**20
    tile = 2**15

    def zeros(self, shape: Shape, dtype: Any) -> Array:
        return np.zeros(shape, dtype)

    def to_host(self, x: Array) -> Array:
        return x

    def from_host(self, x: Array) -> Array:
        return x if x.ndim else x.item()

    def fetch(self, arrays: Sequence[Array]) -> list[Array]:
        return list(arrays)

    def never(self, condition: Array) -> bool:
        return not (np.count_nonzero(condition) if getattr(condition, "ndim", 0) else condition)

    def always(self, condition: Array) -> bool:
        if getattr(condition, "ndim", 0):
            return np.count_nonzero(condition) == condition.size
        return bool(condition)

    def rows_to_keep(self, keep: Array) -> Array | None:
        return kept if len(kept := self.positions(keep)) else None

    def highest(self, x: Array, otherwise: int) -> int:
        return int(x.max())

    def as_real(self, x: Array) -> Array:
        return x

    def as_countable(self, x: Array) -> Array:
        return x

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
        return [function(items[0])] if len(items) == 1 else parallel_map(function, items)

    def blocks(self, length: int) -> list[slice]:
        return slices(length, ceil(length / ceil(length / (2 * _BLOCK)))) if length else []

    def spans(self, ordered: Array) -> list[slice]:
        cuts = [0]
        while cuts[-1] + _BLOCK < len(ordered):
            start, reach = cuts[-1] + _BLOCK, 64
            while (last := ordered[start - 1 : start + reach])[0] == last[-1] and len(last) > reach:
                start, reach = start + reach, min(2 * reach, _BLOCK)
            cuts.append(start - 1 + int(np.count_nonzero(last == last[0]) or 1))
        return [slice(a, b) for a, b in pairwise([*cuts, len(ordered)]) if a < b]

    def evaluate(self, terms: Sequence[Term], columns: Columns) -> list[Array]:
        return blocks.evaluate(self, tuple(terms), columns) if terms else []

    def run(self, program: Program, columns: Columns) -> tuple[list[Array], Array]:
        if program.parts is not None:
            return self._run_parts(program.parts, columns)
        compiled = program.compiled.get(self)
        if compiled is None:
            compiled = program.compiled[self] = blocks.BlockedProgram(program, self)
        return compiled(columns)

    def _run_parts(self, parts: Parts, columns: Columns) -> tuple[list[Array], Array]:
        results, error_code = self.run(parts.usual, columns)
        for position, level in () if error_code else parts.floors:
            total = results[position]
            if (total.min() if total.ndim else total) < level:
                return results + self.run(parts.rare, columns)[0], error_code
        for reduction in parts.rare.reductions:
            results.append(np.zeros(reduction.shape) if reduction.shape else _ZERO)
        return results, error_code

    def halves(self, x: Array) -> tuple[Array, Array]:
        return x[0], x[1]  # Scalars are many times quicker to compute with than 0-D arrays.

    def clip(self, x: Array, low: float, high: float) -> Array:
        return x.clip(low, high)

    def lookup(self, table: Array, index: Array) -> Array:
        return table.take(index, 0, mode="clip")

    def total(self, x: Array, axis: int) -> Array:
        if axis != 0:
            return np.add.reduce(x, axis)
        return sums.count(x) if x.dtype == np.bool_ else sums.total(x)

    def prefix_sums(self, x: Array) -> Array:
        running = np.empty(len(x) + 1, np.int64)
        running[0], running[1:] = 0, x
        return np.add.accumulate(running, out=running)

    def power_of_two_above(self, x: Array) -> Array:
        return np.ldexp(1.0, np.minimum(np.frexp(x)[1], 1023))

    def scatter_add(self, index: Array, x: Array, size: int) -> Array:
        return sums.scatter_add(index, x, (size,))

    def scatter_add_sorted(self, index: Array, x: Array, size: int) -> Array:
        if len(x) < 4 * size:
            return self.scatter_add(index, x, size)
        edges, totals = index.searchsorted(np.arange(size + 1, dtype=np.intp)), np.zeros(size)
        is_filled = edges[1:] > edges[:-1]
        totals[is_filled] = np.add.reduceat(x, edges[:-1][is_filled], dtype=np.float64)
        return totals

    def added(self, x: Array, key: tuple[int, Array], values: Array) -> Array:
        np.add.at(x[key[0]], key[1], values)
        return x

    def scatter_max(self, index: Array, x: Array, size: int, initial: float) -> Array:
        return sums.scatter_max(index, x, (size,), initial)

    def sort(
        self,
        values: Array,
        carried: tuple[Array, ...] = (),
        segments: Array | None = None,
        count: int = 1,
        *,
        descending: bool = False,
    ) -> Sorted:
        return sorting.sort(values, carried, segments, count, descending)

    def sorts_apart(self, entries: int) -> bool:
        return entries <= _FEW_TO_SEARCH

    def sorted_apart(
        self, values: Array, flags: Array, keep: Array | None
    ) -> tuple[Array, Array, Array]:
        return super().sorted_apart(sorting.sortable(values), flags, keep)

    def top(self, x: Array, count: int) -> Array:
        return selection.top(x, count)

    def top_values(self, x: Array, count: int) -> Array:
        return selection.top_values(x, count)

    def local_moments(self, x: Array, taps: tuple[float, ...]) -> tuple[Array, Array]:
        return windows.local_moments(x, taps)

    def unsort(self, values: Array, origins: Array) -> Array:
        result = np.empty_like(values)
        parallel_map(lambda s: result.put(origins[s], values[s]), slices(len(values), _BLOCK))
        return result

    def neighbours(self, values: Array, rank: int) -> tuple[Array, Array]:
        parted = np.partition(values, rank)
        return parted[rank], parted[min(rank + 1, len(values) - 1) :].min()

    def positions(self, flags: Array) -> Array:
        return flags.nonzero()[0]

    def count_positions(self, positions: Array) -> int:
        return len(positions)

    def repeated(self, counts: Array) -> Array:
        return np.repeat(np.arange(counts.size), counts.ravel())

    def distinct(self, x: Array, keep: Array | None, most: float = inf) -> Array:
        return distinct.distinct(x, keep, most)

    def tallied(self, values: Array, flags: Array) -> tuple[Array, Array, Array] | None:
        return distinct.tallied(values, flags)

    def weighted_totals(self, counts: Array, terms: Array) -> Array:
        # Not by BLAS, whose order of addition depends on how many threads it has.
        return np.einsum("bn,kn->bk", counts.astype(np.float64, copy=False), terms)

    def random_counts(self, key: int, resamples: int, rows: int) -> Array:
        return draws.random_counts(np.random.default_rng(key), resamples, rows)

    def append(self, buffer: Array, filled: Array, rows: Array, keep: Array) -> Array:
        room = buffer[filled : filled + np.count_nonzero(keep)]
        room[...] = rows[keep][: len(room)]
        return buffer


NUMPY = NumPyBackend(NAMESPACE, "cpu")
