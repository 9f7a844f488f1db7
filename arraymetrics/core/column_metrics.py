"""Metrics that summarise a column of the caller's own, such as a training loop's loss."""

import inspect
from functools import lru_cache
from typing import Any

from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..inputs.schema import STANDARD
from ..inputs.task import NO_OPTIONS
from ..tracing.digest import digest
from .decorator import score
from .metric import Definition, Function, Metric, Source


class _Summariser:
    """``source`` names the data, or is a function that computes ``column`` from other data."""

    def __init__(self, reduction: str, source: str | Function, column: str) -> None:
        self._arguments = reduction, source, column
        stem = (
            source if isinstance(source, str) else getattr(source, "__name__", "value").strip("<>")
        )
        self.__name__ = f"{reduction}_{stem}"

        def summarise(values: Array) -> Array:
            return getattr(array_namespace(values), reduction)(values)

        computed: Function | None
        if isinstance(source, str):
            label, inputs = source, [source]
            computed = None if source == column else lambda **data: data[source]
        else:
            parameters = inspect.signature(source).parameters.values()
            label, inputs = digest(source), [x.name for x in parameters if x.default is x.empty]
            computed = source
        described = Source(f"{reduction}_of({label})", self, tuple(inputs), computed)
        self.definition = Definition(summarise, aliases={column: "values"}, source=described)

    def __repr__(self) -> str:
        return f"{self._arguments[0]}_of({self._arguments[1]!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _summariser, self._arguments

    def __call__(self, *given: ArrayLike, **named: ArrayLike) -> Result:
        if len(given) > len(self.definition.inputs):
            raise TypeError(f"{self!r} takes {', '.join(self.definition.inputs)} by position")
        data = dict(zip(self.definition.inputs, given, strict=False)) | named
        return score(
            self.definition, {n: x for n, x in data.items() if x is not None}, (), NO_OPTIONS
        )

    def in_a_set(self, name: str) -> "_Summariser":
        """What a function computes is told apart by the metric's name, which a state remembers."""
        reduction, source, _ = self._arguments
        return self if isinstance(source, str) else _summariser(reduction, source, f"{name}()")


@lru_cache(maxsize=512)
def _summariser(reduction: str, source: str | Function, column: str) -> _Summariser:
    return _Summariser(reduction, source, column)


def _summary_of(reduction: str, source: str | Function) -> Function:
    if callable(source):
        return _summariser(reduction, source, f"{getattr(source, '__name__', 'value')}()")
    if not isinstance(source, str) or source in ("state", ""):
        raise TypeError(f"{reduction}_of takes a column's name or a function, not {source!r}")
    return _summariser(reduction, source, f"{source}()" if source in STANDARD else source)


def with_own_column(metric: Metric, name: str) -> Metric:
    public = metric.definition.public
    return (
        Metric(public.in_a_set(name).definition, ()) if isinstance(public, _Summariser) else metric
    )


def mean_of(source: str | Function) -> Function:
    """A metric: the weighted mean of a column, over all its entries.

    A single number stands for each kept row of its batch or, with no rows beside it, for one row.
    A value that is not finite shows in this metric alone, and raises no error.

    Args:
        source: The keyword that the column will be passed by. Or a function, whose parameters name
            data, and which is called on the real arrays to give the column.

    Returns:
        The metric, for a ``MetricSet``, ``bootstrap``, or to call.

    >>> MetricSet({"loss": mean_of("loss")})(loss=[1, 5, 9], mask=[True, True, False])
    {'loss': 3.0}
    """
    return _summary_of("mean", source)


def sum_of(source: str | Function) -> Function:
    """A metric: the weighted total of a column, over all its entries.

    See ``mean_of`` for what the column may hold.

    Args:
        source: The keyword that the column will be passed by. Or a function, whose parameters name
            data, and which is called on the real arrays to give the column.

    Returns:
        The metric, for a ``MetricSet``, ``bootstrap``, or to call.

    >>> MetricSet({"loss": sum_of("loss")})(loss=[1, 5, 9], mask=[True, True, False])
    {'loss': 6.0}
    """
    return _summary_of("sum", source)


def std_of(source: str | Function) -> Function:
    """A metric: the weighted standard deviation, without correction, of all a column's entries.

    See ``mean_of`` for what the column may hold.

    Args:
        source: The keyword that the column will be passed by. Or a function, whose parameters name
            data, and which is called on the real arrays to give the column.

    Returns:
        The metric, for a ``MetricSet``, ``bootstrap``, or to call.

    >>> MetricSet({"loss": std_of("loss")})(loss=[1, 5, 9], mask=[True, True, False])
    {'loss': 2.0}
    """
    return _summary_of("std", source)


def min_of(source: str | Function) -> Function:
    """A metric: the least value of a column, over all its entries.

    See ``mean_of`` for what the column may hold.

    Args:
        source: The keyword that the column will be passed by. Or a function, whose parameters name
            data, and which is called on the real arrays to give the column.

    Returns:
        The metric, for a ``MetricSet``, ``bootstrap``, or to call.

    >>> MetricSet({"loss": min_of("loss")})(loss=[1, 5, 9], mask=[True, True, False])
    {'loss': 1.0}
    """
    return _summary_of("min", source)


def max_of(source: str | Function) -> Function:
    """A metric: the greatest value of a column, over all its entries.

    See ``mean_of`` for what the column may hold.

    Args:
        source: The keyword that the column will be passed by. Or a function, whose parameters name
            data, and which is called on the real arrays to give the column.

    Returns:
        The metric, for a ``MetricSet``, ``bootstrap``, or to call.

    >>> MetricSet({"loss": max_of("loss")})(loss=[1, 5, 9], mask=[True, True, False])
    {'loss': 5.0}
    """
    return _summary_of("max", source)
