"""``Rows`` is what a metric is defined on. It collects the statistics and checks asked for."""

from collections.abc import Callable, Hashable
from math import inf, prod
from typing import Any, TypeVar, cast

import numpy as np

from .._typing import Array
from ..graph import symbolic as xp
from ..graph.program import MASK, Check, Floor, Narrow, Reduction, Shortcut, key_of
from ..graph.terms import BOOL, INDEX, LABEL, REAL, Graph, Shape, Term
from ..inputs.classes import Classes
from ..inputs.errors import ARGUMENTS, Cause, code_for
from ..inputs.limits import MOST_TABLE_ENTRIES
from ..inputs.schema import CELLS, CLUSTERS, Column, Schema
from .all_rows import OrderStatistic
from .statistic import Histogram, Maximum, SignedMaximum, Statistic
from .values import Formula, StatisticValues

Shared = TypeVar("Shared")
Cancelling = tuple[Term, Shortcut]
Kept = TypeVar("Kept", bound=OrderStatistic)
Kind = Callable[..., Statistic]
"""A class of statistic, with any fields of its own already given."""

_NARROW = ("bool", "int8", "uint8", "int16", "uint16", "float16", "bfloat16", "float32")

# For each width of float: the least mean weight, and the greatest total, whose squares still fit.
# A compiler may turn two divisions by a weight into one by its square.
_WEIGHTS = {32: (1e-17, 1e18), 64: (1e-140, 1e140)}


class Rows:
    """Symbolic rows of one schema. Weights, masks and groups are applied here, for every metric."""

    def __init__(self, schema: Schema, classes: Classes) -> None:
        self.schema, self.classes, self.graph = schema, classes, Graph()
        self.columns: dict[str, Column] = {column.name: column for column in schema.columns}
        self.shape = schema.width
        options = schema.task.options
        self.multilabel = bool(self.shape) and options.multilabel is not False
        """Whether a truth of classes has independent labels in each row, rather than one class."""
        self.group_shape: Shape = () if options.num_groups is None else (options.num_groups,)
        if schema.clusters:
            self.group_shape = (prod(self.group_shape) * schema.clusters,)
        self.statistics: dict[str, Statistic] = {}
        self.of_order: list[OrderStatistic] = []
        self.units: Term | None = None
        """If a metric is a mean over queries: a derived flag on one row of each."""
        self.checks: dict[Hashable, Check] = {}
        self._shared: dict[Hashable, Any] = {}
        self.late_checks: dict[Hashable, tuple[Formula, int]] = {}
        """Conditions that only the merged statistics can show, and the error code of each."""
        self.size = 0
        self.is_stable = False
        """Of the metric that is being traced; see ``metric``."""
        self.largest = float(np.finfo(f"float{schema.bits}").max)
        self._precisions: dict[str, bool] = {}
        self._wide_scalars = False

        self.cells = self.column(CELLS).astype(BOOL) if self.has(CELLS) else None
        self.may_lack_cells = self.cells is not None or schema.mode == "stream"
        """Whether single outputs may be masked, here or in another batch."""
        for name in (MASK, CELLS):
            if self.has(name) and self.columns[name].dtype != BOOL:
                given = self.column(name).astype(REAL)
                self.require((given == 0) | (given == 1), MASK, Cause.NOT_BOOLEAN)
        for name in (*ARGUMENTS, *schema.task.columns) if schema.bits == 32 else ():
            if self.has(name) and self.columns[name].dtype.endswith("int64"):
                self.require_within(self.label(name), -(2**31), 2**31 - 1, name, Cause.TOO_LONG)
        self.group = self._group() if self.group_shape else None
        self.weight = self.real("sample_weight") if self.has("sample_weight") else None
        if self.weight is not None:
            self.require_within(self.weight, 0, inf, "sample_weight", Cause.NEGATIVE)
        self.count = self.sum("rows", None, weighted=False)
        self.total_weight = self.sum("weight", None)
        if self.weight is not None or schema.mode == "stream":
            self.refuse(self._has_extreme_weights, "sample_weight", Cause.EXTREME_WEIGHTS)

    # Terms

    def has(self, name: str) -> bool:
        return name in self.columns

    def column(self, name: str) -> Term:
        if not self.has(name):
            raise ValueError(f"{name} is needed, but was not given")
        return self.graph.column(*self.columns[name])

    def real(self, name: str, *, finite: bool = True) -> Term:
        """An argument as floats. Masked cells hold 1, for which every metric is defined."""
        column = self.column(name)
        if self.schema.names is not None and name in ("y_true", "y_pred"):
            example = max(self.schema.names, key=lambda x: len(repr(x)))
            raise ValueError(
                f"{name} must hold numbers of up to 64 bits, but the data has {example!r}"
            )
        self._precisions[name] = column.dtype in _NARROW
        if name == "sample_weight" and "int16" in column.dtype:
            self.widen()  # Counts are exact, and sums of these soon outgrow float32.
        x = self.in_cells(column.astype(REAL), 1.0)
        if finite and "float" in column.dtype:
            self.require_finite(x, name)
        return x

    def label(self, name: str, fractional: Cause = Cause.NOT_WHOLE) -> Term:
        """An argument as integers."""
        column = self.column(name)
        if "float" in column.dtype:
            x = self.in_cells(column.astype(REAL), 0.0)
            if column.dtype not in _NARROW:
                self.widen()
            reach = 2.0**53 if self.schema.bits == 64 else 2.0**31 - 128
            self.require_finite(x, name)
            self.require_within(x, -reach, reach, name, Cause.NOT_WHOLE)
            self.require(xp.ceil(x) == x, name, fractional)
            return x.astype(LABEL)
        return self.in_cells(column.astype(LABEL), 0)

    def in_cells(self, x: Term, otherwise: float) -> Term:
        if self.cells is None or x.shape != self.cells.shape:
            return x
        return xp.where(self.cells, x, otherwise)

    def _group(self) -> Term:
        """With clusters, each of those is a group of its own, within the group that was given."""
        groups, clusters = self.schema.task.options.num_groups, self.schema.clusters
        if groups:
            group = self._ids(self.label("groups"), groups, Cause.UNKNOWN_GROUP)
        if not clusters:
            return group
        given = self.column(CLUSTERS)
        if "float" in given.dtype:
            raise ValueError(f"clusters must hold integer ids, but it has dtype {given.dtype}")
        cluster = self._ids(given.astype(LABEL), clusters, Cause.UNKNOWN_CLUSTER)
        return group * clusters + cluster if groups else cluster

    def _ids(self, x: Term, count: int, cause: Cause) -> Term:
        self.require_within(x, 0, count - 1, "groups", cause)
        return xp.minimum(xp.maximum(x, 0), count - 1)

    def of_own_group(self, parameter: Term) -> Term:
        """Each row's entry of a parameter that has one for each group."""
        return parameter if self.group is None else xp.lookup(parameter, self.group)

    def exact(self, name: str, *, finite: bool = True) -> Term:
        """An argument, checked, in its own dtype: for sorting, where a cast could create ties."""
        checked, x = self.real(name, finite=finite), self.column(name)
        # Masked cells have no weight, so only floats, which may be NaN there, need replacing.
        return checked if self.cells is not None and "float" in x.dtype else x

    def in_signed_order(self, x: Term) -> Term:
        """The widest unsigned integers as signed ones in the same order, by wrapping around."""
        return x.astype(INDEX) + -(2 ** (self.schema.bits - 1))

    def widen(self, *, columns: bool = True) -> None:
        """Ask for float64 where the backend has it, because float32 would be too coarse.

        Without ``columns``, only for the terms that have a single value in each row.
        """
        self._wide_scalars = True
        if columns:
            self._precisions["asked"] = False

    def widen_unless_stable(self) -> None:
        """For a step that can magnify float32's rounding, unless the metric says that none does."""
        if not self.is_stable:
            self.widen()

    @property
    def narrow(self) -> Narrow:
        measured = self._precisions.keys() - {"sample_weight"}
        is_narrow = bool(measured) and all(self._precisions.values())
        return "columns" if is_narrow and self._wide_scalars else is_narrow

    # Checks

    def require_finite(self, x: Term, argument: str) -> None:
        self.checks.setdefault(id(x), Check(x, None, self._code(Cause.NOT_FINITE, argument)))

    def _code(self, cause: Cause, argument: str) -> int:
        return code_for(cause, argument, self.schema.task.columns)

    def require_within(self, x: Term, low: float, high: float, argument: str, cause: Cause) -> None:
        self.checks.setdefault(
            (id(x), low, high), Check(x, (low, high), self._code(cause, argument))
        )

    def require_above(self, x: Term, low: float, argument: str, cause: Cause) -> None:
        limits = np.finfo(f"float{self.schema.bits}")
        least = low + float(limits.epsneg if low else limits.smallest_normal)
        self.require_within(x, least, self.largest, argument, cause)

    def require(self, condition: Term, argument: str, cause: Cause) -> None:
        self.require_within(condition, 1, 1, argument, cause)

    def refuse(
        self, condition: Formula, argument: str, cause: Cause, *, once: Hashable = None
    ) -> None:
        """An error if the condition holds anywhere, when all the rows have been seen."""
        self.late_checks.setdefault(once or condition, (condition, self._code(cause, argument)))

    def _has_extreme_weights(self, stats: StatisticValues) -> Array:
        least, most = _WEIGHTS[min(self.schema.bits, self.schema.state_bits)]
        weight = self.total_weight(stats)
        return (weight > most) | ((weight > 0) & (weight < least * self.count(stats)))

    def refuse_underflow(
        self, name: str, x: Term, squares: Statistic, also: Statistic | None = None
    ) -> None:
        """An error if ``squares``, plus ``also``, is so small that squares which vanished matter.

        They are squares of ``x``, or of its deviations, which can be as small as a rounding of it.
        """
        limits = np.finfo(f"float{min(self.schema.bits, self.schema.state_bits)}")
        tiny, eps = float(limits.smallest_normal), float(limits.eps)
        weight, square = self.weight_of(x.shape), x * x
        is_small = x != 0.0
        if weight is None:
            risk = is_small & (square < tiny / eps**2)
        else:
            is_small = is_small & (weight > 0) & (xp.minimum(weight, 1.0) * square < tiny / eps**2)
            risk = is_small * xp.maximum(weight, 1.0)
        assert squares.reduction is not None
        unless = Floor(squares.reduction, tiny**0.5)
        small = self._reduce(
            f"small {name} beside {squares.name}", Statistic, risk, None, x.shape, unless=unless
        )

        first, second, count, factor = (
            squares.position,
            None if also is None else also.position,
            small.position,
            tiny / eps,
        )

        def underflows(stats: StatisticValues) -> Array:
            x = stats.values
            return (x[first] if second is None else x[first] + x[second]) < x[count] * factor

        self.refuse(underflows, "y_true", Cause.TOO_SMALL, once=small.name)

    # Statistics

    def weight_of(self, shape: Shape) -> Term | None:
        """The weight of each entry of a term: zero in masked cells, None if all are 1."""
        if not shape:
            return self.weight
        weight = None if self.weight is None else self.weight[..., None]
        if self.cells is None:
            return weight
        return self.cells if weight is None else weight * self.cells

    def sum(
        self,
        name: str,
        x: Term | Cancelling | None,
        *,
        weighted: bool = True,
        kind: Kind = Statistic,
    ) -> Statistic:
        """The weighted total of a term, or of 1."""
        x, shortcut = x if isinstance(x, tuple) else (x, None)
        shape = () if x is None else x.shape
        weight = self.weight_of(shape) if weighted else None
        if shortcut and weight is not None:
            shortcut = Shortcut(weight * shortcut.rough, weight * shortcut.scale)
        return self._reduce(name, kind, _product(weight, x), None, shape, shortcut)

    def mean(self, name: str, x: Term) -> Formula:
        """The weighted mean of a term."""
        total, weight = self.sum(name, x).position, self.weight_per(x.shape).position
        return lambda stats: stats.values[total] / stats.values[weight]

    def weight_per(self, shape: Shape) -> Statistic:
        """The total weight of each entry of a term of this shape."""
        if not shape:
            return self.total_weight
        if self.cells is not None:
            return self._reduce("weight per output", Statistic, self.weight_of(shape), None, shape)
        return self.statistic(
            "weight per output", self.total_weight.reduction, self.group_shape + shape
        )

    def max(self, name: str, x: Term, *, signed: bool) -> Statistic:
        """The maximum of a term over the rows that have weight."""
        if (weight := self.weight_of(x.shape)) is not None:
            x = xp.where(weight > 0, x, -inf) if signed else x * (weight > 0)
        return self._reduce(
            name, SignedMaximum if signed else Maximum, x.astype(REAL), None, x.shape
        )

    def histogram(
        self, name: str, index: Term, shape: Shape, x: Term | None = None, *, weighted: bool = True
    ) -> Statistic:
        """The weighted total of a term, or of 1, in bins that ``index`` numbers in C order."""
        weight = self.weight_of(index.shape) if weighted else None
        return self._reduce(name, Statistic, _product(weight, x), index, shape)

    def _reduce(
        self,
        name: str,
        kind: Kind,
        x: Term | None,
        index: Term | None,
        shape: Shape,
        shortcut: Shortcut | None = None,
        unless: Floor | None = None,
    ) -> Statistic:
        _check_size(self.group_shape, shape)
        if self.group is not None:
            shortcut = None  # Good enough for the total is not good enough for each group.
            if index is None and shape:
                index = self.graph.constant(np.arange(shape[0]))
            first = self.group * prod(shape) if shape else self.group
            index = first if index is None else (first[..., None] if index.shape else first) + index
        if x is not None and x.dtype != BOOL:
            x = x.astype(REAL)
        index = None if index is None else index.astype(INDEX)
        op = cast(Statistic, getattr(kind, "func", kind)).op
        reduction = Reduction(op, x, index, self.group_shape + shape, shortcut, unless)
        return self.statistic(name, reduction, reduction.shape, kind)

    def statistic(
        self, name: str, reduction: Reduction | None, shape: Shape, kind: Kind = Statistic
    ) -> Statistic:
        if name not in self.statistics:
            if reduction is not None and reduction.value is None and reduction.index is not None:
                kind = Histogram
            self.statistics[name] = kind(name, self.reserve(), shape, reduction)
        statistic = self.statistics[name]
        assert key_of(statistic.reduction) == key_of(reduction), (
            f"two statistics are named {name!r}"
        )
        return statistic

    def keep(self, statistic: Kept) -> Kept:
        """Declares a statistic that needs all the rows."""
        assert self.schema.mode != "stream", "a metric that needs all rows must say keeps_rows"
        self.of_order.append(statistic)
        return statistic

    def reserve(self) -> int:
        """A new position among the values that formulas are given."""
        self.size += 1
        return self.size - 1

    def once(self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        """What ``make`` gave when a metric first asked under this key."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]


def _check_size(groups: Shape, shape: Shape) -> None:
    if (size := prod(groups + shape)) > MOST_TABLE_ENTRIES:
        factors = " x ".join(f"{n:,}" for n in groups + shape)
        raise ValueError(
            f"this needs a table of {factors} = {size:,} entries, past the limit of "
            f"{MOST_TABLE_ENTRIES:,}. Use fewer groups or bins=, or choose classes with labels="
        )


def _product(weight: Term | None, x: Term | None) -> Term | None:
    if weight is None or x is None:
        return x if weight is None else weight
    return weight & x if weight.dtype == x.dtype == BOOL else weight.astype(REAL) * x
