"""Turns terms into statements of a kernel's loops."""

from collections.abc import Mapping
from typing import Any

from ...graph.program import Program
from ...graph.terms import LABEL, REAL, Term
from .loops import SHORT_ROW, Loop, Loops, accumulation, is_float, kind_of, width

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
        return term.args[0].op in _TABLES and (term.op == "lookup" or width(term) == 1)
    return term.op in _KNOWN and not (term.op == "pow" and term.dtype != REAL)


class Expressions(Loops):
    def __init__(self, program: Program, dtypes: Mapping[str, str], column_major: bool) -> None:
        super().__init__(dtypes, program.width, column_major)
        self.cost = 0
        """About how many operations a row takes."""
        self._transposed: dict[Term, str] = {}
        self._stacked: dict[Term, str] = {}
        self._stages: dict[Term, int] = {}
        self._is_short = bool(program.narrow) and all(x.op != "doubted" for x in program.terms)

    def _kind(self, term: Term) -> str:
        """What is only selected from a narrow input stays in 32 bits, for longer vectors."""
        labels = term.args[0] if term.op == "astype" and term.dtype == LABEL else term
        if labels.op == "column" and self._dtypes[labels.args[0]] in _NARROW_INTEGERS:
            return "int32"
        source = term
        while source.op in _SELECTING and is_float(source):
            source = source.args[0]
        is_narrow = source.op == "column" and self._dtypes[source.args[0]] in _NARROW_FLOATS
        return "float32" if is_narrow and is_float(term) else kind_of(term)

    def _stage(self, term: Term) -> int:
        """The first in which it can be computed."""
        if term not in self._stages:
            passes = (term.op in (*_ACROSS_ROW, "searchsorted")) + (term.op == "argmax")
            # A processor overlaps the turns of a short loop, but not those of a long one.
            passes += term.op in _TRANSCENDENTAL and width(term) == 1
            self._stages[term] = max(map(self._stage, term.operands), default=0) + passes
        return self._stages[term]

    def _beside(self, term: Term, x: Any) -> str:
        """A number to compare a term with."""
        is_narrow = self._kind(term) == "int32" and abs(x) < 2**31
        return f"int32({self._constant(x)})" if is_narrow else self._constant(x)

    def _value(self, term: Term, loop: Loop, column: str = "column") -> str:
        """Its entry for the loop's row, in a column."""
        column = column if width(term) > 1 else "0"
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
            kind, loop = self._kind(term), self._loop(-1, width(term))
            name = self._transposed[term] = self._stack(kind, SHORT_ROW * self.tile)
            entry = f"{kind}({self._read(term.args[0], 'row, column')})"
            loop.lines["body"].append(f"{name}[column * uint64({self.tile}) + uint64(i)] = {entry}")
        return self._transposed[term]

    def _operand(self, x: Any, loop: Loop, column: str = "column") -> str:
        if not isinstance(x, Term):
            return self._constant(x)
        value = self._value(x, loop, column)
        return f"float64({value})" if self._kind(x) == "float32" else value

    def _expression(self, term: Term, loop: Loop, column: str) -> str:
        op, args, kind = term.op, term.args, self._kind(term)
        self.cost += (12 if op in (*_TRANSCENDENTAL, "pow") else 1) * width(term)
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
                if kind == "int64" and is_float(args[0]):  # Or LLVM may assume that it fits.
                    return f"select(abs({x}) < 2.0**63, float64({x}), 0.0)"
                return x
            case "slice":
                return self._value(args[0], loop, self._constant(args[1] % width(args[0])))
            case "pick":
                return self._value(args[0], loop, self._index(args[1], width(args[0]), loop))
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

    def _index(self, index: Term, size: int, loop: Loop, column: str = "0") -> str:
        name, x = self._fresh("at"), self._value(index, loop, column)
        loop.lines["body"].append(f"{name} = clipped({x}, {self._constant(size)})")
        return name

    def _across_row(self, term: Term, home: Loop) -> str:
        (x,), op, kind = term.args, term.op, self._kind(term)
        if width(x) == 1:
            return "0" if op == "argmax" else self._value(x, home)
        if op == "sum" and self._is_short and (total := self._softmax_sum(term, home)):
            return total
        loop = self._loop(self._stage(term) - 1, width(x))
        entry = self._value(x, loop)
        if op == "argmax":
            top = self._value(x.graph.term("max", (x,), x.dtype, ()), loop)
            entry = f"select(({entry} == {top}) | ({entry} != {entry}), int32(j), int32(2**31 - 1))"
            op, kind = "min", "int32"
        held, start, step, value = accumulation(op, kind, f"{kind}({entry})")
        results = self._stack(held)
        if self._by_column:
            loop.lines["first"].append(f"for i in range(length): {results}[i] = {start}")
            loop.lines["body"].append(f"{results}[i] = {step.format(f'{results}[i]')}")
        else:
            self._accumulate(loop, start, step, f"{results}[i] = {{}}")
        return value.format(f"{results}[i]")

    def _softmax_sum(self, term: Term, home: Loop) -> str | None:
        """A sum of ``exp(x - max(x))``, perhaps less one entry, is twice as quick in float32."""
        x, skipped = term.args[0], None
        if x.op == "replace" and x.args[2] == 0:
            x, skipped = x.args[:2]
        shifted = x.args[0] if x.op == "exp" and x.args[0].op == "subtract" else None
        if shifted is None or len(shifted.operands) < 2 or self._kind(shifted.args[0]) != "float32":
            return None
        z, top = shifted.args
        is_too_long = self._by_column and width(z) > SHORT_ROW
        if is_too_long or top is not z.graph.term("max", (z,), z.dtype, ())[..., None]:
            return None
        loop = self._loop(self._stage(term) - 0.75, width(z))  # Nothing in it is 64 bits wide.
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


def _is_cast_input(term: Term) -> bool:
    return term.op == "astype" and term.args[0].op == "column" and is_float(term)
