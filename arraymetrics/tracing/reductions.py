"""Reductions of an expression: over the rows, to a statistic; or within each row."""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any

import numpy as np

from .._typing import Array, Namespace
from ..backends import Backend
from ..graph import symbolic
from ..graph.terms import BOOL, REAL, Term
from ..statistics import moments
from ..statistics.moments import Deviation, Mean, central_moment, comoment
from ..statistics.statistic import Statistic
from . import summaries
from .digest import digest
from .errors import cannot
from .expressions import (
    Expression,
    Facts,
    elementwise,
    high_and_low,
    require_whole_rows,
    rowwise,
    text_of,
)
from .summaries import Summary

# Over the rows


def over_rows(name: str, x: Expression, *, pooled: bool, correction: float = 0) -> Summary:
    """For each column of ``x``, or ``pooled`` over all its entries."""
    if x.rows.cells is not None and x.width not in ((), x.rows.cells.shape):
        raise ValueError(f"mask has {x.rows.cells.shape[0]} columns, but {x.text} has {x.width[0]}")
    pooled = pooled and bool(x.width)
    if name in ("var", "std"):
        squares, weight = _squares(x, pooled=pooled)
        if correction:  # Weights count as rows, and so few rows have no such variance.
            choices = [weight > correction, weight - correction, nan]
            weight = summaries.elementwise("where", choices, is_bool=False)
        variance = squares / weight
        return (
            variance if name == "var" else summaries.elementwise("sqrt", [variance], is_bool=False)
        )
    if name == "mean":
        total, weight = over_rows("sum", x, pooled=pooled), weight_of(x)
        mean = total / (summaries.along("sum", weight, None) if pooled else weight)
        mean.on_root = total.on_root
        return mean
    result = {"sum": _sum, "max": _max, "min": _min, "any": _any, "all": _all}[name](x)
    if not pooled:
        return result
    of_all = summaries.along(name, result, None)
    of_all.on_root = result.on_root
    return of_all


def weight_of(x: Expression) -> Summary:
    """Of each column, whose cells may be masked on their own."""
    return Summary(x.rows.weight_per(x.width), x.width)


def _to_add(x: Expression) -> Term:
    """A row without weight does not exist, even where its term is not finite."""
    weight = x.rows.weight_of(x.width)
    if x.term.dtype == BOOL:
        return x.term
    if x.facts.finite or weight is None or x.rows.is_stable:
        return x.real
    return symbolic.where(weight > 0, x.real, 0.0)


def total_of(x: Expression) -> Statistic:
    if not x.facts.nonnegative:
        x.rows.widen_unless_stable()  # Terms of both signs cancel.
    term = _to_add(x)
    return x.rows.sum(x.name or f"sum({x.text})", (term, x.shortcut) if x.shortcut else term)


def _sum(x: Expression) -> Summary:
    statistic = total_of(x)

    def refuse_underflow() -> None:
        x.rows.refuse_underflow(x.operands[0].text, x.operands[0].real, statistic)

    return Summary(statistic, x.width, on_root=refuse_underflow if x.op == "square" else None)


def _max(x: Expression) -> Summary:
    statistic = x.rows.max(
        f"max({x.text})", x.real, signed=not (x.facts.nonnegative and x.facts.finite)
    )
    if x.facts.finite:
        return Summary(statistic, x.width)
    # Libraries differ in whether a maximum passes NaN on.
    operands = [_any(x != x), nan, Summary(statistic, x.width)]
    return summaries.elementwise("where", operands, is_bool=False)


def _min(x: Expression) -> Summary:
    return 0.0 - _max(-x)


def _any(x: Expression) -> Summary:
    weight = x.rows.weight_of(x.width)
    flags = x.flag if weight is None else x.flag & (weight > 0)
    return Summary(x.rows.sum(x.name or f"any({x.text})", flags, weighted=False), x.width) > 0


def _all(x: Expression) -> Summary:
    return ~_any(_not(x))


def _not(x: Expression) -> Expression:
    return elementwise("logical_not", [x], is_bool=True)


def mean_statistic(x: Expression, *, pooled: bool = False) -> Mean:
    if x.column is None and x.facts.rounded:
        x.rows.widen_unless_stable()
    parts = (_to_add(x).astype(REAL), None) if x.column is None else high_and_low(x.rows, x.column)
    return moments.mean(x.rows, f"all of {x.text}" if pooled else x.text, *parts, pooled=pooled)


def squares_of(x: Expression, *, pooled: bool = False) -> Statistic:
    """The weighted sum of squared deviations from the mean."""
    rows = x.rows
    if x.op == "subtract" and not pooled and all(getattr(a, "column", None) for a in x.operands):
        a, b = sorted(x.operands, key=lambda operand: operand.text, reverse=True)
        if a.width == b.width:
            return _squares_of_difference(a, b)
    mean = mean_statistic(x, pooled=pooled)
    squares = comoment(rows, mean, mean)
    if x.facts.finite:
        size = symbolic.max(symbolic.abs(x.real), axis=-1) if pooled else x.real
        rows.refuse_underflow(x.text, size, squares)
    return squares


def _squares(x: Expression, *, pooled: bool) -> tuple[Summary, Summary]:
    width = () if pooled else x.width
    weight = Summary(mean_statistic(x, pooled=True).weight, ()) if pooled else weight_of(x)
    return Summary(squares_of(x, pooled=pooled), width), weight


def _squares_of_difference(a: Expression, b: Expression) -> Statistic:
    """Each is centred before they are subtracted, so that a large bias costs no digits."""
    means = mean_statistic(a), mean_statistic(b)
    for mean in means:  # Its own variance shows whether a shift is near enough to the mean.
        comoment(a.rows, mean, mean)
    name = f"squares about the mean of ({a.text} - {b.text})"
    return central_moment(a.rows, name, _squared_difference, *means)


def _squared_difference(xp: Namespace, a: Deviation, b: Deviation) -> Any:
    difference = a.offset - b.offset
    return difference * difference


def covariance(a: Expression, b: Expression) -> Summary:
    """Of each column, over the rows."""
    for x in (a, b):
        squares_of(x)
    return Summary(comoment(a.rows, mean_statistic(a), mean_statistic(b)), a.width) / weight_of(a)


# Within a row


def within_row(name: str, x: Expression, *, correction: float = 0) -> Expression:
    if name not in ("any", "all"):
        require_whole_rows(x)
    (count,) = x.width
    if name == "mean":
        return within_row("sum", x) / count
    if name in ("var", "std"):
        variance = within_row("sum", (x - within_row("mean", x)[:, None]) ** 2) / (
            count - correction
        )
        return variance if name == "var" else variance**0.5
    if name == "all":
        return ~within_row("any", _not(x))
    if name == "argmin":
        return within_row("argmax", -x)
    if name == "prod":
        return rearranged("prod", x, ())

    def make() -> Term:
        if name in ("sum", "argmax") and (x.facts.rounded or (name == "sum" and not x.is_bool)):
            x.rows.widen_unless_stable()
        if name == "any":
            return symbolic.any(x.rows.in_cells(x.flag, False), axis=-1)
        operand = x.term if x.is_bool and name == "sum" else x.real
        return getattr(symbolic, name)(operand, axis=-1)

    facts = {
        "sum": x.facts._replace(rounded=not x.is_bool),
        "max": x.facts,
        "min": x.facts,
    }.get(name, Facts(nonnegative=True))
    return Expression(x.rows, f"{name}({x.text}, -1)", (), make, facts, is_bool=name == "any")


def rearranged(name: str, x: Expression, width: tuple[int, ...], **options: Any) -> Expression:
    """A function of the standard, such as ``sort``, along the last axis."""
    require_whole_rows(x)
    settings, is_exact = tuple(sorted(options.items())), name in ("sort", "flip")

    def make() -> Term:
        if not is_exact:
            x.rows.widen_unless_stable()
        return rowwise(_along_last_axis, width, x, name, settings)

    text = f"{name}({x.text}, -1{''.join(f', {key}={value}' for key, value in settings)})"
    return Expression(x.rows, text, width, make, x.facts if is_exact else Facts(True, False, False))


def _along_last_axis(backend: Backend, x: Array, name: str, settings: Any) -> Array:
    xp, options = backend.xp, dict(settings)
    descending = options.pop("descending", False)  # NumPy's own sorts have no such option.
    if name == "sort":
        return -backend.sorted_rows(-x) if descending else backend.sorted_rows(x)
    x = -x if descending else x
    return xp.astype(getattr(xp, name)(x, axis=-1, **options), x.dtype, copy=False)


def mapped(function: Callable[..., Array], arrays: Sequence[Expression]) -> Expression:
    """A function of real blocks of rows, which gives a value for each."""
    rows = arrays[0].rows
    require_whole_rows(arrays[0])
    axes = tuple(filter(None, rows.schema.truth_shape))
    shapes = tuple(axes if axes and x.width == rows.shape else x.width for x in arrays)

    def make() -> Term:
        rows.widen_unless_stable()
        return rowwise(_called_on_rows, (), function, shapes, *arrays)

    text = f"function {digest(function, with_values=True)}({', '.join(x.text for x in arrays)})"
    function = rows.once(text, lambda: function)  # A metric that is traced twice makes it twice.
    return Expression(rows, text, (), make, Facts(True, False, False))


def _called_on_rows(
    backend: Backend, function: Callable[..., Array], shapes: Sequence[Any], *arrays: Array
) -> Array:
    xp, count = backend.xp, arrays[0].shape[0]
    blocks = [xp.reshape(x, (count, *shape)) for x, shape in zip(arrays, shapes, strict=True)]
    for block in (x for x in blocks if isinstance(x, np.ndarray)):
        block.flags.writeable = False  # It may be a view of the caller's own data.
    values = function(*blocks)
    values = backend.asarray(values) if isinstance(values, list) else values
    if tuple(values.shape) != (count,):
        raise ValueError(
            f"a function for map_rows must give one value for each row, but it gave shape "
            f"{tuple(values.shape)} for {count} rows"
        )
    return xp.astype(values, backend.real, copy=False)


def taken(x: Expression, index: Expression) -> Expression:
    """``take_along_axis``. An index that is out of range gives NaN."""
    require_whole_rows(x)
    if not (x.width and index.width):
        raise cannot("take_along_axis needs two axes on both sides", "Write index[:, None]")
    (count,), text = x.width, f"take({x.text}, {index.text})"

    def make() -> Term:
        is_inside, place = _places(index, count)
        if index.width == (1,):
            found = symbolic.pick(x.real, place[..., 0])[..., None]
        else:
            found = rowwise(_take_along_last_axis, index.width, x, place)
        return symbolic.where(is_inside, found, nan)

    return Expression(x.rows, text, index.width, make, x.facts._replace(finite=False))


def looked_up(table: Array, index: Expression) -> Expression:
    """``take`` from a constant. An index that is out of range gives NaN."""
    if table.ndim > 2 - len(index.width):
        raise cannot("this take would give three axes", "Look up one column at a time")
    rows, width = index.rows, index.width + table.shape[1:]

    def make() -> Term:
        is_inside, place = _places(index, len(table))
        found = symbolic.lookup(rows.graph.constant(table), place)
        return symbolic.where(
            is_inside if width == index.width else is_inside[..., None], found, nan
        )

    text = f"take({text_of(table)}, {index.text})"
    return Expression(rows, text, width, make, Facts(True, bool((table >= 0).all()), False))


def _places(index: Expression, count: int) -> tuple[Term, Term]:
    """Whether each index is in range, and where it points; a negative one counts from the end."""
    given = index.real
    is_inside = (given >= -count) & (given < count)
    return is_inside, symbolic.where(is_inside, given + (given < 0) * float(count), 0.0)


def _take_along_last_axis(backend: Backend, x: Array, index: Array) -> Array:
    return backend.xp.take_along_axis(x, backend.xp.astype(index, backend.index), axis=-1)


def side_by_side(parts: Sequence[Expression]) -> Expression:
    require_whole_rows(parts[0])
    width, known = (sum(x.width[0] for x in parts),), [x.facts for x in parts]
    facts = Facts(any(x.rounded for x in known), *(all(x[at] for x in known) for at in (1, 2)))
    text = f"concat({', '.join(x.text for x in parts)})"
    return Expression(parts[0].rows, text, width, lambda: rowwise(_concat, width, *parts), facts)


def _concat(backend: Backend, *parts: Array) -> Array:
    return backend.xp.concat(parts, axis=-1)
