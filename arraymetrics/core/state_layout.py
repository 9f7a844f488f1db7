"""All the fixed-size statistics of a stream in one array of (high, low) pairs.

Every array in a state adds microseconds to each call of a jitted function, so there is only one.
"""

from collections.abc import Mapping
from functools import partial
from itertools import accumulate, pairwise
from math import inf, prod
from typing import Any

import numpy as np

from .._cache import cached
from .._typing import Array
from ..backends import NUMPY, Backend
from ..backends.base import Columns
from ..inputs.columns import flattened
from ..inputs.schema import CELLS
from ..statistics import double_float
from ..statistics.rows import Statistic
from ..statistics.values import StatisticValues
from .plan import Plan

_KINDS = ("add", "max", "signed max", "mean", "spread")
# Up to where the high words of sums, and of moments, are float32. A mean as large as a timestamp
# needs the digits more than it needs to survive a cast.
_REACH = (inf, 2.0**32)


class StateLayout:
    """Where each statistic of a plan lies: the sums first, then the maxima, then the moments."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.statistics = sorted(
            plan.rows.statistics.values(), key=lambda s: (_KINDS.index(s.kind), s.name)
        )
        self._contents = [(statistic.name, statistic.shape) for statistic in self.statistics]
        self._widths = {x.name: x.shape for x in plan.schema.columns if x.name != CELLS}

        edges = [0, *accumulate(prod(statistic.shape) for statistic in self.statistics)]
        self.shape = (2, edges[-1])
        spans = (slice(*ends) for ends in pairwise(edges))
        self._spans = dict(zip(self.statistics, spans, strict=True))
        maxima = [span for statistic, span in self._spans.items() if "max" in statistic.kind]
        self._sums = slice(0, maxima[0].start)  # There is always a maximum: the worst fault.
        self._maxima = slice(maxima[0].start, maxima[-1].stop)
        self._moments = [
            statistic for statistic in self.statistics if statistic.kind in ("mean", "spread")
        ]

    def empty(self, bits: int) -> Array:
        """For no rows, on the host."""
        packed = np.zeros(self.shape, f"float{bits}")
        for statistic, span in self._spans.items():
            if statistic.kind == "signed max":
                packed[0, span] = -inf
        return packed

    def is_like(self, other: "StateLayout") -> bool:
        """Whether the two can take turns on one state."""
        shared = self._widths.keys() & other._widths.keys()
        same_widths = all(self._widths[name] == other._widths[name] for name in shared)
        return same_widths and self._contents == other._contents

    def read(self, backend: Backend, packed: Array, statistic: Statistic) -> Array:
        span = self._spans[statistic]
        if not statistic.shape:
            return packed[:, span.start]
        return backend.xp.reshape(packed[:, span], (2, *statistic.shape))

    # From rows

    def of_rows(self, backend: Backend, arrays: Mapping[str, Array]) -> Array:
        return self._of_columns(backend, self._columns(backend, arrays))

    def updated(self, backend: Backend, packed: Array, arrays: Mapping[str, Array]) -> Array:
        return backend.fused(StateLayout._updated, self, self._columns(backend, arrays), packed)

    def _columns(self, backend: Backend, arrays: Mapping[str, Array]) -> Columns:
        return flattened(backend.xp, self.plan.schema, arrays, in_blocks=backend is NUMPY)

    def _updated(self, backend: Backend, columns: Columns, packed: Array) -> Array:
        return self._merged(backend, {}, packed, self._of_columns(backend, columns))

    def _of_columns(self, backend: Backend, columns: Columns) -> Array:
        values, fault = self.plan.statistics(backend, columns)
        values[self.plan.fault.position] = fault
        if backend.host:
            return self._written(values)
        in_order = (values[statistic.position] for statistic in self.statistics)
        words = [x if isinstance(x, tuple) else double_float.split(backend, x) for x in in_order]
        return backend.xp.stack([backend.joined(word) for word in zip(*words, strict=True)])

    def _written(self, values: list[Array]) -> Array:
        """On the host, writing in place is several times quicker than joining."""
        packed = np.zeros(self.shape)
        for statistic, span in self._spans.items():
            x = values[statistic.position]
            for word, part in enumerate(x if statistic.kind == "mean" else (x,)):
                if statistic.shape:
                    packed[word, span] = part.ravel()
                else:
                    packed[word, span.start] = part
        return packed

    # Merging

    def merged(self, backend: Backend, a: Array, b: Array) -> Array:
        return backend.fused(StateLayout._merged, self, {}, a, b)

    def _merged(self, backend: Backend, _: Columns, a: Array, b: Array) -> Array:
        """Sums, maxima and moments are each brought to the form of one addition of pairs."""
        xp, max_a, max_b = backend.xp, a[:, self._maxima], b[:, self._maxima]
        largest = xp.where(max_a[0, :] + max_a[1, :] >= max_b[0, :] + max_b[1, :], max_a, max_b)
        left = [a[:, self._sums], largest]
        right = [b[:, self._sums], backend.zeros(largest.shape, backend.real)]
        reach = None
        if self._moments:
            read_a, read_b = partial(self.read, backend, a), partial(self.read, backend, b)
            moments = self.plan.moments.merge(xp, read_a, read_b)
            for statistic in self._moments:
                first, second = moments[statistic.name]
                left.append(xp.reshape(first, (2, -1)))
                right.append(xp.reshape(second, (2, -1)))
            if backend.bits == 64:
                sizes = self._maxima.stop, self.shape[1] - self._maxima.stop
                ends = (
                    backend.zeros((n,), backend.real) + x
                    for n, x in zip(sizes, _REACH, strict=True)
                )
                reach = xp.concat(list(ends))
        return double_float.add(backend, xp.concat(left, axis=1), xp.concat(right, axis=1), reach)

    # To values

    def on_host(self, packed: Array) -> list[Any]:
        parts = self._parts(NUMPY, packed.astype(np.float64, copy=False))
        totals = StatisticValues(NUMPY, [high + low for high, low in parts], False)
        totals.fractional = bool(self.plan.fractional_rows(totals).any())
        return self.plan.on_host(totals, self.plan.fault(totals), may_be_empty=True)

    def traced(self, backend: Backend, packed: Array) -> list[Any]:
        parts = self._parts(backend, packed)
        weighted = self.plan.rows.weight is not None
        totals = StatisticValues(
            backend, [high + low for high, low in parts], weighted, None, parts
        )
        return self.plan.traced(totals, self.plan.fault(totals))

    def _parts(self, backend: Backend, packed: Array) -> list[tuple[Array, Array]]:
        """Each statistic's two words, in the order in which formulas find them."""
        statistics = sorted(self.statistics, key=lambda statistic: statistic.position)
        return [
            (x[0], x[1])
            for x in (self.read(backend, packed, statistic) for statistic in statistics)
        ]


layout_of = cached(StateLayout)
