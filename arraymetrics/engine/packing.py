"""All the fixed-size statistics of a stream in one array of (high, low) pairs.

Every array in a state adds microseconds to each call of a jitted function, so there is only one.
"""

from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from .._typing import Array
from ..backends import NUMPY, Backend
from ..inputs.layout import CELLS, flattened
from ..statistics import pairs
from ..statistics.rows import Slot
from ..statistics.totals import Totals
from .plan import Plan

_KINDS = ("add", "max", "mean", "spread")


class Packing:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.slots = sorted(plan.rows.slots.values(), key=lambda s: (_KINDS.index(s.kind), s.name))
        self.contents = tuple((slot.name, slot.shape) for slot in self.slots)
        """Two packings with the same contents can take turns on one state."""
        self.widths = {x.name: x.shape for x in plan.layout.columns if x.name != CELLS}
        edges = [0, *accumulate(prod(slot.shape) for slot in self.slots)]
        self._spans = {
            s.name: slice(a, b) for s, a, b in zip(self.slots, edges, edges[1:], strict=False)
        }
        self.shape = (2, edges[-1])
        kinds = [slot.kind for slot in self.slots]
        self._maxima = slice(
            edges[kinds.count("add")], edges[kinds.count("add") + kinds.count("max")]
        )
        self._moments = [slot for slot in self.slots if slot.kind in ("mean", "spread")]

    def read(self, backend: Backend, packed: Array, slot: Slot) -> Array:
        return backend.xp.reshape(packed[:, self._spans[slot.name]], (2, *slot.shape))

    def of_rows(self, backend: Backend, arrays: Mapping[str, Array]) -> Array:
        columns = flattened(backend.xp, self.plan.layout, arrays, in_blocks=backend is NUMPY)
        return self._of_columns(backend, columns)

    def merged(self, backend: Backend, a: Array, b: Array) -> Array:
        return backend.fused(Packing._merged, self, {}, a, b)

    def updated(self, backend: Backend, packed: Array, arrays: Mapping[str, Array]) -> Array:
        columns = flattened(backend.xp, self.plan.layout, arrays, in_blocks=backend is NUMPY)
        return backend.fused(Packing._updated, self, columns, packed)

    def _updated(self, backend: Backend, columns: Mapping[str, Array], packed: Array) -> Array:
        return self._merged(backend, {}, packed, self._of_columns(backend, columns))

    def _of_columns(self, backend: Backend, columns: Mapping[str, Array]) -> Array:
        values, fault = self.plan.statistics(backend, columns)
        values[self.plan.fault.position] = fault
        if backend.host:
            packed = np.zeros(self.shape)
            for slot in self.slots:
                x, span = values[slot.position], self._spans[slot.name]
                if slot.kind == "mean":
                    x, packed[1, span] = x[0], x[1].ravel()
                packed[0, span] = x.ravel() if slot.shape else x
            return packed
        xp, chosen = backend.xp, (values[slot.position] for slot in self.slots)
        words = zip(
            *(x if isinstance(x, tuple) else pairs.split(backend, x) for x in chosen), strict=True
        )
        return xp.stack([backend.joined(word) for word in words])

    def _merged(self, backend: Backend, _: Mapping[str, Array], a: Array, b: Array) -> Array:
        """Sums, maxima and moments are each brought to the form of one addition of pairs."""
        xp, sums, maxima = backend.xp, slice(0, self._maxima.start), self._maxima
        first = a[0, maxima] + a[1, maxima] >= b[0, maxima] + b[1, maxima]
        largest = xp.where(first, a[:, maxima], b[:, maxima])
        addends = [(a[:, sums], b[:, sums]), (largest, xp.zeros_like(largest))]
        moments = self.plan.moments.merge(
            xp, lambda slot: self.read(backend, a, slot), lambda slot: self.read(backend, b, slot)
        )
        for slot in self._moments:
            left, right = moments[slot.name]
            addends.append((xp.reshape(left, (2, -1)), xp.reshape(right, (2, -1))))
        return pairs.add(backend, *(xp.concat(side, axis=1) for side in zip(*addends, strict=True)))

    def _words(self, backend: Backend, packed: Array) -> list[Array]:
        words = {slot.position: self.read(backend, packed, slot) for slot in self.slots}
        return [words[position] for position in range(len(words))]

    def on_host(self, packed: Array) -> list[Any]:
        packed = packed.astype(np.float64, copy=False)
        totals = Totals(NUMPY, [x[0] + x[1] for x in self._words(NUMPY, packed)], False)
        totals.fractional = bool(self.plan.fractional_rows(totals).any())
        return self.plan.on_host(totals, self.plan.fault(totals), may_be_empty=True)

    def traced(self, backend: Backend, packed: Array) -> list[Any]:
        parts = [(x[0], x[1]) for x in self._words(backend, packed)]
        weighted = self.plan.rows.weight is not None
        totals = Totals(backend, [high + low for high, low in parts], weighted, None, parts)
        return self.plan.traced(totals, self.plan.fault(totals))


packing_of = lru_cache(maxsize=512)(Packing)
