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
from ...graph.terms import BOOL, LABEL, REAL, Term

TILE = 1024
"""The most rows that a kernel works on at once."""
SHORT_ROW = 32
TILE_OF_SHORT_ROWS = 128

_CHUNK = 256  # Of a long row. So many entries can be added up in float32, on vectors.
_NARROW_FLOATS = ("float16", "bfloat16", "float32")
_NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32")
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
    "doubted": "{0}",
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

    def __init__(self, columns: str | None) -> None:
        self.columns, self.in_chunks = columns, False
        self.names: dict[tuple[Term, str], str] = {}
        self.lines: dict[str, list[str]] = defaultdict(list)
        """By place: "body"; "before" and "after" the innermost loop; and "first", before all."""


class Source:
    """``kernel(rows, tile, out, counts, *constants, *columns, *parameters)`` adds rows to ``out``.

    It returns False if a check has failed. ``counts`` is a view of
    ``out``. The rows are the inner loop if they are short, or if the input is ``column_major``.
    """

    def __init__(
        self,
        program: Program,
        reductions: list[Reduction],
        dtypes: Mapping[str, str],
        *,
        column_major: bool,
    ) -> None:
        self._program, self._dtypes = program, dtypes
        self._by_column = column_major or program.width <= SHORT_ROW
        self._transposes = self._by_column and not column_major and program.width > 1
        self.tile = TILE_OF_SHORT_ROWS if self._transposes else TILE
        if not self._by_column:  # The rows must still be in the cache for their next loop.
            self.tile = max(2**13 // program.width, 1)
        self._columns = {name: f"x{number}" for number, name in enumerate(dtypes)}
        self._loops: dict[tuple[float, int], _Loop] = {}
        self._transposed: dict[Term, str] = {}
        self._stacked: dict[Term, str] = {}
        self._tables: dict[Term, str] = {}
        self._stages: dict[Term, int] = {}
        self._head: list[str] = []
        self._is_short = bool(program.narrow) and all(x.op != "doubted" for x in program.terms)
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
        if loop.in_chunks:
            inner = [f"for j in range(first, min(first + {_CHUNK}, {loop.columns})):", inner[1]]
        nested = [*lines["before"], *inner, *_indented(lines["body"]), *lines["after"]]
        if loop.in_chunks:
            nested = [f"for first in range(0, {loop.columns}, {_CHUNK}):", *_indented(nested)]
        return [*lines["first"], *(nested if outer is None else [*outer, *_indented(nested)])]

    # Names

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def _beside(self, term: Term, x: Any) -> str:
        """A number to compare a term with."""
        is_narrow = self._kind(term) == "int32" and abs(x) < 2**31
        return f"int32({self._constant(x)})" if is_narrow else self._constant(x)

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

    def _stack(self, kind: str, size: int = TILE) -> str:
        kind = kind.replace("bool_", "np.uint8")
        self._head.append(f"{(name := self._fresh('s'))} = on_the_stack({kind}, {size})")
        return name

    def _kind(self, term: Term) -> str:
        """What is only selected from a narrow input stays in 32 bits, for longer vectors."""
        labels = term.args[0] if term.op == "astype" and term.dtype == LABEL else term
        if labels.op == "column" and self._dtypes[labels.args[0]] in _NARROW_INTEGERS:
            return "int32"
        source = term
        while source.op in _SELECTING and _is_float(source):
            source = source.args[0]
        is_narrow = source.op == "column" and self._dtypes[source.args[0]] in _NARROW_FLOATS
        return "float32" if is_narrow and _is_float(term) else kind_of(term)

    def _stage(self, term: Term) -> int:
        """The first in which it can be computed."""
        if term not in self._stages:
            passes = (term.op in (*_ACROSS_ROW, "searchsorted")) + (term.op == "argmax")
            # A processor overlaps the turns of a short loop, but not those of a long one.
            passes += term.op in _TRANSCENDENTAL and _width(term) == 1
            self._stages[term] = max(map(self._stage, term.operands), default=0) + passes
        return self._stages[term]

    def _loop(self, stage: float, width: int = 1) -> _Loop:
        if (stage, width) not in self._loops:
            self._loops[stage, width] = _Loop(self._constant(width) if width > 1 else None)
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
            loop.lines["body"].append(f"{name} = {self._kind(term)}({expression})")
        return loop.names[term, column]

    def _on_the_stack(self, term: Term) -> str:
        if term not in self._stacked:
            self._stacked[term], home = self._stack(self._kind(term)), self._loop(self._stage(term))
            value = self._value(term, home)
            home.lines["body"].append(f"{self._stacked[term]}[i] = {value}")
        return self._stacked[term]

    def _by_columns(self, term: Term) -> str:
        """A tile of an input, transposed, since loops with a stride are not vectorised."""
        if term not in self._transposed:
            kind, loop = self._kind(term), self._loop(-1, _width(term))
            name = self._transposed[term] = self._stack(kind, SHORT_ROW * self.tile)
            entry = f"{kind}({self._read(term.args[0], 'row, column')})"
            loop.lines["body"].append(f"{name}[column * uint64({self.tile}) + uint64(i)] = {entry}")
        return self._transposed[term]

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
            case "column" if self._transposes and column == "column":
                return f"{self._by_columns(term)}[column * uint64({self.tile}) + uint64(i)]"
            case "column":
                return self._read(args[0], f"row, {column}" if term.shape else "row")
            case "parameter" if not term.shape:
                return self._table(term)
            case "constant" | "parameter":
                return f"{self._table(term)}[{column}]"
            case "astype" | "expand":
                x = self._value(args[0], loop, column)
                if kind == "int64" and _is_float(args[0]):  # Or LLVM may assume that it fits.
                    return f"select(abs({x}) < 2.0**63, float64({x}), 0.0)"
                return x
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
                search = f"count_below({self._table(args[0])}, {values}, {counts}, length)"
                loop.lines["first"].append(search)
                return f"{counts}[i]"
            case "integer_part":
                x = self._value(args[0], loop, column)
                low = f"({x} & {kind_of(args[0])}(0xFFF))"
                return low if args[1] == "low" else f"{x} - {low}"
            case "pow" if isinstance(args[1], float) and args[1] == 2:
                x = self._operand(args[0], loop, column)
                return f"{x} * {x}"
        if op in _ACROSS_ROW:
            return self._across_row(term, loop)
        if kind == "bool_" and isinstance(args[0], Term) and type(args[-1]) is int:
            x = self._operand(args[0], loop, column)
            return _FORMULAS[op].format(x, self._beside(args[0], args[1]))
        operands = [self._operand(x, loop, column) for x in args]
        if op in ("where", "maximum", "minimum") and kind == "int64":
            operands[-2:] = (f"int64({x})" for x in operands[-2:])
        if op == "replace":
            return f"select(int64({column}) == {operands[1]}, {kind}({operands[2]}), {operands[0]})"
        if op in _TRANSCENDENTAL:
            return f"{'short_' * self._is_short}{op}({operands[0]})"
        return (_OF_INTEGERS if kind == "int64" else _FORMULAS)[op].format(*operands)

    def _index(self, index: Term, size: int, loop: _Loop, column: str = "0") -> str:
        name, x = self._fresh("at"), self._value(index, loop, column)
        loop.lines["body"].append(f"{name} = clipped({x}, {self._constant(size)})")
        return name

    def _across_row(self, term: Term, home: _Loop) -> str:
        (x,), op, kind = term.args, term.op, self._kind(term)
        if _width(x) == 1:
            return "0" if op == "argmax" else self._value(x, home)
        if op == "sum" and self._is_short and (total := self._softmax_sum(term, home)):
            return total
        loop = self._loop(self._stage(term) - 1, _width(x))
        entry = self._value(x, loop)
        if op == "argmax":
            top = self._value(x.graph.term("max", (x,), x.dtype, ()), loop)
            op, kind, entry = (
                "min",
                "int32",
                f"select({entry} == {top}, int32(j), int32(2**31 - 1))",
            )
        held, start, step, value = _accumulation(op, kind, f"{kind}({entry})")
        results = self._stack(held)
        if self._by_column:
            loop.lines["first"].append(f"for i in range(length): {results}[i] = {start}")
            loop.lines["body"].append(f"{results}[i] = {step.format(f'{results}[i]')}")
        else:
            self._accumulate(loop, start, step, f"{results}[i] = {{}}")
        return value.format(f"{results}[i]")

    def _softmax_sum(self, term: Term, home: _Loop) -> str | None:
        """A sum of ``exp(x - max(x))``, perhaps less one entry, is twice as quick in float32."""
        x, skipped = term.args[0], None
        if x.op == "replace" and x.args[2] == 0:
            x, skipped = x.args[:2]
        shifted = x.args[0] if x.op == "exp" and x.args[0].op == "subtract" else None
        if shifted is None or len(shifted.operands) < 2 or self._kind(shifted.args[0]) != "float32":
            return None
        z, top = shifted.args
        is_too_long = self._by_column and _width(z) > SHORT_ROW
        if is_too_long or top is not z.graph.term("max", (z,), z.dtype, ())[..., None]:
            return None
        loop = self._loop(self._stage(term) - 0.75, _width(z))  # Nothing in it is 64 bits wide.
        entry = f"scaled_exp({self._value(z, loop)} - {self._value(top, loop)})"
        if skipped is not None:
            columns = self._stacked_as(skipped, "int32", "{}")
            entry = f"select(int32(j) == {columns}[i], float32(0), {entry})"
        sums = self._stack("float32" if self._by_column else "float64")
        loop.lines["first"].append(f"for i in range(length): {sums}[i] = 0")
        if self._by_column:
            loop.lines["body"].append(f"{sums}[i] += {entry}")
        else:
            loop.in_chunks = True
            step = f"add_in_any_order({{}}, {entry})"
            self._accumulate(loop, "float32(0)", step, f"{sums}[i] += {{}}")
        self._require(home, f"{sums}[i] > LEAST_SOFTMAX_SUM * SOFTMAX_SCALE")
        return f"{sums}[i] * (1 / SOFTMAX_SCALE)"

    def _stacked_as(self, term: Term, kind: str, change: str) -> str:
        home, name = self._loop(self._stage(term)), self._stack(kind)
        value = change.format(f"{kind}({self._value(term, home)})")
        home.lines["body"].append(f"{name}[i] = {value}")
        return name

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
        low, high = (self._beside(term, cast(bound)) for bound in check.bounds)
        return self._require(loop, f"({x} >= {low}) & ({x} <= {high})")

    def _reduce(self, reduction: Reduction) -> Output:
        op, value, index = reduction.op, reduction.value, reduction.index
        terms = [x for x in (value, index) if x is not None]
        stage, width = max(map(self._stage, terms), default=0), max(map(_width, terms), default=1)
        # Bins are filled in a loop of their own, so that the one before it can be vectorised.
        loop = self._loop(stage + 0.5 * (index is not None), width)
        is_count = op == "add" and (value is None or value.dtype == BOOL)
        x = "True" if value is None else self._operand(value, loop)
        kind = "float64" if value is not None and _is_float(value) else "int64"
        kind = "int32" if is_count else kind
        if MASK in self._columns:
            x = f"select(keep, {kind}({x}), {kind}({reduction.identity}))"
        first = self._constant(start := self.size)
        at = f"uint64({first})" + " + column" * (width > 1)
        if index is not None:
            at = f"uint64({first}) + {self._bin(index, reduction.size, loop)}"
        if index is None and (width == 1 or self._by_column):
            output, (_, initial, step, result) = (
                Output(start),
                _accumulation(op, kind, f"{kind}({x})"),
            )
            self._accumulate(loop, initial, step, _into_out(op, at, result))
        elif is_count and index is not None:
            output = Output(start, is_counts=True)
            loop.lines["body"].append(f"counts[{at}] += {x}")
        elif op == "max" or is_count or self._program.narrow:
            output = Output(start)
            loop.lines["body"].append(_into_out(op, at, x))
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
        return f"uint64({self._stacked_as(index, 'uint32', f'min({{}}, {last})')}[i])"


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


def _accumulation(op: str, kind: str, x: str) -> tuple[str, str, str, str]:
    """An accumulator's type, first value, next value and result. ``{}`` is its present value."""
    if kind == "bool_":
        return kind, str(op == "min"), f"{{}} {'&' if op == 'min' else '|'} {x}", "{}"
    if op in ("add", "sum"):
        step = f"add_in_any_order({{}}, {x})" if "float" in kind else f"{kind}({{}} + {x})"
        return kind, f"{kind}(0)", step, "{}"
    held, direction, result = kind.replace("float", "int"), 1 if op == "max" else -1, "{}"
    if "float" in kind:
        x, result = f"key_of({x}, {direction})", f"float_of({{}}, {direction})"
    limit = np.iinfo(held).max
    return (
        held,
        f"{held}({f'~{limit}' if op == 'max' else limit})",
        f"{op}({{}}, {held}({x}))",
        result,
    )


def _into_out(op: str, at: str, x: str) -> str:
    return f"out[{at}] += {x}" if op == "add" else f"raise_to(out, {at}, float64({x}))"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
