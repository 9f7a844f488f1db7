"""Tells the engine how to keep or to compute a total. A real array is given back as it is."""

from collections.abc import Callable

from .._typing import Array
from ..graph import symbolic
from ..graph.program import Shortcut
from ..graph.terms import Term
from ..inputs.errors import Cause
from .expressions import Expression, Facts


def named(x: Array, name: str, beside: Array = None, suffix: str = "") -> Array:
    """Its statistic has this name in saved states, however it is computed from whichever data.

    A name must include every option that changes the values. Those of the classes are in the
    truth that it stands ``beside``.
    """
    if not isinstance(x, Expression):
        return x
    result = _like(x)
    result.name = name if beside is None else f"{name} for {beside.text}{suffix}"
    result.shortcut = x.shortcut
    return result


def with_shortcut(exact: Array, cheaper: Callable[[], tuple[Array, Array]]) -> Array:
    """``cheaper()`` gives a stand-in, and the scale that its error is a few roundings of.

    A backend may total the stand-in instead, if that total turns out not to be much smaller.
    """
    if isinstance(exact, Term):
        return exact, Shortcut(*cheaper())
    if not isinstance(exact, Expression):
        return exact
    result = _like(exact)
    result.shortcut = Shortcut(*(x.real for x in cheaper()))
    return result


def may_be_infinite(x: Array) -> Array:
    """For a ``stable`` metric: a row without weight must still add nothing."""
    if not isinstance(x, Expression) or (weight := x.rows.weight_of(x.width)) is None:
        return x
    result = x.derived(x.text, x.width, lambda: symbolic.where(weight > 0, x.real, 0.0))
    result.shortcut = x.shortcut
    return result


def in_float64(x: Array, *, columns: bool = True) -> None:
    """For a ``stable`` metric: float32 would be too coarse for this data.

    Without ``columns``, it will do until each row has been reduced to single values.
    """
    if isinstance(x, Expression):
        x.rows.widen(columns=columns)


def bits_of(x: Array) -> int:
    """Of the widest floats that it can be computed in."""
    return x.rows.schema.bits if isinstance(x, Expression) else 64 if "64" in str(x.dtype) else 32


def dtype_of(x: Array) -> str:
    """That an argument was passed in; "unknown" where only a stream's state is left."""
    return x.given_dtype if isinstance(x, Expression) else str(x.dtype).rpartition(".")[2]


def given_shape(x: Array) -> tuple[int, ...]:
    """Of a truth whose rows have several axes, with 0 along the rows. Empty if it is not known."""
    return x.rows.schema.truth_shape if isinstance(x, Expression) else (0, *x.shape[1:])


def unbounded(x: Array, infinity: float) -> Array:
    """A named column that may hold this one of the two infinities."""
    if not isinstance(x, Expression) or "float" not in x.given_dtype:
        return x
    rows, term = x.rows, x.rows.real(x.text, finite=False)
    low, high = (infinity, rows.largest) if infinity < 0 else (-rows.largest, infinity)
    rows.require_within(term, low, high, x.text, Cause.NOT_FINITE)
    return Expression(rows, x.text, x.width, lambda: term, Facts(finite=False))


def _like(x: Expression) -> Expression:
    return x.derived(x.text, x.width, lambda: x.term)
