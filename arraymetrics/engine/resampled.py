"""One metric on many resamples of the same rows, by way of the statistics that it declares.

Sums, maxima and rankings are reweighted. What depends on all the rows in another way, such as a
median, is measured on the rows of each resample, as groups.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from .._warnings import UndefinedMetricWarning
from ..backends import NUMPY, Backend
from ..backends.terms import REAL, Term
from ..inputs.batch import Batch
from ..inputs.layout import Column
from ..statistics import reweighted
from ..statistics.ranking import Declared, Ranking
from ..statistics.rows import key_of
from ..statistics.sample import Derived, Sample
from ..statistics.totals import Totals
from .metric import Metric
from .one_shot import measured
from .plan import Plan, plan_for

_LONG = 4096  # From here on, sorting resamples one by one is quicker than sorting them as groups.


def elements_at_once(backend: Backend) -> int:
    """How large an array of resamples should be: within a cache, or enough to fill a device."""
    return 2**18 if backend.host else 2**23


def repeated(backend: Backend, counts: Array) -> Array:
    """Each position of the flattened counts, as often as it says."""
    xp, flat = backend.xp, backend.xp.reshape(counts, (-1,))
    if backend.host:
        return np.repeat(np.arange(len(flat)), flat)
    ends = backend.prefix_sums(flat)[1:]
    return xp.searchsorted(ends, backend.arange(int(ends[-1])), side="right")


def rows_at(backend: Backend, columns: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: backend.lookup(x, rows) for name, x in columns.items()}


class _Quiet(Totals):
    """Keeps the conditions that a formula would warn of."""

    def __init__(self, values: list[Array], fractional: bool) -> None:
        super().__init__(NUMPY, values, fractional)
        self.conditions: list[tuple[str, Array]] = []

    def warn(
        self, condition: Array, message: str, category: type[Warning] = UndefinedMetricWarning
    ) -> None:
        self.conditions.append((message, condition))


class _Prepared(NamedTuple):
    terms: list[tuple[Array | None, Array | None]]
    """For each reduction of the program, its value and its index."""
    orders: list[list[reweighted.Order]]


class Resampled:
    """The first of ``metrics``, on a batch of flat columns that has no masked rows.

    Any other metrics are there to name the classes, as they would in a set.
    """

    @np.errstate(all="ignore")
    def __init__(self, metrics: tuple[Metric, ...], batch: Batch, *, quiet: bool = False) -> None:
        batch = batch._replace(layout=batch.layout._replace(resampled=True))
        self._metrics, self.backend, self.columns = metrics, batch.backend, batch.arrays
        self._plan, totals, fault = measured(metrics, batch)
        watched = _Quiet(list(totals.values), totals.fractional)
        self.estimate = self._plan.on_host(watched, fault, may_be_empty=False)[0]
        self.warnings = [
            *{text: None for text, condition in watched.conditions if np.any(condition)}
        ]
        if self.warnings and not quiet:
            self._plan.formulas[0](totals)
        self._gathers = any(isinstance(x, Derived) for x in self._plan.rows.shared.values())
        self._pivots = {}
        for centre in self._plan.moments.centres:
            mean = totals.values[centre.slot.position]
            self._pivots[centre.slot.name] = sum(mean) if isinstance(mean, tuple) else mean

    def discrete_terms(self) -> list[tuple[Array, int]] | None:
        """If all that the metric reads of a row is a few integers: those, and their ranges."""
        ranges: dict[Term, int] = {}
        for reduction in self._plan.program.reductions:
            for term, size in ((reduction.value, 2), (reduction.index, reduction.size)):
                if term is not None:
                    ranges[term] = size
        if self._gathers or _rankings(self._plan) or any(x.dtype == REAL for x in ranges):
            return None
        values = self.backend.evaluate(list(ranges), self.columns)
        return [
            (column, size)
            for x, size in zip(values, ranges.values(), strict=True)
            for column in (self.backend.xp.unstack(x, axis=1) if x.ndim == 2 else [x])
        ]

    @np.errstate(all="ignore")
    def prepare(self, rows: Array | None = None) -> None:
        """Compute and sort the terms, of all rows or of those that stand for the rest."""
        backend, plan, xp = self.backend, self._plan, self.backend.xp
        self.columns = self.columns if rows is None else rows_at(backend, self.columns, rows)
        if self._gathers:
            return
        pivots = {name: backend.asarray(x, backend.real) for name, x in self._pivots.items()}
        length = self.columns["y_true"].shape[0]
        sample = Sample(backend, {**self.columns, **pivots}, plan.rows, (length,))
        reductions, terms = plan.program.reductions, []
        values = sample.values(*(term for r in reductions for term in (r.value, r.index)))
        for x, index in zip(values[::2], values[1::2], strict=True):
            x = None if x is None else reweighted.by_column(backend, x)
            terms.append((x, None if index is None else xp.reshape(index, (length, -1)).T))
        orders = [
            [
                reweighted.order_of(backend, piece, length)
                for piece in sample.pieces(x.terms, x.weight, pooled=x.pooled)
            ]
            for x in _rankings(plan)
        ]
        self._prepared = _Prepared(terms, orders)

    @np.errstate(all="ignore")
    def __call__(self, counts: Array) -> Array:
        """The value on each resample, on the host. NaN where the metric is undefined."""
        step = max(4 * elements_at_once(self.backend) // self._elements, 1)
        if self._gathers and self.backend.host and counts.shape[1] > _LONG:
            step = 1
        ends = [*range(0, counts.shape[0], step), counts.shape[0]]
        parts = [counts[start:stop, :] for start, stop in pairwise(ends)]
        return np.concatenate([self._values(part) for part in parts])

    @cached_property
    def _elements(self) -> int:
        """Of the largest array that one resample needs."""
        program = self._plan.program
        terms = [
            term for r in program.reductions for term in (r.value, r.index) if term is not None
        ]
        terms += [x.terms[0] for x in _rankings(self._plan)]
        terms += [term for term in program.terms if self._gathers and term.op == "column"]
        width = max((prod(term.shape) for term in terms), default=1)
        return max(width * self.columns["y_true"].shape[0], *(r.size for r in program.reductions))

    def _values(self, counts: Array) -> Array:
        plan, values = self._plan, None if self._gathers else self._reweighted(counts)
        if values is None:
            plan, values = self._gathered(counts)
        totals = _Quiet(values, plan.fractional)
        result = np.reshape(plan.formulas[0](totals), -1)
        weight = plan.rows.total_weight(totals)
        undefined = ~np.isfinite(result) | (weight == 0)
        # A stand-in such as zero_division's is no value either. But if all the rows need it too, or
        # it is for one class of an average, it is part of what is being estimated.
        for message, condition in totals.conditions:
            if np.shape(condition) == np.shape(weight) and message not in self.warnings:
                undefined |= condition
        return np.where(undefined, np.nan, result)

    def _reweighted(self, counts: Array) -> list[Array] | None:
        """None if a resample lies so far from the mean of all rows that its spread would cancel."""
        backend, moments = self.backend, self._plan.moments
        values = backend.fetch(backend.call(_statistics, self._plan, counts, self._prepared))
        before = [values[spread.slot.position] for spread in moments.spreads]
        real = np.dtype(f"float{backend.bits}").type
        moments.correct(NUMPY, values, {n: np.float64(real(x)) for n, x in self._pivots.items()})
        for (slot, centres, _), about_pivot in zip(moments.spreads, before, strict=True):
            if centres[0] is centres[-1] and (about_pivot > 64 * values[slot.position]).any():
                return None
        return values

    def _gathered(self, counts: Array) -> tuple[Plan, list[Array]]:
        backend, (resamples, length), layout = self.backend, counts.shape, self._plan.layout
        places = repeated(backend, counts)
        columns = rows_at(backend, self.columns, places if resamples == 1 else places % length)
        if resamples > 1:
            columns["groups"] = places // length
            groups = Column("groups", f"int{backend.bits}", ())
            layout = layout._replace(columns=(*layout.columns, groups), num_groups=resamples)
        plan = plan_for(self._metrics, layout)
        assert plan is not None
        return plan, list(plan.totals_of(backend, columns)[0].values)


def _rankings(plan: Plan) -> list[Declared]:
    return [x.declared() for x in plan.rows.shared.values() if isinstance(x, Ranking)]


def _statistics(plan: Plan, backend: Backend, counts: Array, prepared: _Prepared) -> list[Array]:
    xp, resamples = backend.xp, counts.shape[0]
    results = {
        key_of(reduction): reweighted.reduced(backend, reduction, counts, *arrays)
        for reduction, arrays in zip(plan.program.reductions, prepared.terms, strict=True)
    }
    values: list[Any] = [None] * plan.rows.size
    for slot in plan.rows.slots.values():
        shape = (resamples, *slot.shape)
        x = (
            results[key_of(slot.reduction)]
            if slot.reduction
            else backend.zeros(shape, backend.real)
        )
        values[slot.position] = x if x.ndim == len(shape) else xp.broadcast_to(x[..., None], shape)
    for declared, orders in zip(_rankings(plan), prepared.orders, strict=True):
        pieces = [reweighted.ranked(backend, declared, order, counts) for order in orders]
        shape = (resamples, *(() if declared.pooled else declared.terms[0].shape))
        for position, parts in zip(declared.positions, zip(*pieces, strict=True), strict=True):
            values[position] = xp.reshape(xp.concat(parts, axis=1), shape)
    return values
