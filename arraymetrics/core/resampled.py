"""One metric on many resamples of the same rows, by way of the statistics that it declares.

Sums, maxima and rankings are reweighted. What depends on all the rows in another way, such as a
median, is measured on the rows of each resample, as groups.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._cache import cached, lazy_property
from .._typing import Array
from .._warnings import UndefinedMetricWarning
from ..backends import NUMPY, Backend
from ..graph.program import Reduction, key_of
from ..graph.terms import REAL, Term
from ..inputs.batch import Batch, read_batch
from ..inputs.errors import error_for
from ..inputs.schema import Column
from ..inputs.task import InputOptions
from ..statistics import reweighted
from ..statistics.ranking import Declared, Ranking
from ..statistics.sample import AllRows, Derived
from ..statistics.values import StatisticValues
from .metric import Metric
from .one_shot import evaluate_batch, measured
from .plan import Plan, plan_for, task_for

_LONG = 4096  # From here on, sorting resamples one by one is quicker than sorting them as groups.
_MOST_CANCELLATION = 64  # By how much moving a spread to a resample's mean may shrink it.
_MATRICES_IN_CACHE = 2**15


def repeated(backend: Backend, counts: Array) -> Array:
    """Each position of the flattened counts, as often as it says."""
    xp, flat = backend.xp, backend.xp.reshape(counts, (-1,))
    if backend.host:
        return np.repeat(np.arange(len(flat)), flat)
    ends = backend.prefix_sums(flat)[1:]
    return xp.searchsorted(ends, backend.arange(int(ends[-1])), side="right")


def rows_at(backend: Backend, columns: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: backend.lookup(x, rows) for name, x in columns.items()}


def of_counts(backend: Backend, metric: Metric, counts: Sequence[Array], *, whole: bool) -> Array:
    """A metric of labels for each set of ``tn, fp, fn, tp``, which are ``whole`` or weighted.

    Sums are those of one row of each outcome, times the counts. For any other statistic, each set
    becomes a group of four weighted rows.
    """
    plan, of_one_row = _of_one_row(metric, whole)
    are_sums = all(x.kind == "add" for x in plan.rows.statistics.values())
    counts = backend.fetch(counts)

    @np.errstate(all="ignore")
    def of_block(start: int) -> Array:
        weights = np.stack([x[start : start + _MATRICES_IN_CACHE] for x in counts])
        if are_sums:
            # The sets lie along contiguous memory, because NumPy is slow along the short axes.
            values = [np.einsum("k...,kn->n...", x, weights, order="F") for x in of_one_row]
            totals = StatisticValues(NUMPY, values, plan.fractional)
            (value,) = plan.on_host(totals, 0, may_be_empty=False)
        else:
            batch = _outcomes(metric, weights.T.ravel(), np.arange(weights.size) // 4)
            (value,) = evaluate_batch((metric,), batch, False)
        if isinstance(value, tuple):
            return np.stack([x for x in value if x is not None], axis=1, dtype=np.float64)
        return value

    blocks = NUMPY.map(of_block, range(0, len(counts[0]), _MATRICES_IN_CACHE))
    return backend.from_host(np.concatenate(blocks))


def _outcomes(metric: Metric, weights: Array, groups: Array) -> Batch:
    """Rows that go through the four outcomes, ``tn`` to ``tp``, again and again."""
    data = {
        "y_true": np.resize([False, False, True, True], len(weights)),
        "y_pred": np.resize([False, True, False, True], len(weights)),
        "sample_weight": weights,
        "groups": groups,
    }
    options = InputOptions(num_classes=2, num_groups=int(groups[-1]) + 1)
    return read_batch(data, task_for((metric,), options))


@cached
def _of_one_row(metric: Metric, whole: bool) -> tuple[Plan, Sequence[Array]]:
    """The plan for four groups that have one outcome each, and their statistics."""
    batch = _outcomes(metric, np.ones(4, int if whole else float), np.arange(4))
    plan, totals, fault = measured((metric,), batch)
    if fault:
        raise error_for(int(fault))
    return plan, totals.values


class _Quiet(StatisticValues):
    """Keeps the conditions that a formula would warn of."""

    def __init__(self, values: list[Array], fractional: bool, *, advised: bool = False) -> None:
        super().__init__(NUMPY, values, fractional)
        self.conditions: list[tuple[str, Array]] = []
        self._advised = advised

    @property
    def warns(self) -> bool:
        return self._advised

    def advise(self, condition: Array, message: str, category: type[Warning] = UserWarning) -> None:
        if self._advised:
            self.warn(condition, message)

    def warn(
        self, condition: Array, message: str, category: type[Warning] = UndefinedMetricWarning
    ) -> None:
        self.conditions.append((message, condition))


class _Prepared(NamedTuple):
    values: list[Array | None]
    """For each reduction of the program, like ``indices``."""
    indices: list[Array | None]
    orders: list[list[reweighted.Order]]
    """For each ranking, one for each piece of it."""


class Resampled:
    """A metric on a batch of flat columns that has no masked rows."""

    @np.errstate(all="ignore")
    def __init__(self, metric: Metric, batch: Batch, *, quiet: bool = False) -> None:
        batch = batch._replace(schema=batch.schema._replace(partial=True))
        metrics = (metric,)
        self._metrics, self.backend, self.columns = metrics, batch.backend, batch.arrays
        self._plan, totals, fault = measured(metrics, batch)
        watched = _Quiet(list(totals.values), totals.fractional, advised=True)
        self.estimate = self._plan.on_host(watched, fault, may_be_empty=False)[0]
        met = (message for message, condition in watched.conditions if np.any(condition))
        self.warnings = list(dict.fromkeys(met))
        """What the metric has to say of all the rows."""
        if self.warnings and not quiet:
            self._plan.formulas[0](totals)
        self._gathers = any(isinstance(x, Derived) for x in self._plan.rows.shared.values())
        self._shifts: dict[str, Array] = {}
        for centre in self._plan.moments.centres:
            mean = totals.values[centre.statistic.position]
            self._shifts |= centre.shifts(
                NUMPY, *(mean if isinstance(mean, tuple) else (mean, 0.0))
            )

    @property
    def rows(self) -> int:
        return self.columns[self._plan.schema.anchor].shape[0]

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
        shifts = {name: backend.asarray(x, backend.real) for name, x in self._shifts.items()}
        length = self.rows
        sample = AllRows(backend, {**self.columns, **shifts}, plan.rows, (length,))
        wanted = (term for r in _usual(plan) for term in (r.value, r.index))
        arrays = sample.values(*wanted)
        values = [None if x is None else reweighted.by_column(backend, x) for x in arrays[::2]]
        indices = [None if x is None else xp.reshape(x, (length, -1)).T for x in arrays[1::2]]
        orders = []
        for ranking in _rankings(plan):
            pieces = sample.pieces(ranking.terms, ranking.weight, pooled=ranking.pooled)
            orders.append([reweighted.order_of(backend, piece, length) for piece in pieces])
        self._prepared = _Prepared(values, indices, orders)

    @np.errstate(all="ignore")
    def __call__(self, counts: Array) -> Array:
        """The value on each resample, on the host. NaN where the metric is undefined."""
        resamples, step = counts.shape[0], self._resamples_at_once
        parts = (counts[at : min(at + step, resamples), :] for at in range(0, resamples, step))
        return np.concatenate([self._values(part) for part in parts])

    @lazy_property
    def _resamples_at_once(self) -> int:
        """Enough to fill a device, or few enough to stay within a cache."""
        if not self.backend.host:
            room = 2**25
        elif self._gathers and self.rows > _LONG:
            return 1
        else:  # Sorting and ranking keep several arrays alive at once.
            room = 2**18 if self._gathers or _rankings(self._plan) else 2**20
        return max(room // self._elements(), 1)

    def _elements(self) -> int:
        """Of the largest array that one resample needs."""
        program = self._plan.program
        terms = [x for r in program.reductions for x in (r.value, r.index) if x is not None]
        terms += [x.terms[0] for x in _rankings(self._plan)]
        terms += [term for term in program.terms if self._gathers and term.op == "column"]
        width = max((prod(term.shape) for term in terms), default=1)
        return max(width * self.rows, *(r.size for r in program.reductions))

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
        before = [values[spread.statistic.position] for spread in moments.spreads]
        real = np.dtype(f"float{backend.bits}").type
        moments.correct(NUMPY, values, {n: np.float64(real(x)) for n, x in self._shifts.items()})
        for (statistic, centres, *_), about_shift in zip(moments.spreads, before, strict=True):
            about_mean = values[statistic.position]
            if centres[0] is centres[-1] and (about_shift > _MOST_CANCELLATION * about_mean).any():
                return None
        return values

    def _gathered(self, counts: Array) -> tuple[Plan, list[Array]]:
        backend, (resamples, length), schema = self.backend, counts.shape, self._plan.schema
        places = repeated(backend, counts)
        columns = rows_at(backend, self.columns, places if resamples == 1 else places % length)
        if resamples > 1:
            columns["groups"] = places // length
            groups = Column("groups", f"int{backend.bits}", ())
            task = schema.task._replace(options=schema.task.options._replace(num_groups=resamples))
            schema = schema._replace(columns=(*schema.columns, groups), task=task)
        plan = plan_for(self._metrics, schema)
        return plan, list(plan.totals_of(backend, columns)[0].values)


def _usual(plan: Plan) -> list[Reduction]:
    """The others serve only checks, which all the rows have passed."""
    return [reduction for reduction in plan.program.reductions if not reduction.unless]


def _rankings(plan: Plan) -> list[Declared]:
    return [x.declared() for x in plan.rows.shared.values() if isinstance(x, Ranking)]


def _statistics(plan: Plan, backend: Backend, counts: Array, prepared: _Prepared) -> list[Array]:
    xp, resamples = backend.xp, counts.shape[0]
    reductions = zip(_usual(plan), prepared.values, prepared.indices, strict=True)
    results = {
        key_of(reduction): reweighted.reduced(backend, reduction, counts, x, index)
        for reduction, x, index in reductions
    }
    values: list[Any] = [None] * plan.rows.size
    for statistic in plan.rows.statistics.values():
        shape = (resamples, *statistic.shape)
        if statistic.reduction is None or key_of(statistic.reduction) not in results:
            x = backend.zeros(shape, backend.real)
        else:
            x = results[key_of(statistic.reduction)]
        values[statistic.position] = (
            x if x.ndim == len(shape) else xp.broadcast_to(x[..., None], shape)
        )
    for declared, orders in zip(_rankings(plan), prepared.orders, strict=True):
        pieces = [reweighted.ranked(backend, declared, order, counts) for order in orders]
        shape = (resamples, *(() if declared.pooled else declared.terms[0].shape))
        for position, parts in zip(declared.positions, zip(*pieces, strict=True), strict=True):
            values[position] = xp.reshape(xp.concat(parts, axis=1), shape)
    return values
