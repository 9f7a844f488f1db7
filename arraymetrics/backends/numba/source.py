"""Writes a program as one Python function, of loops over a tile of rows that LLVM can vectorise.

A tile goes through stages. Each has a loop over the rows, and then loops that also go over the
columns, such as for each row's maximum. What a later stage needs of a row waits on the stack.
Every number is an argument, so that other labels, sizes or options give the same source.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...graph.program import MASK, Check, Program, Reduction
from ...graph.terms import BOOL, REAL, Term

_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "pow": "**",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "bitwise_and": "&",
    "bitwise_or": "|",
}
_FORMULAS = {
    **{op: f"{{0}} {symbol} {{1}}" for op, symbol in _OPERATORS.items()},
    **{op: f"np.{op}({{0}})" for op in ("abs", "ceil", "floor", "sqrt", "trunc")},
    "round": "np.rint({0})",
    "negative": "-{0}",
    "bitwise_invert": "~{0}",
    "bitwise_right_shift": "{0} >> ({1} & 63)",
    "where": "select({0}, {1}, {2})",
    "maximum": "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "minimum": "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
    "float_bits": "int64(reinterpreted(float32({0}), int32))",
}
# Masked and faulty rows may hold any integers, and only unsigned ones may overflow.
_OF_INTEGERS = _FORMULAS | {
    op: f"int64(uint64({{0}}) {_OPERATORS[op]} uint64({{1}}))"
    for op in ("add", "subtract", "multiply")
}
_TRANSCENDENTAL = ("exp", "expm1", "log", "log1p")
_ACROSS_ROW = ("sum", "max", "min", "any", "argmax")
_SELECTING = ("astype", "expand", "slice", "pick", "max", "min")
_TABLES = ("constant", "parameter")
_OTHERS = ("column", "replace", "lookup", "searchsorted", "integer_part")
_KNOWN = {*_FORMULAS, *_TRANSCENDENTAL, *_ACROSS_ROW, *_SELECTING, *_TABLES, *_OTHERS}


def is_compilable(term: Term) -> bool:
    if term.op in ("lookup", "searchsorted"):
        return term.args[0].op in _TABLES and (term.op == "lookup" or _width(term) == 1)
    return term.op in _KNOWN and not (term.op == "pow" and term.dtype != REAL)


def _width(term: Term) -> int:
    return prod(term.shape)


def _is_float(term: Term) -> bool:
    return term.dtype == REAL or "float" in term.dtype


class Output(NamedTuple):
    """Where a reduction's result lies in ``out``, which holds float64."""

    start: int
    has_errors: bool = False
    """Whether the rounding errors of its sums follow them."""
    is_counts: bool = False
    """Whether it is int64 instead."""


class _Loop:
    """The lines around and within a loop over the rows of a tile, and perhaps their columns."""

    def __init__(self, stage: float, columns: str | None) -> None:
        self.stage, self.columns = stage, columns
        self.names: dict[tuple[Term, str], str] = {}
        self.lines: dict[str, list[str]] = defaultdict(list)
        """By place: "body"; "before" and "after" the innermost loop; and "first", before all."""


class Source:
    """``kernel(rows, tile, out, counts, *constants, *columns, *parameters)`` adds rows to ``out``.

    It returns False if a check has failed, or a maximum has met NaN. ``counts`` is a view of
    ``out``. ``by_column`` makes the rows the inner loop, which suits short or strided ones.
    """

    def __init__(
        self,
        program: Program,
        reductions: list[Reduction],
        dtypes: Mapping[str, str],
        *,
        by_column: bool,
    ) -> None:
        self._program, self._dtypes, self._by_column = program, dtypes, by_column
        self._columns = {name: f"x{number}" for number, name in enumerate(dtypes)}
        self._loops: dict[tuple[float, int], _Loop] = {}
        self._stacked: dict[Term, str] = {}
        self._tables: dict[Term, str] = {}
        self._stages: dict[Term, int] = {}
        self._head: list[str] = []
        self._count = self.size = self.cost = 0
        self.constants: dict[str, Any] = {}
        self.parameters: list[Term] = []
        for check in program.routine:
            self._check(check)
        self.outputs = [self._reduce(reduction) for reduction in reductions]

    def text(self) -> str:
        parameters = [self._tables[term] for term in self.parameters]
        arguments = ", ".join([*self.constants, *self._columns.values(), *parameters])
        loops = [x for key in sorted(self._loops) for x in self._lines_of(self._loops[key])]
        tile = ["length = min(tile, rows - start)", "ok = True", *loops, "if not ok: return False"]
        body = [*self._head, "for start in range(0, rows, tile):", *_indented(tile), "return True"]
        return "\n".join([f"def kernel(rows, tile, out, counts, {arguments}):", *_indented(body)])

    def _lines_of(self, loop: _Loop) -> list[str]:
        lines, rows = loop.lines, ["for i in range(length):", "    row = uint64(start + i)"]
        if MASK in self._columns:
            rows.append(f"    keep = {self._read(MASK, 'row')} != 0")
        inner, outer = rows, None
        if loop.columns is not None:
            outer = [f"for j in range({loop.columns}):", "    column = uint64(j)"]
            if not self._by_column:
                inner, outer = outer, rows + ["    if not keep: continue"] * (MASK in self._columns)
        nested = [*lines["before"], *inner, *_indented(lines["body"]), *lines["after"]]
        return [*lines["first"], *(nested if outer is None else [*outer, *_indented(nested)])]

    # Names

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def _constant(self, x: Any) -> str:
        self.constants[name := self._fresh("k")] = x
        return name

    def _table(self, term: Term) -> str:
        if term not in self._tables:
            if term.op == "constant":
                self._tables[term] = self._constant(np.ravel(term.args[0]).astype(kind_of(term)))
            else:
                self._tables[term] = self._fresh("p")
                self.parameters.append(term)
        return self._tables[term]

    def _stack(self, kind: str) -> str:
        self._head.append(f"{(name := self._fresh('s'))} = on_the_stack({kind})")
        return name

    def _kind(self, term: Term) -> str:
        """Entries that are only selected from a narrow input stay float32, for longer vectors."""
        source = term
        while source.op in _SELECTING and _is_float(source):
            source = source.args[0]
        is_narrow = source.op == "column" and self._dtypes[source.args[0]] in _NARROW_FLOATS
        return "float32" if is_narrow and _is_float(term) else kind_of(term)

    def _stage(self, term: Term) -> int:
        """The first in which it can be computed."""
        if term not in self._stages:
            passes = (term.op in (*_ACROSS_ROW, "searchsorted")) + (term.op == "argmax")
            self._stages[term] = max(map(self._stage, term.operands), default=0) + passes
        return self._stages[term]

    def _loop(self, stage: float, width: int = 1) -> _Loop:
        if (stage, width) not in self._loops:
            self._loops[stage, width] = _Loop(stage, self._constant(width) if width > 1 else None)
        return self._loops[stage, width]

    # Terms

    def _value(self, term: Term, loop: _Loop, column: str = "column") -> str:
        """Its entry for the loop's row, in a column."""
        column = column if _width(term) > 1 else "0"
        if (term, column) not in loop.names:
            is_read = term.op in ("column", *_TABLES) or _is_cast_input(term)
            if column != "0" or is_read or loop is self._loop(self._stage(term)):
                expression = self._expression(term, loop, column)
            else:
                expression = f"{self._on_the_stack(term)}[i]"
            name = loop.names[term, column] = self._fresh("t")
            loop.lines["body"].append(f"{name} = {expression}")
        return loop.names[term, column]

    def _on_the_stack(self, term: Term) -> str:
        if term not in self._stacked:
            self._stacked[term], home = self._stack(self._kind(term)), self._loop(self._stage(term))
            value = self._value(term, home)
            home.lines["body"].append(f"{self._stacked[term]}[i] = {value}")
        return self._stacked[term]

    def _operand(self, x: Any, loop: _Loop, column: str = "column") -> str:
        if not isinstance(x, Term):
            return self._constant(x)
        value = self._value(x, loop, column)
        return f"float64({value})" if self._kind(x) == "float32" else value

    def _read(self, name: str, index: str) -> str:
        entry, dtype = f"{self._columns[name]}[{index}]", self._dtypes[name]
        return f"from_{dtype}({entry})" if dtype in ("float16", "bfloat16") else entry

    def _expression(self, term: Term, loop: _Loop, column: str) -> str:
        op, args, kind = term.op, term.args, self._kind(term)
        self.cost += (12 if op in (*_TRANSCENDENTAL, "pow") else 1) * _width(term)
        match op:
            case "column":
                return f"{kind}({self._read(args[0], f'row, {column}' if term.shape else 'row')})"
            case "parameter" if not term.shape:
                return self._table(term)
            case "constant" | "parameter":
                return f"{self._table(term)}[{column}]"
            case "astype" | "expand":
                x = self._value(args[0], loop, column)
                if kind == "int64" and _is_float(args[0]):  # Or LLVM may assume that it fits.
                    x = f"select(abs({x}) < 2.0**63, float64({x}), 0.0)"
                return f"{kind}({x})"
            case "slice":
                return self._value(args[0], loop, self._constant(args[1] % _width(args[0])))
            case "pick":
                return self._value(args[0], loop, self._index(args[1], _width(args[0]), loop))
            case "lookup":
                at = self._index(args[1], args[0].shape[0], loop, column)
                if len(args[0].shape) == 2:
                    at = f"{at} * uint64({self._constant(args[0].shape[1])}) + uint64({column})"
                return f"{self._table(args[0])}[{at}]"
            case "searchsorted":
                counts, values = self._stack("int64"), self._on_the_stack(args[1])
                search = f"count_below({self._table(args[0])}, {values}, {counts}, length, False)"
                loop.lines["first"].append(search)
                return f"{counts}[i]"
            case "integer_part":
                x = self._value(args[0], loop, column)
                low = f"({x} & {kind_of(args[0])}(0xFFF))"
                return f"float64({low if args[1] == 'low' else f'{x} - {low}'})"
            case "pow" if isinstance(args[1], float) and args[1] == 2:
                x = self._operand(args[0], loop, column)
                return f"{x} * {x}"
        if op in _ACROSS_ROW:
            return self._across_row(term, loop)
        operands = [self._operand(x, loop, column) for x in args]
        if op == "replace":
            return f"select(int64({column}) == {operands[1]}, {kind}({operands[2]}), {operands[0]})"
        if op in _TRANSCENDENTAL:
            return f"{'short_' * (self._program.narrow is True)}{op}({operands[0]})"
        return (_OF_INTEGERS if kind == "int64" else _FORMULAS)[op].format(*operands)

    def _index(self, index: Term, size: int, loop: _Loop, column: str = "0") -> str:
        name, x = self._fresh("at"), self._value(index, loop, column)
        loop.lines["body"].append(f"{name} = clipped({x}, {self._constant(size)})")
        return name

    def _across_row(self, term: Term, home: _Loop) -> str:
        (x,), op, kind = term.args, term.op, self._kind(term)
        if _width(x) == 1:
            return "int64(0)" if op == "argmax" else f"{kind}({self._value(x, home)})"
        loop = self._loop(self._stage(term) - 1, _width(x))
        entry = self._value(x, loop)
        if op == "argmax":
            top = self._value(x.graph.term("max", (x,), x.dtype, ()), loop)
            op, kind, entry = (
                "min",
                "int32",
                f"select({entry} == {top}, int32(j), int32(2**31 - 1))",
            )
        start, step = _accumulation(op, kind, f"{kind}({entry})")
        results = self._stack(kind)
        if self._by_column:
            loop.lines["first"].append(f"for i in range(length): {results}[i] = {start}")
            loop.lines["body"].append(f"{results}[i] = {step.format(f'{results}[i]')}")
        else:
            self._accumulate(loop, start, step, f"{results}[i] = {{}}")
        if op in ("max", "min") and "float" in kind:  # Infinity may stand for NaN.
            self._require(home, f"{results}[i] != -{start}")
        return f"int64({results}[i])" if term.op == "argmax" else f"{results}[i]"

    def _accumulate(self, loop: _Loop, start: str, step: str, finish: str) -> None:
        """Over the innermost loop, in a variable."""
        name = self._fresh("a")
        loop.lines["before"].append(f"{name} = {start}")
        loop.lines["body"].append(f"{name} = {step.format(name)}")
        loop.lines["after"].append(finish.format(name))

    # Checks and reductions

    def _require(self, loop: _Loop, condition: str) -> None:
        loop.lines["body"].append(f"ok &= ({condition})" + " | ~keep" * (MASK in self._columns))

    def _check(self, check: Check) -> None:
        term = check.value
        loop = self._loop(self._stage(term), _width(term))
        x = self._operand(term, loop)
        if check.bounds is None:
            return self._require(loop, f"abs({x}) < inf")
        cast = {"float64": float, "bool_": bool}.get(kind_of(term), _in_int64)
        low, high = (self._constant(cast(bound)) for bound in check.bounds)
        return self._require(loop, f"({x} >= {low}) & ({x} <= {high})")

    def _reduce(self, reduction: Reduction) -> Output:
        op, value, index = reduction.op, reduction.value, reduction.index
        terms = [x for x in (value, index) if x is not None]
        stage, width = max(map(self._stage, terms), default=0), max(map(_width, terms), default=1)
        # Bins are filled in a loop of their own, so that the one before it can be vectorised.
        loop = self._loop(stage + 0.5 * (index is not None), width)
        is_count = op == "add" and (value is None or value.dtype == BOOL)
        x = "True" if value is None else self._operand(value, loop)
        kind = "int64" if is_count or not (value is None or _is_float(value)) else "float64"
        if MASK in self._columns:
            x = f"select(keep, {kind}({x}), {kind}({reduction.identity}))"
        first = self._constant(start := self.size)
        at = f"uint64({first})" + " + column" * (width > 1)
        if index is not None:
            at = f"uint64({first}) + {self._bin(index, reduction.size, loop)}"
        if index is None and (width == 1 or self._by_column):
            output, (initial, step) = Output(start), _accumulation(op, kind, f"{kind}({x})")
            finish = _accumulation(op, "float64", "float64({0})")[1].replace("{}", f"out[{at}]")
            self._accumulate(loop, initial, step, f"out[{at}] = {finish}")
        elif is_count and index is not None:
            output = Output(start, is_counts=True)
            loop.lines["body"].append(f"counts[{at}] += {x}")
        elif op == "max" or is_count or self._program.narrow is True:
            output, step = Output(start), _accumulation(op, "float64", f"float64({x})")[1]
            loop.lines["body"].append(f"out[{at}] = {step.format(f'out[{at}]')}")
        else:  # So many additions in a row could drift by over 1e-12.
            output, size = Output(start, has_errors=True), self._constant(reduction.size)
            loop.lines["body"].append(f"add_exactly(out, {at}, uint64({size}), float64({x}))")
        self.size += reduction.size * (1 + output.has_errors)
        return output

    def _bin(self, index: Term, size: int, loop: _Loop) -> str:
        """In 32 bits, in which LLVM then computes the index too. A wrong one fails a check."""
        last = f"uint32({self._constant(size - 1)})"
        if _width(index) > 1:
            return f"uint64(min(uint32({self._value(index, loop)}), {last}))"
        home, bins = self._loop(self._stage(index)), self._stack("uint32")
        value = self._value(index, home)
        home.lines["body"].append(f"{bins}[i] = min(uint32({value}), {last})")
        return f"uint64({bins}[i])"


_NARROW_FLOATS = ("float16", "bfloat16", "float32")


def kind_of(term: Term) -> str:
    """The NumPy type that a term is computed in."""
    return (
        "float64"
        if _is_float(term)
        else {BOOL: "bool_", "uint64": "uint64"}.get(term.dtype, "int64")
    )


def _is_cast_input(term: Term) -> bool:
    return term.op == "astype" and term.args[0].op == "column" and _is_float(term)


def _in_int64(bound: float) -> int:
    return int(max(min(bound, 2**63 - 1), -(2**63)))


def _accumulation(op: str, kind: str, x: str) -> tuple[str, str]:
    """An accumulator's first value, and its next one with ``{}`` in place of the present one."""
    if kind == "bool_":
        return ("True", f"{{}} & {x}") if op == "min" else ("False", f"{{}} | {x}")
    if op in ("add", "sum"):
        return f"{kind}(0)", f"add_in_any_order({{}}, {x})" if "float" in kind else f"{{}} + {x}"
    function, sign = ("greater_of", "-") if op == "max" else ("lesser_of", "")
    if "int" in kind:
        return f"{kind}({sign}{np.iinfo(kind).max}{' - 1' * bool(sign)})", f"{function}({{}}, {x})"
    start = f"{kind}({sign}inf)"
    return start, f"{function}({{}}, select({x} == {x}, {x}, -{start}))"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
