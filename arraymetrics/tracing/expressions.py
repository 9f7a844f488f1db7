"""What comes before a reduction over the rows: an array with an entry, or a few, for each row."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from math import inf, isfinite
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._cache import lazy_property
from .._typing import Array
from ..backends import Backend
from ..graph import symbolic, terms
from ..graph.program import Shortcut
from ..graph.terms import BOOL, REAL, Shape, Term
from ..statistics import counts, predictions
from ..statistics.rows import Rows
from .errors import cannot
from .summaries import OPERATORS, Summary
from .symbol import Symbol

_LONGEST_TEXT = 200
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_EXACT = ("abs", "negative", "maximum", "minimum", "where", "copysign")
_NEVER_CANCEL = ("multiply", "divide", "sqrt", "hypot")
_KEEP_FINITE = (*_EXACT, "add", "subtract", "multiply")


class Facts(NamedTuple):
    """What is known of an expression's values, whatever the data."""

    rounded: bool = False
    """Whether they carry a rounding error, which a later step could magnify."""
    nonnegative: bool = False
    finite: bool = True
    """Whether finite data of ordinary size keeps them finite."""


class Expression(Symbol):
    """``text`` says what it computes, alike for every dtype, and so names its statistics."""

    def __init__(
        self,
        rows: Rows,
        text: str,
        width: Shape,
        make: Callable[[], Term],
        facts: Facts = Facts(),  # noqa: B008
        *,
        is_bool: bool = False,
        column: str | None = None,
    ) -> None:
        self.rows, self.width, self.facts, self._make = rows, width, facts, make
        self.text = text if len(text) <= _LONGEST_TEXT else sha256(text.encode()).hexdigest()[:32]
        self.is_bool, self.ndim = is_bool, 1 + len(width)
        self.column = column
        """The argument, if this is one whose values are read as they are."""
        self.given_dtype = ""
        """Of an argument: the dtype that it was passed in."""
        self.source = ""
        """Of scores: the argument that they are, or are derived from."""
        self.op, self.operands = "", list[Any]()
        self.name = ""
        """Of its statistic, if that is not to follow from ``text``."""
        self.shortcut: Shortcut | None = None

    @lazy_property
    def term(self) -> Term:
        """Made on first use: an argument is checked only if a metric reads its values."""
        return self._make()

    @property
    def real(self) -> Term:
        return self.term.astype(REAL)

    @property
    def flag(self) -> Term:
        return self.term if self.term.dtype == BOOL else self.term != 0

    @property
    def shape(self) -> tuple[Any, ...]:
        """The number of rows is their total weight; under a mask of cells, in each column."""
        width = () if self.rows.cells is None else self.width
        return (Summary(self.rows.weight_per(width), width), *self.width)

    @property
    def size(self) -> Summary:
        rows = self.shape[0]
        return rows.sum() if rows.ndim else rows * (sum(self.width) or 1)

    def __len__(self) -> NoReturn:
        raise cannot("the number of rows is not known when a metric is traced", "Write x.shape[0]")

    def __iter__(self) -> NoReturn:
        raise cannot("a metric cannot loop over the rows", "Write xp.sum(...) of a whole array")

    def __getitem__(self, key: Any) -> "Expression":
        key = key if isinstance(key, tuple) else (key,)
        if not (key[0] is ... or (isinstance(key[0], slice) and key[0] == slice(None))):
            raise cannot(
                "rows cannot be chosen, since any batch may hold any of them",
                "Write xp.where(chosen, x, 0) and divide by xp.sum(chosen), or pass mask=; within "
                "a row, x[:, k] or xp.take_along_axis(x, index[:, None], axis=1)",
            )
        within = [x for x in key[1:] if x is not ...]
        if not within or (not self.width and within == [slice(None)] and key[0] is ...):
            return self
        if within[0] is None and len(within) == 1 and not self.width:
            return self.derived(f"{self.text}[:, None]", (1,), lambda: self.term[..., None])
        if len(within) > 1 or not self.width or within[0] is None or isinstance(within[0], Symbol):
            raise cannot(
                "a traced array has an axis of rows, and at most one more",
                "Index that with a number, a slice or a list, or use xp.take_along_axis",
            )
        if key[0] is not ...:
            require_one_leading_axis(self, "x[:, k]", "x[..., k]")
        chosen = np.arange(self.width[0])[within[0]]
        text = f"{self.text}[:, {chosen.tolist()}]"
        require_whole_rows(self)
        if not chosen.ndim:
            return self.derived(text, (), lambda: self.term[..., int(chosen)])
        index = tuple(chosen.tolist())
        return self.derived(
            text, (len(index),), lambda: rowwise(_taken, (len(index),), self, index)
        )

    def derived(self, text: str, width: Shape, make: Callable[[], Term]) -> "Expression":
        """Some of the same values, rearranged."""
        return Expression(self.rows, text, width, make, self.facts, is_bool=self.is_bool)


def require_one_leading_axis(x: Expression, written: str, instead: str) -> None:
    """Of data such as (batch, tokens, classes), the second axis has become part of the rows."""
    if (x.rows.schema.row_axes or 1) > 1:
        raise cannot(
            f"{written} names the second axis, but the data's leading axes have all become one "
            "axis of rows",
            f"For the last axis write {instead}. To work along another, such as over the tokens of "
            "each sequence, pass a function to mean_of",
        )


def require_whole_rows(x: Expression) -> None:
    if x.rows.cells is not None:
        raise ValueError("this metric works within rows, so mask needs one entry for each row")


def rowwise(function: Callable[..., Array], width: Shape, *args: Any) -> Term:
    """A function of the backend and of whole blocks of rows, which gives floats."""
    given = (x.real if isinstance(x, Expression) else x for x in args)
    return symbolic.rowwise(function, *given, shape=width)


def _taken(backend: Backend, x: Array, index: tuple[int, ...]) -> Array:
    return backend.xp.take(x, backend.asarray(index, backend.index), axis=1)


# Elementwise functions


def text_of(x: Any) -> str:
    if isinstance(x, Expression):
        return x.text
    return repr(x) if isinstance(x, str) else repr(np.asarray(x, np.float64).tolist())


def _facts_of(x: Any) -> Facts:
    if isinstance(x, Expression):
        return x.facts
    values = np.asarray(0 if isinstance(x, str) else x, np.float64)
    with np.errstate(over="ignore"):
        is_rounded = (values.astype(np.float32) != values).any()
    return Facts(bool(is_rounded), bool((values >= 0).all()), bool(np.isfinite(values).all()))


def _width(name: str, operands: Sequence[Any]) -> Shape:
    widths = [x.width for x in operands if isinstance(x, Expression)]
    constants = [np.shape(x) for x in operands if not isinstance(x, Expression) and np.ndim(x)]
    shapes = {*widths, *constants}
    if len(shapes - {(1,)}) > 1 or len(set(map(len, shapes))) > 1 or len(max(shapes)) > 1:
        described = [f"(rows, {x[0]})" if x else "(rows,)" for x in widths] + constants
        raise cannot(
            f"{name} cannot broadcast {' with '.join(map(str, described))}",
            "Give an array of rows a second axis with x[:, None]. Pass data that has an entry for "
            "each row as an argument of the metric",
        )
    return max(shapes)


def elementwise(name: str, operands: Sequence[Any], *, is_bool: bool) -> Expression:
    """A function of the standard, of expressions and constants."""
    first = next(x for x in operands if isinstance(x, Expression))
    rows, width, known = first.rows, _width(name, operands), [_facts_of(x) for x in operands]
    texts = list(map(text_of, operands))
    text = (
        f"({f' {OPERATORS[name]} '.join(texts)})"
        if name in OPERATORS
        else f"{name}({', '.join(texts)})"
    )
    values = known[1:] if name == "where" else known
    all_nonnegative, any_rounded = (
        all(x.nonnegative for x in values),
        any(x.rounded for x in values),
    )
    magnifies = name not in (*_EXACT, *_NEVER_CANCEL) and not (name == "add" and all_nonnegative)

    def make() -> Term:
        if any_rounded and magnifies:
            rows.widen_unless_stable()
        return _term(rows, name, operands)

    nonnegative = name in ("abs", "exp", "sqrt", "hypot", "cosh") or (
        any(x.nonnegative for x in values)
        if name == "maximum"
        else all_nonnegative and name in ("add", "multiply", "divide", "minimum", "where", "pow")
    )
    facts = Facts(
        not is_bool and (any_rounded or name not in _EXACT),
        is_bool or nonnegative,
        is_bool or (name in _KEEP_FINITE and all(x.finite for x in values)),
    )
    result = Expression(rows, text, width, make, facts, is_bool=is_bool)
    result.op, result.operands = name, list(operands)
    return result


def _operand(rows: Rows, x: Any, *, exact: bool = False) -> Any:
    if isinstance(x, Expression):
        return x.term if exact else x.real
    if isinstance(x, str):
        return rows.classes.code(x, "the metric's constant")
    if np.ndim(x):
        return rows.graph.constant(np.asarray(x, np.float64))
    return int(x) if exact and isfinite(x) and x % 1 == 0 and abs(x) < 2**31 else float(x)


def _term(rows: Rows, name: str, operands: Sequence[Any]) -> Term:
    if name.startswith("logical") or name == "where":
        flags = [_flag(rows, x) for x in operands[: 1 if name == "where" else None]]
        if name == "where":
            return symbolic.where(flags[0], *(_operand(rows, x) for x in operands[1:]))
        if name == "logical_not":
            return ~flags[0]
        op = {"logical_and": "bitwise_and", "logical_or": "bitwise_or", "logical_xor": "not_equal"}
        return terms.elementwise(op[name], *flags)
    if (
        name in ("equal", "not_equal")
        and all(getattr(x, "op", "") == "labels" for x in operands)
        and operands[0] is not operands[1]
    ):
        # This needs no name for the class that a single score is not for.
        return terms.elementwise(name, *counts.label_pairs(rows))
    are_columns = all(isinstance(x, Expression) and x.column for x in operands)
    if name in ("subtract", *COMPARISONS) and are_columns and any(map(_is_long, operands)):
        difference = exact_difference(rows, *(x.column for x in operands))
        return difference if name == "subtract" else terms.elementwise(name, difference, 0.0)
    if name in COMPARISONS:
        # As the standard says, a constant takes the argument's dtype: float32's 0.7 is then 0.7.
        dtypes = {x.given_dtype for x in operands if isinstance(x, Expression)}
        if dtypes in ({"float16"}, {"float32"}):
            rounded = np.dtype(dtypes.pop()).type
            operands = [float(rounded(x)) if type(x) is float else x for x in operands]
        return terms.elementwise(name, *(_operand(rows, x, exact=True) for x in operands))
    return terms.elementwise(name, *(_operand(rows, x) for x in operands), dtype=REAL)


def _flag(rows: Rows, x: Any) -> Any:
    if isinstance(x, Expression):
        return x.flag
    return rows.graph.constant(np.asarray(x, bool)) if np.ndim(x) else bool(x)


def _is_long(x: Expression) -> bool:
    return x.column is not None and high_and_low(x.rows, x.column)[1] is not None


def high_and_low(rows: Rows, name: str) -> tuple[Term, Term | None]:
    """An argument as a float, and what is left of an integer that is too long for one."""
    x, bits = rows.real(name), rows.schema.bits
    if not rows.columns[name].dtype.endswith((f"int{bits}", "int64")):
        return x, None
    high, low = (symbolic.integer_part(rows.column(name), part) for part in ("high", "low"))
    return rows.in_cells(high, 1.0), rows.in_cells(low, 0.0)


def exact_difference(rows: Rows, first: str, second: str) -> Term:
    """Of two arguments, which rounds only once even if they are long integers."""
    (a, a_low), (b, b_low) = high_and_low(rows, first), high_and_low(rows, second)
    if a_low is None and b_low is None:
        return a - b
    return (a - b) + ((0.0 if a_low is None else a_low) - (0.0 if b_low is None else b_low))


def unsigned(x: Expression) -> Expression:
    """``x`` or ``-x``, for where the sign does not matter: in one order, and not cancelling."""
    if x.op != "subtract" or not all(isinstance(operand, Expression) for operand in x.operands):
        return x
    a, b = sorted(x.operands, key=lambda operand: operand.text, reverse=True)
    difference = elementwise("subtract", [a, b], is_bool=False)
    if not a.op == b.op == "log1p":
        return difference
    (a,), (b,) = a.operands, b.operands

    def of_ratio() -> Term:
        size = symbolic.abs((a - b).real, one_sided=True)
        return symbolic.log1p(size / (1 + symbolic.minimum(b.real, a.real, one_sided=True)))

    return Expression(x.rows, difference.text, x.width, of_ratio, Facts(True, True, False))


def square(x: Expression) -> Expression:
    base = unsigned(x.operands[0] if x.op == "abs" else x)
    facts = Facts(True, True, base.facts.finite)
    result = Expression(x.rows, f"{base.text} ** 2", x.width, lambda: base.real * base.real, facts)
    result.op, result.operands = "square", [base]
    return result


def log_of_sum(a: Expression, b: Any) -> Expression:
    """``logaddexp``, with the right derivatives where the two are equal."""
    rows, text = a.rows, f"logaddexp({a.text}, {text_of(b)})"

    def make() -> Term:
        rows.widen_unless_stable()
        x, y = a.real, _operand(rows, b)
        if not isinstance(y, Term) and y == 0:
            gap = predictions.minus_abs(x)
            return symbolic.maximum(x, y, one_sided=True) + symbolic.log1p(symbolic.exp(gap))
        high, low = symbolic.maximum(x, y, one_sided=True), symbolic.minimum(y, x, one_sided=True)
        gap = symbolic.where(symbolic.abs(high) == inf, 0.0, low - high)
        return high + symbolic.log1p(symbolic.exp(gap))

    return Expression(rows, text, _width("logaddexp", [a, b]), make, Facts(True, False, False))


def as_number(x: Expression) -> Expression:
    """Booleans as 0 and 1. Their sum is still a count."""
    number = Expression(x.rows, x.text, x.width, lambda: x.term, x.facts)
    number.name = x.name
    return number
