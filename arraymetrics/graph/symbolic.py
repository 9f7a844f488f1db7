"""The namespace that terms are written against: part of the Array API, and a few additions.

Calling these functions computes nothing. It records a term, which a backend later runs on blocks
of rows, under ``jit``, or inside a CUDA kernel.
"""

from collections.abc import Callable
from math import inf
from typing import Any, Literal

from .terms import (
    BOOL,
    INDEX,
    REAL,
    Operand,
    Shape,
    Term,
    cast,
    common_dtype,
    elementwise,
    record,
)


def _function(op: str, dtype: str | None = None) -> Callable[..., Term]:
    return lambda *operands: elementwise(op, *operands, dtype=dtype)


def _kinked(op: str) -> Callable[..., Term]:
    """A smooth function that is pieced together from these needs every piece ``one_sided``."""

    def function(*operands: Operand, one_sided: bool = False) -> Term:
        term = elementwise(op, *operands)
        return term.graph.one_sided(term) if one_sided else term

    return function


abs, maximum, minimum = _kinked("abs"), _kinked("maximum"), _kinked("minimum")
exp, expm1 = _function("exp", REAL), _function("expm1", REAL)
log, log1p = _function("log", REAL), _function("log1p", REAL)
ceil = _function("ceil", REAL)


def isfinite(x: Term) -> Term:
    return abs(x) < inf


def where(condition: Term, x: Operand, y: Operand) -> Term:
    dtype = common_dtype("where", (x, y))
    return record("where", (condition, *cast((x, y), dtype)), dtype)


def _across_row(op: str, dtype: Callable[[Term], str]) -> Callable[..., Term]:
    def reduce(x: Term, *, axis: int) -> Term:
        assert axis == -1, "a term sees one row"
        return x.graph.term(op, (x,), dtype(x), ())

    return reduce


sum = _across_row("sum", lambda x: REAL if x.dtype == REAL else INDEX)
max, min = _across_row("max", lambda x: x.dtype), _across_row("min", lambda x: x.dtype)
any = _across_row("any", lambda x: BOOL)
argmax = _across_row("argmax", lambda x: INDEX)


def searchsorted(table: Term, x: Term) -> Term:
    return x.graph.term("searchsorted", (table, x.astype(table.dtype)), INDEX, x.shape)


# What the standard lacks. Indices are clipped: bad ones are reported by checks, not by crashes.


def lookup(table: Term, index: Term) -> Term:
    """``table[index]``, for a table that is the same for all rows."""
    shape = index.shape + table.shape[1:]
    return table.graph.term("lookup", (table, index.astype(INDEX)), table.dtype, shape)


def pick(x: Term, index: Term) -> Term:
    """The entry of each row at that row's index."""
    return x.graph.term("pick", (x, index.astype(INDEX)), x.dtype, ())


def replace(x: Term, index: Term, value: float) -> Term:
    """Each row with the entry at that row's index set to a value."""
    return x.graph.term("replace", (x, index.astype(INDEX), value), x.dtype, x.shape)


def float_bits(x: Term) -> Term:
    """The bits of a non-negative number as a float32: an exact, monotonic, rough logarithm."""
    return x.graph.term("float_bits", (x.astype(REAL),), INDEX, x.shape)


def integer_part(x: Term, part: Literal["high", "low"]) -> Term:
    """An integer input without its low 12 bits, or those alone. A float holds either exactly."""
    return x.graph.term("integer_part", (x, part), REAL, x.shape)


def doubted(x: Term, condition: Term) -> Term:
    """``x``. Where the condition holds, a backend that tried float32 must go back to float64."""
    return record("doubted", (x, condition), x.dtype)


def rowwise(function: Callable[..., Any], *args: Any, shape: Shape = ()) -> Term:
    """``function(backend, *args)`` on real arrays, for work such as sorting within each row."""
    graph = next(arg for arg in args if isinstance(arg, Term)).graph
    return graph.term("rowwise", (function, *args), REAL, shape)
