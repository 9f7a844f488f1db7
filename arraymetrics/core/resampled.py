"""One metric on many resamples of the same rows, by way of the statistics that it declares.

Sums, maxima and rankings are reweighted. What depends on all the rows in another way, such as a
median, is measured on the rows of each resample, as groups.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from .._cache import cached, lazy_property
from .._typing import Array
from .._warnings import UndefinedMetricWarning
from ..backends import NUMPY, Backend
from ..graph.terms import REAL, Term
from ..inputs.batch import Batch, read_batch
from ..inputs.errors import error_for
from ..inputs.schema import Column
from ..inputs.task import InputOptions
from ..statistics.reducer import Reducer
from ..statistics.statistic import Statistic
from ..statistics.values import HostValues
from .metric import Metric
from .one_shot import evaluate_batch, measured
from .plan import Plan, plan_for, task_for

_MATRICES_IN_CACHE = 2**15


def rows_at(backend: Backend, columns: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: backend.lookup(x, rows) for name, x in columns.items()}


def of_counts(backend: Backend, metric: Metric, counts: Sequence[Array], *, whole: bool) -> Array:
    """A metric of labels for each set of ``tn, fp, fn, tp``, which are ``whole`` or weighted.

    Sums are those of one row of each outcome, times the counts. For any other statistic, each set
    becomes a group of four weighted rows.
    """
    plan, of_one_row = _of_one_row(metric, whole)
    are_sums = all(x.section == Statistic.section for x in plan.rows.statistics.values())
    counts = backend.fetch(counts)

    @np.errstate(all="ignore")
    def of_block(start: int) -> Array:
        weights = np.stack([x[start : start + _MATRICES_IN_CACHE] for x in counts])
        if are_sums:
            # The sets lie along contiguous memory, because NumPy is slow along the short axes.
            values = [np.einsum("k...,kn->n...", x, weights, order="F") for x in of_one_row]
            stats = HostValues(values, plan.fractional)
            (value,) = plan.on_host(stats, 0, may_be_empty=False)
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
    plan, stats, error_code = measured((metric,), batch)
    if error_code:
        raise error_for(int(error_code))
    return plan, stats.values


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


class Resampled:
    """A metric on a batch of flat columns that has no masked rows."""

    @np.errstate(all="ignore")
    def __init__(self, metric: Metric, batch: Batch, *, quiet: bool = False) -> None:
        batch = batch._replace(schema=batch.schema._replace(partial=True))
        metrics = (metric,)
        self._metrics, self.backend, self.columns = metrics, batch.backend, batch.arrays
        self._plan, stats, error_code = measured(metrics, batch)
        watched = _Quiet(list(stats.values), stats.fractional, advised=True)
        self.estimate = self._plan.on_host(watched, error_code, may_be_empty=False)[0]
        met = (message for message, condition in watched.conditions if np.any(condition))
        self.warnings = list(dict.fromkeys(met))
        """What the metric has to say of all the rows."""
        if self.warnings and not quiet:
            self._plan.formulas[0](stats)
        self._reducer = self._plan.reducer
        self.columns = self._reducer.units(self.backend, self.columns)
        self._shifts = self._reducer.shifts.at_means(NUMPY, stats.values)

    @property
    def rows(self) -> int:
        return self.columns[self._plan.schema.anchor].shape[0]

    def discrete_terms(self) -> list[tuple[Array, int]] | None:
        """If all that the metric reads of a row is a few integers: those, and their ranges."""
        ranges: dict[Term, int] = {}
        for reduction in self._reducer.program.reductions:
            for term, size in ((reduction.value, 2), (reduction.index, reduction.size)):
                if term is not None:
                    ranges[term] = size
        if self._plan.rows.of_order or any(x.dtype == REAL for x in ranges):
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
        backend = self.backend
        self.columns = self.columns if rows is None else rows_at(backend, self.columns, rows)
        if self._reducer.reweights:
            shifts = {name: backend.asarray(x, backend.real) for name, x in self._shifts.items()}
            self._prepared = self._reducer.prepare(backend, {**self.columns, **shifts})

    @np.errstate(all="ignore")
    def __call__(self, counts: Array) -> Array:
        """The value on each resample, on the host. NaN where the metric is undefined."""
        resamples, step = counts.shape[0], self._resamples_at_once
        parts = (counts[at : min(at + step, resamples), :] for at in range(0, resamples, step))
        return np.concatenate([self._values(part) for part in parts])

    @lazy_property
    def _resamples_at_once(self) -> int:
        entries = self.backend.working_set
        if not self._reducer.reweights and self.rows > self.backend.long_column:
            return 1
        if self._plan.rows.of_order:  # Sorting and ranking keep several arrays alive at once.
            entries //= 4
        return max(entries // self._reducer.entries_per_resample(self.rows), 1)

    def _values(self, counts: Array) -> Array:
        plan, values = self._plan, self._reweighted(counts) if self._reducer.reweights else None
        if values is None:
            plan, values = self._gathered(counts)
        stats = _Quiet(values, plan.fractional)
        result = np.reshape(plan.formulas[0](stats), -1)
        weight = plan.rows.total_weight(stats)
        undefined = ~np.isfinite(result) | (weight == 0)
        # A stand-in such as zero_division's is no value either. But if all the rows need it too, or
        # it is for one class of an average, it is part of what is being estimated.
        for message, condition in stats.conditions:
            if np.shape(condition) == np.shape(weight) and message not in self.warnings:
                undefined |= condition
        return np.where(undefined, np.nan, result)

    def _reweighted(self, counts: Array) -> list[Array] | None:
        """None if a resample's mean is so far from that of all rows that its moments cancel."""
        backend, reducer = self.backend, self._reducer
        values = backend.fetch(backend.call(Reducer.resample, reducer, counts, self._prepared))
        real = np.dtype(f"float{backend.bits}").type
        shifts = {name: np.float64(real(x)) for name, x in self._shifts.items()}
        return values if reducer.shifts.corrected(values, shifts) else None

    def _gathered(self, counts: Array) -> tuple[Plan, list[Array]]:
        backend, (resamples, length), schema = self.backend, counts.shape, self._plan.schema
        places = backend.repeated(counts)
        columns = rows_at(backend, self.columns, places if resamples == 1 else places % length)
        if resamples > 1:
            columns["groups"] = places // length
            groups = Column("groups", f"int{backend.bits}", ())
            task = schema.task._replace(options=schema.task.options._replace(num_groups=resamples))
            schema = schema._replace(columns=(*schema.columns, groups), task=task)
        plan = plan_for(self._metrics, schema)
        return plan, list(plan.statistics_of(backend, columns)[0].values)
