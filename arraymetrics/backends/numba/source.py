"""Writes a program as one Python function: its checks, and where each reduction adds up."""

from collections.abc import Mapping
from typing import NamedTuple

from ...graph.program import MASK, Check, Program, Reduction
from ...graph.terms import BOOL, Term
from .expressions import Expressions
from .loops import Loop, accumulation, is_float, kind_of, width


class Output(NamedTuple):
    """Where a reduction's result lies in ``out``, which holds float64."""

    start: int
    has_errors: bool = False
    """Whether the rounding errors of its sums follow them."""
    is_counts: bool = False
    """Whether it is int64 instead."""


class Source(Expressions):
    def __init__(
        self,
        program: Program,
        reductions: list[Reduction],
        dtypes: Mapping[str, str],
        column_major: bool,
    ) -> None:
        super().__init__(program, dtypes, column_major)
        self._is_narrow, self.size = program.narrow, 0
        for check in program.routine:
            self._check(check)
        self.outputs = [self._reduce(reduction) for reduction in reductions]

    def _check(self, check: Check) -> None:
        term = check.value
        loop = self._loop(self._stage(term), width(term))
        x = self._operand(term, loop)
        if check.bounds is None:
            return self._require(loop, f"abs({x}) < inf")
        cast = {"float64": float, "bool_": bool}.get(kind_of(term), _in_int64)
        low, high = (self._beside(term, cast(bound)) for bound in check.bounds)
        return self._require(loop, f"({x} >= {low}) & ({x} <= {high})")

    def _reduce(self, reduction: Reduction) -> Output:
        op, value, index = reduction.op, reduction.value, reduction.index
        terms = [x for x in (value, index) if x is not None]
        stage, columns = max(map(self._stage, terms), default=0), max(map(width, terms), default=1)
        # Bins are filled in a loop of their own, so that the one before it can be vectorised.
        loop = self._loop(stage + 0.5 * (index is not None), columns)
        is_count = op == "add" and (value is None or value.dtype == BOOL)
        x = "True" if value is None else self._operand(value, loop)
        kind = "float64" if value is not None and is_float(value) else "int64"
        kind = "int32" if is_count else kind
        if MASK in self._columns:
            x = f"select(keep, {kind}({x}), {kind}({reduction.identity}))"
        first = self._constant(start := self.size)
        at = f"uint64({first})" + " + column" * (columns > 1)
        if index is not None:
            at = f"uint64({first}) + {self._bin(index, reduction.size, loop)}"
        if index is None and (columns == 1 or self._by_column):
            output = Output(start)
            _, initial, step, result = accumulation(op, kind, f"{kind}({x})")
            self._accumulate(loop, initial, step, _into_out(op, at, result))
        elif is_count and index is not None:
            output = Output(start, is_counts=True)
            loop.lines["body"].append(f"counts[{at}] += {x}")
        elif op == "max" or is_count or self._is_narrow:
            output = Output(start)
            loop.lines["body"].append(_into_out(op, at, x))
        else:  # So many additions in a row could drift by over 1e-12.
            output, size = Output(start, has_errors=True), self._constant(reduction.size)
            loop.lines["body"].append(f"add_exactly(out, {at}, uint64({size}), float64({x}))")
        self.size += reduction.size * (1 + output.has_errors)
        return output

    def _bin(self, index: Term, size: int, loop: Loop) -> str:
        """In 32 bits, in which LLVM then computes the index too. A wrong one fails a check."""
        last = f"uint32({self._constant(size - 1)})"
        if width(index) > 1:
            return f"uint64(min(uint32({self._value(index, loop)}), {last}))"
        return f"uint64({self._stacked_as(index, 'uint32', f'min({{}}, {last})')}[i])"


def _in_int64(bound: float) -> int:
    return int(max(min(bound, 2**63 - 1), -(2**63)))


def _into_out(op: str, at: str, x: str) -> str:
    return f"out[{at}] += {x}" if op == "add" else f"raise_to(out, {at}, float64({x}))"
