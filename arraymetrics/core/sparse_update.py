"""An update that goes only to those entries of a state's large tables that the batch reaches.

A thousand classes in 4,096 bins are eight million entries, and a batch has far fewer.
"""

from collections.abc import Mapping
from math import inf, prod

import numpy as np

from .._cache import cached
from .._typing import Array
from ..backends import Backend
from ..backends.interpreter import Interpreter
from ..inputs.columns import flattened
from ..statistics import double_float
from ..statistics.statistic import Histogram, Statistic
from .state_layout import StateLayout

_LARGE = 2**15  # Entries. A smaller table is as quickly made afresh and added whole.
_SPARSE = 8  # How many times as large as the batch it must be.
_MOST_IN_BATCH = 2**22  # Entries. A float32 can count them, on top of a low part.


def tables_of(layout: StateLayout, arrays: Mapping[str, Array]) -> frozenset[Statistic]:
    """The statistics that are so much larger than this batch."""
    if layout.shape[1] < _LARGE:
        return frozenset()
    schema = layout.plan.schema
    if layout.plan.rows.group_shape and layout.plan.reducer.shifts.means:
        return frozenset()  # Merging a mean takes the weight that each side has.
    rows = prod(arrays[schema.row_source].shape[: schema.row_axes or 1])
    return frozenset(x for x in layout.statistics if _is_sparse(x, rows))


def _is_sparse(statistic: Statistic, rows: int) -> bool:
    size, reduction = prod(statistic.shape), statistic.reduction
    if size < _LARGE or type(statistic) not in (Statistic, Histogram):
        return False
    if reduction is None or reduction.index is None:
        return reduction is None
    entries = rows * prod(reduction.index.shape)
    return reduction.shape == statistic.shape and entries <= min(size // _SPARSE, _MOST_IN_BATCH)


class SparseUpdate:
    def __init__(self, layout: StateLayout, tables: frozenset[Statistic]) -> None:
        self._layout, self._rest = layout, StateLayout(layout.plan, tables)
        spans = layout.spans.items()
        self._tables = [(at.start, x.reduction) for x, at in spans if x in tables and x.reduction]
        self._terms = [x for _, r in self._tables for x in (r.value, r.index) if x is not None]
        self._spans: list[slice] = []
        """Of the other statistics, joined where they touch."""
        for span in (layout.spans[x] for x in self._rest.statistics):
            touches = self._spans and self._spans[-1].stop == span.start
            self._spans.append(slice((self._spans.pop() if touches else span).start, span.stop))

    def updated(self, backend: Backend, packed: Array, arrays: Mapping[str, Array]) -> Array:
        """On the host, ``packed`` may be float32, and then stays so."""
        xp, schema = backend.xp, self._layout.plan.schema
        rest = xp.concat([_real(backend, packed[:, span]) for span in self._spans], axis=1)
        new = _real(backend, _like(packed, self._rest.of_rows(backend, arrays)))
        rest, start = _like(packed, self._rest.merged(backend, rest, new)), 0
        packed = backend.copy(packed)
        for span in self._spans:
            stop = start + span.stop - span.start
            packed, start = backend.written(packed, (slice(None), span), rest[:, start:stop]), stop
        columns = flattened(backend, schema, arrays)
        value = Interpreter(backend, columns, schema.anchor)
        value.know(self._terms, backend.evaluate(self._terms, columns))
        for start, reduction in self._tables:
            index, x = backend.entries(reduction, value)
            add = _counted if x.dtype == backend.index else _summed
            packed = add(backend, packed, index + start, x)
        return packed


def _counted(backend: Backend, packed: Array, index: Array, ones: Array) -> Array:
    """A low part takes millions of counts without rounding, so the high one is seldom touched."""
    xp, pairs = backend.xp, (slice(None), index)

    def carried(packed: Array) -> Array:
        sums = double_float.normalised(backend, *backend.halves(_real(backend, packed[pairs])))
        return backend.written(packed, pairs, _like(packed, sums))

    packed = backend.added(packed, (1, index), xp.astype(ones, packed.dtype))
    return backend.unless_needless(xp.any(packed[1, index] > _MOST_IN_BATCH), carried, packed)


def _summed(backend: Backend, packed: Array, index: Array, x: Array) -> Array:
    """The state itself chooses one of the entries that share a bin, to collect their sum."""
    xp, pairs, count = backend.xp, (slice(None), index), index.shape[0]
    before = _real(backend, packed[pairs])
    # This adds 0. Unless the write depends on the read, XLA copies the state to allow both.
    places = backend.arange(count) + xp.astype(before[1] == inf, backend.index)
    packed = backend.written(packed, (1, index), xp.astype(places, packed.dtype))
    chosen = xp.astype(packed[1, index], backend.index)
    totals = backend.lookup(backend.scatter_add(chosen, x, count), chosen)
    sums = double_float.add(backend, before, xp.stack([totals, xp.zeros_like(totals)]))
    return backend.written(packed, pairs, _like(packed, sums))


def _real(backend: Backend, x: Array) -> Array:
    return backend.xp.astype(x, backend.real, copy=False)


def _like(packed: Array, pairs: Array) -> Array:
    is_narrower = isinstance(packed, np.ndarray) and packed.dtype == np.float32
    return double_float.in_float32(pairs) if is_narrower else pairs


sparse_update = cached(SparseUpdate)
