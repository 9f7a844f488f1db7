"""One metric on many resamples of the same rows, by way of the statistics that it declares.

Sums, maxima and rankings are reweighted. What depends on all the rows in another way, such as a
median, is measured on the rows of each resample, as groups.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._cache import lazy_property
from .._typing import Array
from .._warnings import UndefinedMetricWarning
from ..backends import NUMPY, Backend
from ..graph.terms import REAL, Term
from ..inputs.batch import Batch
from ..inputs.schema import Column
from ..statistics.all_rows import Units
from ..statistics.reducer import Reducer
from ..statistics.values import HostValues, StatisticValues
from .metric import Metric
from .one_shot import measured
from .plan import Plan, plan_for

_LONG_RANKING = 4096  # From here on, a ranking is resampled by the influence of its rows.


def rows_at(backend: Backend, columns: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: backend.lookup(x, rows) for name, x in columns.items()}


class NoIntervalError(ValueError):
    pass


class _Quiet(HostValues):
    """Keeps the conditions that a formula would warn of."""

    def __init__(self, values: list[Array], fractional: bool, *, advised: bool = False) -> None:
        super().__init__(values, fractional)
        self.conditions: list[tuple[str, Array]] = []
        self.warns = advised

    def advise(self, condition: Array, message: str, category: type[Warning] = UserWarning) -> None:
        if self.warns:
            self.warn(condition, message)

    def warn(
        self, condition: Array, message: str, category: type[Warning] = UndefinedMetricWarning
    ) -> None:
        self.conditions.append((message, condition))


def estimated(
    plan: Plan, stats: StatisticValues, error_code: int, *, quiet: bool
) -> tuple[Any, list[str]]:
    """A plan's one value, and what its metric has to say of all the rows."""
    watched = _Quiet(list(stats.values), stats.fractional, advised=True)
    value = plan.on_host(watched, error_code, may_be_empty=False)[0]
    met = (message for message, condition in watched.conditions if np.any(condition))
    if (warnings := list(dict.fromkeys(met))) and not quiet:
        plan.formulas[0](stats)
    return value, warnings


def check_interval(metric: Metric, plan: Plan) -> None:
    """Raises if no resampling can give the metric an interval that covers its true value."""
    reason = metric.definition.no_interval
    if any(x.name.startswith("max(") for x in plan.rows.statistics.values()):
        reason = (
            "it depends on a maximum or minimum, and new rows can lie beyond any that resamples "
            "have. Use a mean or a quantile, such as the share of errors above a limit"
        )
    if reason:
        raise NoIntervalError(f"{metric.definition.name} has no valid interval: {reason}")


def of_resamples(plan: Plan, values: list[Array], warnings: list[str]) -> Array:
    """A plan's one value for each resample's statistics. NaN where it is undefined."""
    stats = _Quiet(values, fractional=True)
    weight = np.reshape(plan.rows.total_weight(stats), -1)
    result = np.asarray(plan.formulas[0](stats), np.float64)
    result = result.reshape(len(weight), *result.shape[plan.rows.total_weight(stats).ndim :])
    undefined = ~np.isfinite(result) | stats.per_group(weight == 0, result)
    # A stand-in such as zero_division's is no value either. But if all the rows need it too, or it
    # is for one class of an average, it is part of what is being estimated.
    for message, condition in stats.conditions:
        if np.shape(condition) in (weight.shape, result.shape) and message not in warnings:
            undefined |= stats.per_group(condition, result)
    return np.where(undefined, np.nan, result)


class Resampled:
    """A metric on a batch of flat columns that has no masked rows."""

    @np.errstate(all="ignore")
    def __init__(self, metric: Metric, batch: Batch, *, quiet: bool = False) -> None:
        batch = batch._replace(schema=batch.schema._replace(partial=True))
        metrics = (metric,)
        self._metrics, self.backend = metrics, batch.backend
        self.plan, stats, error_code = measured(metrics, batch)
        self.estimate, self.warnings = estimated(self.plan, stats, error_code, quiet=quiet)
        self._reducer = self.plan.reducer
        self.columns = self._reducer.units(self.backend, batch.arrays)
        self.is_biased = metric.definition.reads == "clusters"
        """Whether resamples lie to one side of the value, whatever the data."""
        self.takes_fractions = self._reducer.reweights and not self.is_biased
        """Whether a resample's counts need not be whole numbers."""
        self._shifts = self._reducer.shifts.at_means(NUMPY, stats.values)
        self._unit_of_row: Array | None = None
        self._is_pooled = False

    @property
    def rows(self) -> int:
        return self.columns[self.plan.schema.anchor].shape[0]

    def discrete_terms(self) -> list[tuple[Array, int]] | None:
        """If all that the metric reads of a row is a few integers: those, and their ranges."""
        ranges: dict[Term, int] = {}
        for reduction in self._reducer.program.reductions:
            for term, size in ((reduction.value, 2), (reduction.index, reduction.size)):
                if term is not None:
                    ranges[term] = size
        if self.plan.rows.of_order or any(x.dtype == REAL for x in ranges):
            return None
        values = self.backend.evaluate(list(ranges), self.columns)
        return [
            (column, size)
            for x, size in zip(values, ranges.values(), strict=True)
            for column in (self.backend.xp.unstack(x, axis=1) if x.ndim == 2 else [x])
        ]

    @np.errstate(all="ignore")
    def prepare(self, rows: Array | None = None, units: Units | None = None) -> None:
        """Computes and sorts the terms, of all rows or of those that stand for the rest.

        Resamples then have a count for each of those, or for each of the ``units``.
        """
        backend, reducer = self.backend, self._reducer
        self.columns = self.columns if rows is None else rows_at(backend, self.columns, rows)
        if reducer.reweights:
            shifts = {name: backend.asarray(x, backend.real) for name, x in self._shifts.items()}
            self._prepared = reducer.prepare(backend, {**self.columns, **shifts})
        if units is not None and self.pools(units.number):
            self._prepared, self._is_pooled = reducer.pool(backend, self._prepared, units), True
        elif units is not None:
            self._unit_of_row = backend.asarray(units.of_row, backend.index)

    def pools(self, units: int) -> bool:
        """Whether it would resample the totals of so many units, and not their rows."""
        is_long = self.rows > _LONG_RANKING or not self.plan.rows.of_order
        return is_long and self._reducer.pools_cheaply(self.rows, units)

    @np.errstate(all="ignore")
    def __call__(self, counts: Array) -> Array:
        """The value on each resample, on the host. NaN where the metric is undefined."""
        resamples, step = counts.shape[0], self._resamples_at_once
        parts = (counts[at : min(at + step, resamples), :] for at in range(0, resamples, step))
        return np.concatenate([self._values(part) for part in parts])

    @lazy_property
    def _resamples_at_once(self) -> int:
        entries = self.backend.working_set
        if self._is_pooled:
            return max(NUMPY.working_set // self._reducer.entries_per_resample(1), 1)
        if not self._reducer.reweights and self.rows > self.backend.long_column:
            return 1
        if self.plan.rows.of_order:  # Sorting and ranking keep several arrays alive at once.
            entries //= 4
        return max(entries // self._reducer.entries_per_resample(self.rows), 1)

    def _values(self, counts: Array) -> Array:
        backend = NUMPY if self._is_pooled else self.backend
        are_whole = not isinstance(counts, np.ndarray) or counts.dtype.kind != "f"
        if isinstance(counts, np.ndarray) and not backend.host:
            counts = backend.asarray(counts, backend.index if are_whole else backend.real)
        if self._unit_of_row is not None:
            counts = backend.xp.take(counts, self._unit_of_row, axis=1)
        if self._reducer.reweights:
            values, is_accurate = self._reweighted(backend, counts)
            # A resample without an outlier can lie so far from the mean that its moments cancel.
            if is_accurate or self._is_pooled or not are_whole:
                return of_resamples(self.plan, values, self.warnings)
        return of_resamples(*self._gathered(counts), self.warnings)

    def _reweighted(self, backend: Backend, counts: Array) -> tuple[list[Array], bool]:
        reducer, real = self._reducer, np.dtype(f"float{self.backend.bits}").type
        values = backend.fetch(backend.call(Reducer.resample, reducer, counts, self._prepared))
        shifts = {name: np.float64(real(x)) for name, x in self._shifts.items()}
        return values, reducer.shifts.corrected(values, shifts)

    def _gathered(self, counts: Array) -> tuple[Plan, list[Array]]:
        backend, (resamples, length), schema = self.backend, counts.shape, self.plan.schema
        places = backend.repeated(counts)
        columns = rows_at(backend, self.columns, places if resamples == 1 else places % length)
        if resamples > 1:
            columns["groups"] = places // length
            groups = Column("groups", f"int{backend.bits}", ())
            task = schema.task._replace(options=schema.task.options._replace(num_groups=resamples))
            schema = schema._replace(columns=(*schema.columns, groups), task=task)
        plan = plan_for(self._metrics, schema)
        return plan, list(plan.statistics_of(backend, columns)[0].values)
