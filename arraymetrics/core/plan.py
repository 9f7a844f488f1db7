"""A plan: some metrics on one schema, as a single program and a formula for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._cache import cached, reserve
from .._typing import Array
from ..backends import NUMPY, Backend
from ..graph.program import Program, Reduction, key_of
from ..graph.terms import INDEX
from ..inputs.classes import Classes, to_discover, with_likely_classes
from ..inputs.columns import flattened
from ..inputs.discovery import Found
from ..inputs.errors import Cause, cause_of, error_for
from ..inputs.schema import CELLS, Schema
from ..inputs.task import OF_CLASSES, SOURCES, InputOptions, Needs, Task, task_of
from ..statistics import double_float
from ..statistics.labels import true_column
from ..statistics.moments import Moments
from ..statistics.ranking import Ranking
from ..statistics.rows import Rows
from ..statistics.sample import AllRows, Derived
from ..statistics.shifts import Shifts
from ..statistics.values import StatisticValues
from .metric import Metric

# Larger counts have been rounded, and are given as floats.
_MOST_EXACT = {32: 2.0**48, 64: 2.0**53}
_BYTES_PER_LABEL = 200  # A Python object, and its places in a few tuples and dicts.
_COPIES_OF_A_TABLE = 3  # The array, its key in the graph, and a backend's own.


class Plan:
    def __init__(self, metrics: tuple[Metric, ...], schema: Schema) -> None:
        self.schema = schema
        for metric in metrics:
            _check_fit(metric, schema)
        self.rows = rows = Rows(schema, Classes(schema, needs_of(metrics)))
        self.formulas = [metric.formula(rows) for metric in metrics]
        weights = rows.columns.get("sample_weight")
        is_traced = schema.mode == "traced"
        self.fractional = weights is not None and ("float" in weights.dtype or is_traced)
        """Whether counts are weighted, and so given, as floats."""
        if schema.mode == "stream":
            name, counted = "rows with fractional weights", rows.count.reduction
            self.fractional_rows = rows.statistic(
                name, "add", counted if self.fractional else None, rows.group_shape
            )
            self.fault = rows.statistic("fault", "max", None, ())
            if schema.task.reads & OF_CLASSES:
                _refuse_text_and_numbers(rows)
        self._occurrences = None
        if schema.guessed:
            shape = (len(rows.classes.columns or ()),)
            counted = Reduction("add", None, true_column(rows).astype(INDEX), shape)
            self._occurrences = rows.statistic(
                "rows of each class in all groups", "add", counted, shape
            )

        statistics = rows.statistics.values()
        wanted = sorted(
            (x.reduction for x in statistics if x.reduction), key=lambda r: bool(r.unless)
        )
        reductions: dict[Any, Any] = {}
        for reduction in wanted:
            reductions.setdefault(key_of(reduction), reduction)
        self.program = Program(
            list(reductions.values()),
            list(rows.checks.values()),
            narrow=rows.narrow,
            anchor=schema.anchor,
        )
        position = {key: at for at, key in enumerate(reductions)}
        self._sources = [0] * rows.size
        for statistic in statistics:
            self._sources[statistic.position] = position.get(key_of(statistic.reduction), 0)
        self._filled_in = [s for s in statistics if not s.reduction or s.reduction.shape != s.shape]

        self.moments = Moments(rows)
        self._shifts = Shifts(rows, self.moments, self.program)
        self._derived = [x for x in rows.shared.values() if isinstance(x, Derived)]
        self._rankings = [x for x in rows.shared.values() if isinstance(x, Ranking)]
        self.returns_rows = any(m.result in ("per row", "curve") for m in metrics)
        self._needs_sample = bool(self._derived or self._rankings or self.returns_rows)
        self._checks = Program([], self.program.checks, narrow=rows.narrow, anchor=schema.anchor)
        self._late_faults = list(rows.late_faults.values())

    @property
    def nbytes(self) -> int:
        """About how much it holds of what grows with the classes."""
        schema = self.schema
        lists = [schema.names, schema.task.column_labels, *schema.task.chosen_labels]
        labels = sum(len(x) for x in (*lists, *(schema.found or ())) if isinstance(x, tuple))
        return _BYTES_PER_LABEL * labels + _COPIES_OF_A_TABLE * self.rows.graph.table_bytes

    def reduce(
        self, backend: Backend, arrays: Mapping[str, Array]
    ) -> tuple[list[Array], Array, AllRows | None]:
        """Every statistic's value, the worst fault or 0, and the rows if formulas need them."""
        columns, sample = arrays, None
        if self.schema.row_axes is not None:
            in_blocks = backend is NUMPY and not self._needs_sample
            columns = flattened(backend.xp, self.schema, arrays, in_blocks=in_blocks)
        if self._needs_sample:
            sample = AllRows(
                backend, columns, self.rows, tuple(arrays[self.schema.row_source].shape)
            )
            columns = sample.columns
            if self._derived and backend.host and (fault := backend.run(self._checks, columns)[1]):
                return [], fault, None
            for name, compute, _ in self._derived:
                sample.columns[name] = compute(sample)
        values, fault = backend.fused(Plan.statistics, self, columns)
        if sample is not None and not (backend.host and fault):
            for name, _, position in self._derived:
                if position is not None:
                    values[position] = sample.columns[name]
            for ranking in self._rankings:
                ranking.measure(sample, values)
        return values, fault, sample

    def statistics(
        self, backend: Backend, columns: Mapping[str, Array]
    ) -> tuple[list[Array], Array]:
        """The values of the statistics that can be merged, and the worst fault or 0."""
        if self.moments.centres:
            return self._shifts.run(backend, columns, self._run)
        return self._run(backend, columns)

    def _run(self, backend: Backend, columns: Mapping[str, Array]) -> tuple[list[Array], Array]:
        results, fault = backend.run(self.program, columns)
        values = [results[source] for source in self._sources]
        for statistic in self._filled_in:
            if statistic.reduction is None:
                values[statistic.position] = backend.zeros(statistic.shape, backend.real)
            else:
                x = values[statistic.position][..., None]
                values[statistic.position] = backend.xp.broadcast_to(x, statistic.shape)
        return values, fault

    def has_wrong_classes(self, totals: StatisticValues, fault: int) -> bool:
        """Whether the rows hold a class that this plan lacks, or lack one that it has guessed."""
        if fault:
            return cause_of(int(fault)) is Cause.UNKNOWN_LABEL
        return self._occurrences is not None and not totals.values[self._occurrences.position].all()

    def on_host(self, totals: StatisticValues, fault: int, *, may_be_empty: bool) -> list[Any]:
        """The metrics' values, from statistics that are on the host."""
        for condition, late_fault in () if fault else self._late_faults:
            holds = condition(totals)
            if holds.any() if holds.ndim else holds:
                fault = max(fault, late_fault)
        if fault:
            raise error_for(int(fault), self.schema.task.columns)
        weight = totals.values[self.rows.total_weight.position]
        if self.rows.weight is not None and not totals.fractional:
            totals.fractional = bool(weight.max() >= _MOST_EXACT[self.schema.state_bits])
        if not self.rows.group_shape and weight > 0:
            return [formula(totals) for formula in self.formulas]
        if not may_be_empty and not weight.any():
            weightless = self.rows.count(totals).any()
            cause = "sample_weight is zero in every row" if weightless else "mask keeps no row"
            raise ValueError(f"there are no rows to score: {cause}")
        live = totals.live = weight > 0

        def blanked(x: Array) -> Array:
            return np.where(live, x.T, np.nan).T if x.dtype.kind == "f" else x

        return [each_array(blanked, formula(totals)) for formula in self.formulas]

    def traced(self, totals: StatisticValues, fault: Array) -> list[Any]:
        """The metrics' values where nothing can be raised: NaN, or -1, stands for an error."""
        xp = totals.xp
        for condition, late_fault in self._late_faults:
            fault = xp.maximum(fault, xp.any(condition(totals)) * late_fault)
        weight = self.rows.total_weight(totals)
        spoilt = xp.where(fault == 0, 1.0, xp.nan)  # As a factor, it spoils the gradient too.
        most = xp.maximum(self.rows.count(totals), 0 if totals.fractional else weight)
        exact = (fault == 0) & (most < {32: 2.0**31, 64: _MOST_EXACT[64]}[totals.backend.bits])
        if self.schema.mode == "stream" and not totals.fractional:
            exact = exact & (self.fractional_rows(totals) == 0)

        def blanked(x: Array) -> Array:
            if x.dtype.kind == "f":
                return (xp.where(weight > 0, x.T, xp.nan) * spoilt).T
            return xp.where(exact, x.T, -1).T

        return [each_array(blanked, formula(totals)) for formula in self.formulas]

    def traced_once(self, backend: Backend, arrays: Mapping[str, Array]) -> list[Any]:
        return self.traced(*self._totals_in_place(backend, arrays))

    def unchecked(self, backend: Backend, arrays: Mapping[str, Array]) -> list[Any]:
        """The values of rows that are known to be sound, computed wholly by the backend."""
        totals, _ = self._totals_in_place(backend, arrays)
        return [formula(totals) for formula in self.formulas]

    def _totals_in_place(
        self, backend: Backend, arrays: Mapping[str, Array]
    ) -> tuple[StatisticValues, Array]:
        values, fault, sample = self.reduce(backend, arrays)
        parts = [x if isinstance(x, tuple) else double_float.split(backend, x) for x in values]
        values = [high + low for high, low in parts]
        return StatisticValues(backend, values, self.fractional, sample, parts), fault

    def _to_fetch(self, backend: Backend, arrays: Mapping[str, Array]) -> list[Array]:
        return _flat(*self.reduce(backend, arrays)[:2])

    def totals_of(
        self, backend: Backend, arrays: Mapping[str, Array], also: tuple[Array, ...] = ()
    ) -> tuple[StatisticValues, int]:
        """The statistics of concrete arrays, on the host, and the worst fault.

        Arrays that are ``also`` wanted there share the transfer, and follow the statistics.
        """
        if backend.host:
            values, fault, sample = self.reduce(backend, arrays)
            values += also
            return StatisticValues(NUMPY, values, self.fractional, sample), fault
        if self.returns_rows:
            arrays = {name: backend.on_one_device(x) for name, x in arrays.items()}
            values, fault, sample = self.reduce(backend, arrays)
            on_device = _flat(values, fault)
        else:
            on_device, sample = backend.call(Plan._to_fetch, self, arrays), None
        values = backend.fetch([*on_device, *also])
        fault = values.pop(len(on_device) - 1)
        return StatisticValues(NUMPY, values, self.fractional, sample), fault


def needs_of(metrics: Iterable[Metric]) -> list[Needs]:
    return [needs for metric in metrics for needs in metric.needs]


@cached
def task_for(metrics: tuple[Metric, ...], options: InputOptions) -> Task:
    return task_of(options, needs_of(metrics))


@cached
def plan_for(metrics: tuple[Metric, ...], schema: Schema) -> Plan:
    """For a schema whose classes are declared or found, as far as the metrics need."""
    plan = Plan(metrics, schema)
    reserve(plan.nbytes)
    return plan


@cached
def plan_with_classes(metrics: tuple[Metric, ...], schema: Schema, found: Found) -> Plan:
    return plan_for(metrics, schema._replace(found=found))


class Start(NamedTuple):
    """What can be planned without a look at the data."""

    plan: Plan | None
    to_search: tuple[str, ...]
    """The arguments to look for classes in, if there is no plan or it has guessed them wrong."""


@cached
def start_for(metrics: tuple[Metric, ...], schema: Schema, can_sample: bool = True) -> Start:
    wanted = to_discover(schema, needs_of(metrics))
    if not wanted:
        return Start(plan_for(metrics, schema), ())
    likely, to_search = (
        with_likely_classes(schema, wanted, can_sample),
        label_arguments(metrics, schema),
    )
    try:
        return Start(likely and plan_for(metrics, likely), to_search)
    except ValueError:  # The real classes will show whether the guess was to blame.
        return Start(None, to_search)


def label_arguments(metrics: tuple[Metric, ...], schema: Schema) -> tuple[str, ...]:
    """The arguments that these metrics read labels from."""
    has_labels = schema.column("y_pred") and any(x.definition.reads == "labels" for x in metrics)
    return ("y_true", "y_pred") if has_labels else ("y_true",)


def _refuse_text_and_numbers(rows: Rows) -> None:
    """Each batch numbers its text labels afresh, so only a count can show that another had none."""
    is_text = any(not isinstance(x, Real) for x in rows.schema.names or ())
    counted = rows.count.reduction if is_text else None
    text = rows.statistic("rows with text labels", "add", counted, rows.group_shape)

    def is_mixed(totals: StatisticValues) -> Array:
        numbers = rows.count(totals) - text(totals)
        return (totals.xp.sum(text(totals)) > 0) & (totals.xp.sum(numbers) > 0)

    rows.refuse(is_mixed, "y_true", Cause.TEXT_AND_NUMBERS)


def _flat(values: list[Array], fault: Array) -> list[Array]:
    """The statistics, with each mean as its shift alone, and then the fault."""
    return [*(x[0] if isinstance(x, tuple) else x for x in values), fault]


def _check_fit(metric: Metric, schema: Schema) -> None:
    definition, name = metric.definition, metric.definition.name
    for needs in metric.needs:
        if (sources := SOURCES[needs.reads]) and schema.source(needs.reads) is None:
            raise ValueError(f"{name} needs {needs.reads}: pass {'= or '.join(sources)}=")
        for column in (x for x in needs.columns if schema.column(x) is None):
            raise ValueError(f"{name} needs a column that was not given: pass {column}=")
    if schema.column(CELLS) and not definition.cellwise:
        if schema.ignored is not None:
            raise ValueError(
                f"{name} scores whole rows, so ignore_index= needs one label for each. Pass "
                "num_classes= for class ids of this shape, or multilabel=False for one-hot rows"
            )
        raise ValueError(f"{name} scores whole rows, so mask needs one entry for each row")
    if metric.result != "fixed" and schema.task.options.num_groups:
        raise ValueError(f"{name} has no value of fixed shape, so it cannot be split by groups=")
    if schema.mode == "traced":
        check_traceable(metric)


def check_traceable(metric: Metric) -> None:
    if metric.result in ("curve", "report"):
        raise ValueError(
            f"the length of {metric.definition.name} depends on the data, so it cannot run under "
            "a trace such as jax.jit. Call it outside, on concrete arrays"
        )


def each_array(function: Callable[[Array], Any], value: Any) -> Any:
    """Applies a function to a result, or to each array in a result that is a tuple or dict."""
    if type(value) is dict:
        return {key: each_array(function, item) for key, item in value.items()}
    if isinstance(value, tuple):
        items = [each_array(function, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return function(value) if hasattr(value, "dtype") else value
