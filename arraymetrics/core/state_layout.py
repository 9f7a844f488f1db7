"""All the fixed-size statistics of a stream in one array of double-floats.

Every array in a state adds microseconds to each call of a jitted function, so there is only one.
"""

from collections.abc import Mapping
from itertools import accumulate, groupby, pairwise
from math import prod
from typing import Any

import numpy as np

from .._cache import cached
from .._typing import Array
from ..backends import NUMPY, Backend
from ..backends.base import Columns
from ..inputs.columns import flattened
from ..inputs.schema import CELLS
from ..statistics import double_float
from ..statistics.clusters import over_clusters
from ..statistics.reducer import Reducer
from ..statistics.statistic import Merging, Pair, Statistic
from ..statistics.values import HostValues, StatisticValues
from .plan import Plan, each_array


class StateLayout:
    """Where each statistic of a plan lies, unless ``left_out``: by section, and then by name."""

    def __init__(self, plan: Plan, left_out: frozenset[Statistic] = frozenset()) -> None:
        self.plan = plan
        self._reducer = Reducer(plan.rows, left_out=left_out) if left_out else plan.reducer
        held = (x for x in plan.rows.statistics.values() if x not in left_out)
        self.statistics = sorted(held, key=lambda s: (s.section, s.name))
        self._contents = [(statistic.name, statistic.shape) for statistic in self.statistics]
        self._widths = {x.name: x.shape for x in plan.schema.columns if x.name != CELLS}

        edges = [0, *accumulate(prod(statistic.shape) for statistic in self.statistics)]
        self.shape = (2, edges[-1])
        spans = (slice(*ends) for ends in pairwise(edges))
        self.spans = dict(zip(self.statistics, spans, strict=True))
        self._sections = []
        for _, members in groupby(self.statistics, key=lambda statistic: statistic.section):
            section = list(members)
            span = slice(self.spans[section[0]].start, self.spans[section[-1]].stop)
            self._sections.append((section, span))
        self._stretches = [
            (limit, sum(prod(x.shape) for x in members))
            for limit, members in groupby(self.statistics, key=lambda x: x.float32_up_to)
        ]

    def empty(self, bits: int) -> Array:
        """For no rows, on the host."""
        packed = np.zeros(self.shape, f"float{bits}")
        for statistic, span in self.spans.items():
            packed[0, span] = statistic.initial
        return packed

    def is_like(self, other: "StateLayout") -> bool:
        """Whether the two can take turns on one state."""
        shared = self._widths.keys() & other._widths.keys()
        same_widths = all(self._widths[name] == other._widths[name] for name in shared)
        return (
            same_widths or self.plan.schema.task.any_width
        ) and self._contents == other._contents

    def read(self, backend: Backend, packed: Array, statistic: Statistic) -> Array:
        span = self.spans[statistic]
        if not statistic.shape:
            return packed[:, span.start]
        return backend.xp.reshape(packed[:, span], (2, *statistic.shape))

    # From rows

    def of_rows(self, backend: Backend, arrays: Mapping[str, Array]) -> Array:
        return self._of_columns(backend, self._columns(backend, arrays))

    def updated(self, backend: Backend, packed: Array, arrays: Mapping[str, Array]) -> Array:
        return backend.fused(StateLayout._updated, self, self._columns(backend, arrays), packed)

    def _columns(self, backend: Backend, arrays: Mapping[str, Array]) -> Columns:
        return flattened(backend, self.plan.schema, arrays, in_blocks=True)

    def _updated(self, backend: Backend, columns: Columns, packed: Array) -> Array:
        return self._merged(backend, {}, packed, self._of_columns(backend, columns))

    def _of_columns(self, backend: Backend, columns: Columns) -> Array:
        values, error_code = self._reducer.mergeable(backend, columns)
        values[self.plan.error_code.position] = error_code
        if backend.host:
            return self._written(values)
        in_order = [values[statistic.position] for statistic in self.statistics]
        if backend.bits == 64 and not any(isinstance(x, tuple) for x in in_order):
            return backend.xp.stack(double_float.split(backend, backend.joined_reals(in_order)))
        pairs = [x if isinstance(x, tuple) else double_float.split(backend, x) for x in in_order]
        return backend.xp.stack([backend.joined(part) for part in zip(*pairs, strict=True)])

    def _written(self, values: list[Array]) -> Array:
        """On the host, writing in place is several times quicker than joining."""
        packed = np.zeros(self.shape)
        for statistic, span in self.spans.items():
            x = values[statistic.position]
            for row, part in enumerate(x if type(x) is tuple else (x,)):
                if statistic.shape:
                    packed[row, span] = part.ravel()
                else:
                    packed[row, span.start] = part
        return packed

    # Merging

    def merged(self, backend: Backend, a: Array, b: Array) -> Array:
        return backend.fused(StateLayout._merged, self, {}, a, b)

    def _merged(self, backend: Backend, _: Columns, a: Array, b: Array) -> Array:
        def sides(statistic: Statistic) -> tuple[Pair, Pair]:
            first, second = self.read(backend, a, statistic), self.read(backend, b, statistic)
            return backend.halves(first), backend.halves(second)

        xp, merging = backend.xp, Merging(backend, sides, {})
        left: list[Array] = []
        right: list[Array] = []
        for section, span in self._sections:
            firsts, seconds = section[0].addends(merging, section, a[:, span], b[:, span])
            left += firsts
            right += seconds
        joined = xp.concat(left, axis=1), xp.concat(right, axis=1)
        return double_float.add(backend, *joined, self._float32_up_to(backend))

    def _float32_up_to(self, backend: Backend) -> Array | None:
        """For each entry; None if all the high parts are float32, whatever their size."""
        if backend.bits == 32 or len(self._stretches) == 1:
            return None
        return backend.xp.concat(
            [backend.zeros((n,), backend.real) + x for x, n in self._stretches]
        )

    # To values

    def on_host(self, packed: Array) -> list[Any]:
        parts = self._parts(NUMPY, packed.astype(np.float64, copy=False))
        stats = HostValues([high + low for high, low in parts], False)
        stats.fractional = bool(self.plan.fractional_rows(stats).any())
        values = self.plan.on_host(stats, self.plan.error_code(stats), may_be_empty=True)
        return self._as_asked(values)

    def traced(self, backend: Backend, packed: Array) -> list[Any]:
        parts = self._parts(backend, packed)
        weighted = self.plan.rows.weight is not None
        stats = StatisticValues([high + low for high, low in parts], weighted, None, backend, parts)
        return self._as_asked(self.plan.traced(stats, self.plan.error_code(stats)))

    def by_position(self, backend: Backend, packed: Array) -> dict[Statistic, Array]:
        """Each statistic's double-floats, in the order in which formulas find them."""
        statistics = sorted(self.statistics, key=lambda statistic: statistic.position)
        return {statistic: self.read(backend, packed, statistic) for statistic in statistics}

    def _parts(self, backend: Backend, packed: Array) -> list[Pair]:
        pairs = self.by_position(backend, packed)
        if self.plan.schema.clusters:
            pairs = over_clusters(backend, pairs, self.plan.schema.clusters)
        return [(x[0], x[1]) for x in pairs.values()]

    def _as_asked(self, values: list[Any]) -> list[Any]:
        """Merged clusters leave an axis of groups, even where there is only the one."""
        schema = self.plan.schema
        if not schema.clusters or schema.task.options.num_groups:
            return values
        return [each_array(lambda x: x[0], value) for value in values]


layout_of = cached(StateLayout)
