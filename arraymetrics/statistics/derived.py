"""Columns and parameters that depend on all the rows, such as each row's rank, or a median."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._typing import Array
from ..graph.terms import Shape, Term
from .all_rows import AllRows, OrderStatistic
from .rows import Rows
from .values import Formula


@dataclass(eq=False)
class _Derived(OrderStatistic):
    name: str
    function: Callable[..., Array]
    args: tuple[Any, ...]
    position: int | None
    """Where formulas find a parameter."""

    adds_columns = True

    def add_columns(self, all_rows: AllRows) -> None:
        all_rows.columns[self.name] = self.function(all_rows, *self.args)

    def measure(self, all_rows: AllRows, values: list[Array]) -> None:
        if self.position is not None:
            values[self.position] = all_rows.columns[self.name]


def derived(
    rows: Rows,
    function: Callable[..., Array],
    args: tuple[Any, ...],
    dtype: str,
    shape: Shape = (),
    *,
    per_row: bool = True,
) -> Term:
    """A term for ``function(all_rows, *args)``, which is computed before the pass over the rows."""
    key = (function, *(id(arg) if isinstance(arg, Term) else arg for arg in args))

    def make() -> _Derived:
        name, position = f"derived {len(rows.of_order)}", None if per_row else rows.reserve()
        return rows.keep(_Derived(name, function, args, position))

    name = rows.once(key, make).name
    return (rows.graph.column if per_row else rows.graph.parameter)(name, dtype, shape)


def value_of(rows: Rows, parameter: Term) -> Formula:
    """Reads a derived parameter."""
    found = (x for x in rows.of_order if isinstance(x, _Derived))
    (position,) = (x.position for x in found if x.name == parameter.args[0])
    assert position is not None
    return lambda stats: stats.values[position]
