"""Terms: what is computed from one row, recorded as a graph that any backend can run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

BOOL = "bool"
LABEL = "label"
"""An integer of whatever width it came in. It is compared or cast, never computed with."""
INDEX = "index"
"""The backend's widest signed integer."""
REAL = "real"
"""The float that the backend computes in."""

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Term | float"

_COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})


class Graph:
    """Makes terms, and makes each only once, so that equal terms are the same object."""

    def __init__(self) -> None:
        self._terms: dict[object, Term] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Graph, ()  # Terms that are sent to another process are only run there.

    def term(self, op: str, args: tuple[Any, ...], dtype: str, shape: Shape) -> Term:
        key = (op, dtype, *(_identity(arg) for arg in args))
        if key not in self._terms:
            self._terms[key] = Term(self, op, args, dtype, shape)
        return self._terms[key]

    def one_sided(self, term: Term) -> Term:
        """An equal ``abs``, ``maximum`` or ``minimum`` that follows its first operand at a tie."""
        key = ("one-sided", id(term))
        if key not in self._terms:
            self._terms[key] = Term(self, term.op, term.args, term.dtype, term.shape)
            self._terms[key].one_sided = True
        return self._terms[key]

    @property
    def table_bytes(self) -> int:
        return sum(x.args[0].nbytes for x in self._terms.values() if x.op == "constant")

    def column(self, name: str, dtype: str, shape: Shape) -> Term:
        """One row of an input."""
        return self.term("column", (name,), dtype, shape)

    def parameter(self, name: str, dtype: str, shape: Shape) -> Term:
        """An array that is the same for all rows, and is supplied with them."""
        return self.term("parameter", (name,), dtype, shape)

    def constant(self, values: Any) -> Term:
        """An array that is the same for all rows, and is known now."""
        table = np.asarray(values)
        dtype = {"b": BOOL, "f": REAL}.get(table.dtype.kind, INDEX)
        return self.term("constant", (table,), dtype, table.shape)


def _identity(arg: Any) -> object:
    if isinstance(arg, Term):
        return id(arg)
    if isinstance(arg, np.ndarray):
        return arg.shape, arg.tobytes()
    return type(arg), arg


def _operator(op: str, *, reflected: bool = False) -> Callable[[Term, Any], Term]:
    if reflected:
        return lambda self, other: elementwise(op, other, self)
    return lambda self, other: elementwise(op, self, other)


class Term:
    """A symbolic array. Its ``shape`` leaves out the axis of rows: it is ``()`` or ``(width,)``."""

    __slots__ = ("args", "dtype", "graph", "one_sided", "op", "shape")
    __array_ufunc__ = None  # NumPy scalars defer to the reflected operators.

    def __init__(self, graph: Graph, op: str, args: tuple[Any, ...], dtype: str, shape: Shape):
        self.graph, self.op, self.args, self.dtype, self.shape = graph, op, args, dtype, shape
        self.one_sided = False
        """At a kink, whether the derivatives are those of one side, not the mean of both."""

    @property
    def operands(self) -> list[Term]:
        return [arg for arg in self.args if isinstance(arg, Term)]

    @property
    def is_per_row(self) -> bool:
        return any(term.op == "column" for term in in_order([self]))

    @property
    def is_product(self) -> bool:
        """Whether this multiplies two terms that both differ from row to row."""
        return self.op == "multiply" and sum(x.is_per_row for x in self.operands) == 2

    def astype(self, dtype: str) -> Term:
        if dtype == self.dtype:
            return self
        return self.graph.term("astype", (self,), dtype, self.shape)

    def __getitem__(self, key: tuple[Any, int | None]) -> Term:
        """``term[..., None]`` or ``term[..., column]``."""
        if key[1] is None:
            return self.graph.term("expand", (self,), self.dtype, (1,))
        return self.graph.term("slice", (self, key[1]), self.dtype, ())

    def __bool__(self) -> bool:
        raise TypeError("a term has no value while it is being recorded; use xp.where")

    def __neg__(self) -> Term:
        return elementwise("negative", self)

    def __invert__(self) -> Term:
        return elementwise("bitwise_invert", self)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __pow__ = _operator("pow")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __rshift__ = _operator("bitwise_right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__


def elementwise(op: str, *operands: Operand, dtype: str | None = None) -> Term:
    """Record a function of the standard, with its operands cast to one dtype first."""
    dtype = dtype or common_dtype(op, operands)
    if (
        op == "multiply"
        and isinstance(first := operands[0], Term)
        and first.dtype == dtype
        and _identity(operands[1]) == (float, 1.0)
    ):
        return first
    return record(op, cast(operands, dtype), BOOL if op in _COMPARISONS else dtype)


def record(op: str, args: tuple[Any, ...], dtype: str) -> Term:
    terms = [arg for arg in args if isinstance(arg, Term)]
    shapes = {term.shape for term in terms if term.shape or term.op != "parameter"}
    if len({len(shape) for shape in shapes}) > 1:
        raise TypeError(f"{op} of terms with shapes {shapes}; add an axis with [..., None]")
    return terms[0].graph.term(op, args, dtype, max(shapes, default=()))


def cast(operands: Iterable[Operand], dtype: str) -> tuple[Operand, ...]:
    scalar = {REAL: float, BOOL: bool}.get(dtype, int)
    return tuple(x.astype(dtype) if isinstance(x, Term) else scalar(x) for x in operands)


def common_dtype(op: str, operands: Iterable[Operand]) -> str:
    dtypes = {x.dtype if isinstance(x, Term) else type(x).__name__ for x in operands}
    if op == "divide" or any(dtype == REAL or "float" in dtype for dtype in dtypes):
        return REAL
    if op in _COMPARISONS and dtypes <= {LABEL, "int"}:
        return LABEL
    logical = op.startswith("bitwise") or op in ("equal", "not_equal", "where")
    return BOOL if logical and dtypes == {BOOL} else INDEX


def first_column(terms: Iterable[Term]) -> str:
    return next(term.args[0] for term in in_order(terms) if term.op == "column")


def in_order(roots: Iterable[Term], seen: set[Term] | None = None) -> Iterator[Term]:
    """The roots and all that they are computed from, each after its operands."""
    seen = set() if seen is None else seen
    for term in roots:
        if term not in seen:
            seen.add(term)
            yield from in_order(term.operands, seen)
            yield term
