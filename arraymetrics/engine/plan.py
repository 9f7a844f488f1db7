"""A plan: some metrics on one schema, as a single program and a formula for each."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import Array
from ..backends import NUMPY, Backend
from ..backends.program import Program
from ..inputs.errors import error_for
from ..inputs.schema import CELLS, Schema, flattened
from ..statistics import pairs
from ..statistics.labels import UndiscoveredClasses
from ..statistics.moments import Moments
from ..statistics.pivots import Pivots
from ..statistics.predictions import SOURCES
from ..statistics.ranking import Ranking
from ..statistics.rows import Rows, key_of
from ..statistics.sample import Derived, Sample
from ..statistics.totals import Totals

if TYPE_CHECKING:
    from .metric import Metric


class Plan:
    def __init__(self, metrics: tuple[Metric, ...], schema: Schema) -> None:
        check_count("num_classes", schema.num_classes)
        self.schema = schema
        self.rows = rows = Rows(schema, [_score_options(metric, schema) for metric in metrics])
        for metric in metrics:
            _check_fit(metric, rows)
        self.formulas = [metric.definition.build(rows, *metric.options) for metric in metrics]
        weights = rows.columns.get("sample_weight")
        is_traced = schema.mode == "traced"
        self.fractional = weights is not None and ("float" in weights.dtype or is_traced)
        """Whether counts are weighted, and so given, as floats."""
        if schema.mode == "stream":
            name, counted = "rows with fractional weights", rows.count.reduction
            self.fractional_rows = rows.slot(
                name, "add", counted if self.fractional else None, rows.lead
            )
            self.fault = rows.slot("fault", "max", None, ())

        slots = rows.slots.values()
        reductions = {key_of(slot.reduction): slot.reduction for slot in slots if slot.reduction}
        self.program = Program(
            list(reductions.values()), list(rows.checks.values()), narrow=rows.narrow
        )
        position = {key: at for at, key in enumerate(reductions)}
        self._sources = [0] * rows.size
        for slot in slots:
            self._sources[slot.position] = position.get(key_of(slot.reduction), 0)
        self._filled_in = [s for s in slots if not s.reduction or s.reduction.shape != s.shape]

        self.moments = Moments(rows)
        self._pivots = Pivots(rows, self.moments, self.program)
        self._derived = [x for x in rows.shared.values() if isinstance(x, Derived)]
        self._rankings = [x for x in rows.shared.values() if isinstance(x, Ranking)]
        self.returns_rows = any(m.definition.result in ("per row", "curve") for m in metrics)
        self._needs_sample = bool(self._derived or self._rankings or self.returns_rows)
        self._checks = Program([], self.program.checks, narrow=rows.narrow)

    def reduce(
        self, backend: Backend, arrays: Mapping[str, Array]
    ) -> tuple[list[Array], Array, Sample | None]:
        """Every statistic's value, the worst fault or 0, and the rows if formulas need them."""
        columns, sample = arrays, None
        if self.schema.row_axes is not None:
            in_blocks = backend is NUMPY and not self._needs_sample
            columns = flattened(backend.xp, self.schema, arrays, in_blocks=in_blocks)
        if self._needs_sample:
            sample = Sample(backend, columns, self.rows, tuple(arrays["y_true"].shape))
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
            return self._pivots.run(backend, columns, self._run)
        return self._run(backend, columns)

    def _run(self, backend: Backend, columns: Mapping[str, Array]) -> tuple[list[Array], Array]:
        results, fault = backend.run(self.program, columns)
        values = [results[source] for source in self._sources]
        for slot in self._filled_in:
            if slot.reduction is None:
                values[slot.position] = backend.zeros(slot.shape, backend.real)
            else:
                x = values[slot.position][..., None]
                values[slot.position] = backend.xp.broadcast_to(x, slot.shape)
        return values, fault

    def on_host(self, totals: Totals, fault: int, *, may_be_empty: bool) -> list[Any]:
        """The metrics' values, from statistics that are on the host."""
        for late_fault in self.rows.late_faults:
            fault = fault or late_fault(totals)
        if fault:
            raise error_for(int(fault))
        weight = totals.values[self.rows.total_weight.position]
        if not self.rows.lead and weight > 0:
            return [formula(totals) for formula in self.formulas]
        if not may_be_empty and not weight.any():
            weightless = self.rows.count(totals).any()
            cause = "sample_weight is zero in every row" if weightless else "mask keeps no row"
            raise ValueError(f"there are no rows to score: {cause}")
        live = totals.live = weight > 0

        def blanked(x: Array) -> Array:
            return np.where(live, x.T, np.nan).T if x.dtype.kind == "f" else x

        return [each_array(blanked, formula(totals)) for formula in self.formulas]

    def traced(self, totals: Totals, fault: Array) -> list[Any]:
        """The metrics' values where nothing can be raised: NaN, or -1, stands for an error."""
        xp = totals.xp
        for late_fault in self.rows.late_faults:
            fault = xp.maximum(fault, late_fault(totals))
        weight = self.rows.total_weight(totals)
        spoilt = xp.where(fault == 0, 1.0, xp.nan)  # As a factor, it spoils the gradient too.
        most = xp.maximum(self.rows.count(totals), 0 if totals.fractional else weight)
        exact = (fault == 0) & (most < 2.0 ** (totals.backend.bits - 1))
        if self.schema.mode == "stream" and not totals.fractional:
            exact = exact & (self.fractional_rows(totals) == 0)

        def blanked(x: Array) -> Array:
            if x.dtype.kind == "f":
                return (xp.where(weight > 0, x.T, xp.nan) * spoilt).T
            return xp.where(exact, x.T, -1).T

        return [each_array(blanked, formula(totals)) for formula in self.formulas]

    def traced_once(self, backend: Backend, arrays: Mapping[str, Array]) -> list[Any]:
        values, fault, sample = self.reduce(backend, arrays)
        parts = [x if isinstance(x, tuple) else pairs.split(backend, x) for x in values]
        values = [high + low for high, low in parts]
        return self.traced(Totals(backend, values, self.fractional, sample, parts), fault)

    def _to_fetch(self, backend: Backend, arrays: Mapping[str, Array]) -> list[Array]:
        return _flat(*self.reduce(backend, arrays)[:2])

    def totals_of(
        self, backend: Backend, arrays: Mapping[str, Array], also: tuple[Array, ...] = ()
    ) -> tuple[Totals, int]:
        """The statistics of concrete arrays, on the host, and the worst fault.

        Arrays that are ``also`` wanted there share the transfer, and follow the statistics.
        """
        if backend.host:
            values, fault, sample = self.reduce(backend, arrays)
            values += also
            return Totals(NUMPY, values, self.fractional, sample), fault
        if self.returns_rows:
            arrays = {name: backend.on_one_device(x) for name, x in arrays.items()}
            values, fault, sample = self.reduce(backend, arrays)
            on_device = _flat(values, fault)
        else:
            on_device, sample = backend.call(Plan._to_fetch, self, arrays), None
        values = backend.fetch([*on_device, *also])
        fault = values.pop(len(on_device) - 1)
        return Totals(NUMPY, values, self.fractional, sample), fault


@lru_cache(maxsize=512)
def plan_for(metrics: tuple[Metric, ...], schema: Schema) -> Plan | None:
    """None if the classes must be discovered first."""
    try:
        return Plan(metrics, schema)
    except UndiscoveredClasses:
        return None


def _flat(values: list[Array], fault: Array) -> list[Array]:
    """The statistics, with each mean as its pivot alone, and then the fault."""
    return [*(x[0] if isinstance(x, tuple) else x for x in values), fault]


def _score_options(metric: Metric, schema: Schema) -> dict[str, Any]:
    """A label metric's labels= may be any choice of classes; as text, it can only mean columns."""
    if metric.definition.reads != "labels":
        return metric.named_options
    return {} if schema.names is None else {"labels": metric.named_options.get("labels")}


def check_count(name: str, value: Any) -> None:
    if value is not None and (not isinstance(value, Integral) or value < 1):
        raise ValueError(f"{name} must be a positive integer, not {value!r}")


def _check_fit(metric: Metric, rows: Rows) -> None:
    definition = metric.definition
    name, sources = definition.name, SOURCES[definition.reads]
    if not any(map(rows.has, sources)):
        raise ValueError(f"{name} needs {definition.reads}: pass {'= or '.join(sources)}=")
    for option, value in metric.named_options.items():
        if definition.build.__annotations__.get(option) is bool and value not in (True, False):
            raise ValueError(f"{option} must be True or False, not {value!r}")
        if option == "labels" and not isinstance(value, tuple | None):
            raise ValueError(f"labels must be a list of classes, not {value!r}")
    if rows.has(CELLS) and not definition.cellwise:
        raise ValueError(f"{name} scores whole rows, so mask needs one entry for each row")
    if definition.result != "fixed" and rows.lead:
        raise ValueError(f"{name} has no value of fixed shape, so it cannot be split by groups=")
    if rows.schema.mode == "traced":
        check_traceable(metric)


def check_traceable(metric: Metric) -> None:
    if metric.definition.result in ("curve", "report"):
        raise ValueError(
            f"the length of {metric.definition.name} depends on the data, so it cannot run under "
            "a trace such as jax.jit. Call it outside, on concrete arrays"
        )


def each_array(function: Callable[[Array], Any], value: Any) -> Any:
    """Applies a function to a result, or to each array in a result that is a tuple."""
    if isinstance(value, tuple):
        items = [each_array(function, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return function(value) if hasattr(value, "dtype") else value
