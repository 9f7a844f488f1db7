"""A plan: some metrics on one schema, as a single program and a formula for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._cache import cached, reserve
from .._typing import Array
from ..backends import NUMPY, Backend
from ..graph.program import Reduction
from ..graph.terms import INDEX
from ..inputs.classes import Classes, to_discover, with_likely_classes
from ..inputs.discovery import Found
from ..inputs.errors import Cause, cause_of, error_for
from ..inputs.schema import CELLS, Schema
from ..inputs.task import OF_CLASSES, SOURCES, InputOptions, Needs, Task, task_of
from ..statistics import double_float
from ..statistics.labels import true_column
from ..statistics.reducer import Reducer
from ..statistics.rows import Rows
from ..statistics.statistic import Maximum
from ..statistics.values import HostValues, StatisticValues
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
                name, counted if self.fractional else None, rows.group_shape
            )
            self.error_code = rows.statistic("fault", None, (), Maximum)
            if schema.task.reads & OF_CLASSES:
                _refuse_text_and_numbers(rows)
        self._occurrences = None
        if schema.guessed:
            shape = (len(rows.classes.columns or ()),)
            counted = Reduction("add", None, true_column(rows).astype(INDEX), shape)
            self._occurrences = rows.statistic("rows of each class in all groups", counted, shape)

        self.returns_rows = any(m.result in ("per row", "curve") for m in metrics)
        self.reducer = Reducer(rows, returns_rows=self.returns_rows)
        self._late_checks = list(rows.late_checks.values())

    @property
    def nbytes(self) -> int:
        """About how much it holds of what grows with the classes."""
        schema = self.schema
        lists = [schema.names, schema.task.column_labels, *schema.task.chosen_labels]
        labels = sum(len(x) for x in (*lists, *(schema.found or ())) if isinstance(x, tuple))
        return _BYTES_PER_LABEL * labels + _COPIES_OF_A_TABLE * self.rows.graph.table_bytes

    def has_wrong_classes(self, stats: StatisticValues, error_code: int) -> bool:
        """Whether the rows hold a class that this plan lacks, or lack one that it has guessed."""
        if error_code:
            return cause_of(int(error_code)) is Cause.UNKNOWN_LABEL
        return self._occurrences is not None and not stats.values[self._occurrences.position].all()

    def on_host(self, stats: StatisticValues, error_code: int, *, may_be_empty: bool) -> list[Any]:
        """The metrics' values, from statistics that are on the host."""
        for condition, code in () if error_code else self._late_checks:
            if not NUMPY.never(condition(stats)):
                error_code = max(error_code, code)
        if error_code:
            raise error_for(int(error_code), self.schema.task.columns)
        weight = stats.values[self.rows.total_weight.position]
        if self.rows.weight is not None and not stats.fractional:
            stats.fractional = bool(weight.max() >= _MOST_EXACT[self.schema.state_bits])
        if not self.rows.group_shape and weight > 0:
            return [formula(stats) for formula in self.formulas]
        if not may_be_empty and not weight.any():
            weightless = self.rows.count(stats).any()
            cause = "sample_weight is zero in every row" if weightless else "mask keeps no row"
            raise ValueError(f"there are no rows to score: {cause}")
        live = stats.live = weight > 0

        def blanked(x: Array) -> Array:
            return np.where(live, x.T, np.nan).T if x.dtype.kind == "f" else x

        return [each_array(blanked, formula(stats)) for formula in self.formulas]

    def traced(self, stats: StatisticValues, error_code: Array) -> list[Any]:
        """The metrics' values where nothing can be raised: NaN, or -1, stands for an error."""
        xp = stats.xp
        for condition, code in self._late_checks:
            error_code = xp.maximum(error_code, xp.any(condition(stats)) * code)
        weight = self.rows.total_weight(stats)
        spoilt = xp.where(error_code == 0, 1.0, xp.nan)  # As a factor, it spoils the gradient too.
        most = xp.maximum(self.rows.count(stats), 0 if stats.fractional else weight)
        exact = (error_code == 0) & (most < {32: 2.0**31, 64: _MOST_EXACT[64]}[stats.backend.bits])
        if self.schema.mode == "stream" and not stats.fractional:
            exact = exact & (self.fractional_rows(stats) == 0)

        def blanked(x: Array) -> Array:
            if x.dtype.kind == "f":
                return (xp.where(weight > 0, x.T, xp.nan) * spoilt).T
            return xp.where(exact, x.T, -1).T

        return [each_array(blanked, formula(stats)) for formula in self.formulas]

    def traced_once(self, backend: Backend, arrays: Mapping[str, Array]) -> list[Any]:
        return self.traced(*self._statistics_in_place(backend, arrays))

    def unchecked(self, backend: Backend, arrays: Mapping[str, Array]) -> list[Any]:
        """The values of rows that are known to be sound, computed wholly by the backend."""
        stats, _ = self._statistics_in_place(backend, arrays)
        return [formula(stats) for formula in self.formulas]

    def _statistics_in_place(
        self, backend: Backend, arrays: Mapping[str, Array]
    ) -> tuple[StatisticValues, Array]:
        values, error_code, all_rows = self.reducer.reduce(backend, arrays)
        parts = [x if isinstance(x, tuple) else double_float.split(backend, x) for x in values]
        values = [high + low for high, low in parts]
        return StatisticValues(values, self.fractional, all_rows, backend, parts), error_code

    def _to_fetch(self, backend: Backend, arrays: Mapping[str, Array]) -> list[Array]:
        return _flat(*self.reducer.reduce(backend, arrays)[:2])

    def statistics_of(
        self, backend: Backend, arrays: Mapping[str, Array], also: tuple[Array, ...] = ()
    ) -> tuple[StatisticValues, int]:
        """The statistics of concrete arrays, on the host, and the error code.

        Arrays that are ``also`` wanted there share the transfer, and follow the statistics.
        """
        if backend.host:
            values, error_code, all_rows = self.reducer.reduce(backend, arrays)
            values += also
            return HostValues(values, self.fractional, all_rows), error_code
        if self.returns_rows:
            arrays = {name: backend.on_one_device(x) for name, x in arrays.items()}
            values, error_code, all_rows = self.reducer.reduce(backend, arrays)
            on_device = _flat(values, error_code)
        else:
            on_device, all_rows = backend.call(Plan._to_fetch, self, arrays), None
        values = backend.fetch([*on_device, *also])
        error_code = values.pop(len(on_device) - 1)
        return HostValues(values, self.fractional, all_rows), error_code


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
    has_labels = schema.column("y_pred") and any(
        x.definition.reads in ("labels", "clusters") for x in metrics
    )
    return ("y_true", "y_pred") if has_labels else ("y_true",)


def _refuse_text_and_numbers(rows: Rows) -> None:
    """Each batch numbers its text labels afresh, so only a count can show that another had none."""
    is_text = any(not isinstance(x, Real) for x in rows.schema.names or ())
    counted = rows.count.reduction if is_text else None
    text = rows.statistic("rows with text labels", counted, rows.group_shape)

    def is_mixed(stats: StatisticValues) -> Array:
        numbers = rows.count(stats) - text(stats)
        return (stats.xp.sum(text(stats)) > 0) & (stats.xp.sum(numbers) > 0)

    rows.refuse(is_mixed, "y_true", Cause.TEXT_AND_NUMBERS)


def _flat(values: list[Array], error_code: Array) -> list[Array]:
    """The statistics, with each mean as its shift alone, and then the error code."""
    return [*(x[0] if isinstance(x, tuple) else x for x in values), error_code]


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
    if metric.result != "fixed" and schema.clusters:
        raise ValueError(f"{name} has no value of fixed shape, so its set takes no num_clusters=")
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
