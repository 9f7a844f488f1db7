"""A program: all that one pass over the rows must reduce and check."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, isfinite, prod
from typing import Any, Literal, NamedTuple

from .terms import REAL, Shape, Term, in_order

MASK = "mask"
"""The column, if there is one, that is zero for rows that do not exist."""
NEEDED = "needed"
"""A flag beside the columns. If it is false, a backend that ``skips_passes`` reads no row."""

Narrow = bool | Literal["columns"]

# Operations whose result is not finite if an operand is not.
_PROPAGATING = frozenset(
    {"add", "subtract", "multiply", "negative", "abs", "log1p", "expand", "sum", "blank"}
)


class Shortcut(NamedTuple):
    """A cheaper term that may stand in for an exact one, though it cancels in some rows.

    Its error is a few roundings of ``scale``. A backend that can read values may total both, and
    keep the result if the total is not much smaller than that of the scale.
    """

    rough: Term
    scale: Term


class Floor(NamedTuple):
    """Says that a sum matters only where another total is below some level, which is rare.

    A backend may give zeros for the sum if no entry of that total is.
    """

    total: "Reduction"
    level: float


@dataclass(frozen=True, eq=False)
class Reduction:
    """The total or the maximum of a term, over all rows or within bins.

    Without a ``value``, rows are counted. With an ``index``, it is broadcast against the value and
    says which entry of the flattened result each element goes to. A maximum of floats starts from
    minus infinity, and one of integers, which must not be negative, from at most zero.
    """

    op: Literal["add", "max"]
    value: Term | None
    index: Term | None
    shape: Shape
    shortcut: Shortcut | None = None
    unless: Floor | None = None

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def identity(self) -> float:
        """The result for no rows."""
        return (
            -inf if self.op == "max" and self.value is not None and self.value.dtype == REAL else 0
        )


class Check(NamedTuple):
    """A term that must lie in ``[low, high]``, or be finite if there are no bounds."""

    value: Term
    bounds: tuple[float, float] | None
    error_code: int


class Program:
    """Reductions and checks. ``narrow`` says that float32 terms would be accurate enough.

    If it is ``"columns"``, that holds only of the terms that have several entries in a row.

    A finite result proves that its terms were finite, and so does a passed bounds check. The checks
    that those prove are ``diagnostic``: they need only run when something has already gone wrong.
    Reductions that have an ``unless`` come last.
    """

    def __init__(
        self,
        reductions: Sequence[Reduction],
        checks: Sequence[Check] = (),
        *,
        narrow: Narrow = False,
        anchor: str = "",
    ) -> None:
        self.reductions, self.checks, self.narrow = reductions, checks, narrow
        sums = {
            position: _proven_finite([reduction.value])
            for position, reduction in enumerate(reductions)
            if reduction.value is not None
            and (reduction.op == "add" or (reduction.index is None and reduction.value.op == "abs"))
        }
        bounded = _proven_finite(
            check.value for check in checks if check.bounds and all(map(isfinite, check.bounds))
        )
        self.routine: list[Check] = []
        self.diagnostic: list[Check] = []
        self.witnesses: set[int] = set()
        for check in checks:
            proofs = [position for position, terms in sums.items() if check.value in terms]
            proven = check.bounds is None and (check.value in bounded or bool(proofs))
            (self.diagnostic if proven else self.routine).append(check)
            if proven and check.value not in bounded and not self.witnesses.intersection(proofs):
                self.witnesses.add(proofs[0])
        roots = [check.value for check in checks]
        roots += [term for r in reductions for term in (r.value, r.index) if term is not None]
        self.terms = list(in_order(roots))
        self.columns = [term.args[0] for term in self.terms if term.op == "column"]
        self.anchor: str = anchor or self.columns[0]
        """A column that is always given, and whose length is the number of rows."""
        per_row = (term for term in self.terms if term.op not in ("constant", "parameter"))
        self.width = max((prod(term.shape) for term in per_row), default=1)
        self.few_rows = 4096 // self.width
        """Up to here float32 saves no time, so the host computes in float64."""
        self.compiled: dict[object, Any] = {}
        """Where each backend keeps what it has made of this program."""
        self.parts = _usual_and_rare(self) if any(r.unless for r in reductions) else None

    def per_row(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the columns that it reads, and that have an entry for each row."""
        return {x: columns[x] for x in (self.anchor, MASK, *self.columns) if x in columns}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"compiled": {}}


class Parts(NamedTuple):
    """A program in two, whose results follow one another."""

    usual: Program
    rare: Program
    floors: list[tuple[int, float]]
    """Positions among the usual results, and the levels below which the rare ones are needed."""


def _usual_and_rare(program: Program) -> Parts:
    usual = [r for r in program.reductions if not r.unless]
    rare = program.reductions[len(usual) :]
    keys = [key_of(r) for r in usual]
    floors = {(keys.index(key_of(r.unless.total)), r.unless.level) for r in rare if r.unless}
    return Parts(
        Program(usual, program.checks, narrow=program.narrow, anchor=program.anchor),
        Program([replace(r, unless=None) for r in rare], anchor=program.anchor),
        sorted(floors),
    )


def key_of(reduction: Reduction | None) -> Hashable:
    """The same for reductions that give the same result."""
    return reduction and (reduction.op, id(reduction.value), id(reduction.index), reduction.shape)


def _proven_finite(roots: Iterable[Term]) -> set[Term]:
    proven = set()
    pending = [term for term in roots if term.dtype == REAL]
    while pending:
        term = pending.pop()
        if term not in proven:
            proven.add(term)
            if term.op in _PROPAGATING:
                pending += term.operands
            elif term.op == "divide" and isinstance(term.args[0], Term):
                pending.append(term.args[0])
    return proven
