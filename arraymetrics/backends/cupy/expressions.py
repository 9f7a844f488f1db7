"""Turns terms into C statements."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from math import isinf, isnan, prod
from textwrap import wrap
from typing import Any, NamedTuple

import numpy as np

from ..._typing import Array
from ...graph.terms import BOOL, INDEX, REAL, Term
from .precision import BOUNDS_UP, is_float, loss, rounded

STORAGE = {
    "bool": "unsigned char",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "i64",
    "uint64": "u64",
    "float64": "double",
}
"""The C type of each dtype in memory. Narrower floats have functions that read them."""

_AS_IN_C = """acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor log log10 log1p log2
sin sinh sqrt tan tanh trunc"""

# Operands were cast to one dtype when the term was recorded, so C's promotions never matter.
_FORMULAS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "quotient": "{0} / {1}",
    "negative": "-{0}",
    "abs": "magnitude({0})",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_invert": "~{0}",
    "bitwise_right_shift": "{0} >> {1}",
    "where": "{0} ? {1} : {2}",
    "astype": "{0}",
    "expand": "{0}",
    "doubted": "{0}",
    "literal": "{0}",
    "to_float32": "from_float32(to_float32({0}))",
    "float_bits": "__float_as_int(to_float32({0}))",
    **{name: name + "({0})" for name in _AS_IN_C.split()},
    "round": "rint({0})",
    **{
        name: name + "({0}, {1})"
        for name in ("maximum", "minimum", "pow", "atan2", "copysign", "hypot")
    },
}
# Masked and faulty rows may hold any integers, and C lets only unsigned ones overflow.
_INTEGER_FORMULAS = _FORMULAS | {
    "add": "(u64){0} + (u64){1}",
    "subtract": "(u64){0} - (u64){1}",
    "multiply": "(u64){0} * (u64){1}",
    "negative": "-(u64){0}",
}
ACROSS_ROW = {
    "sum": "RowSum<{}>",
    "max": "RowExtreme<Max, {}>",
    "min": "RowExtreme<Min, {}>",
    "any": "RowExtreme<Max, {}>",
    "argmax": "RowArgmax<{}>",
}
_LEAVES = ("column", "parameter", "constant")
_OTHERS = ("slice", "pick", "replace", "integer_part")


def expressible(term: Term) -> bool:
    """The rule for what a kernel computes. The portable interpreter computes any other term."""
    if term.op in ("lookup", "searchsorted"):
        return term.args[0].op in ("parameter", "constant")
    return term.op in _FORMULAS or term.op in ACROSS_ROW or term.op in _LEAVES + _OTHERS


class Stored(NamedTuple):
    """An array that will be on the device when a kernel is launched."""

    slot: int
    """Its place among the inputs of a recording and the results of its steps."""
    dtype: str
    step: int | None = None
    """The stride of its last axis, if a kernel may count on that."""


def width(term: Term) -> int:
    return prod(term.shape)


def c_type(dtype: str) -> str:
    """What a term is computed in."""
    if dtype == REAL or "float" in dtype:
        return "double"
    return {BOOL: "bool", "uint64": "u64"}.get(dtype, "i64")


def literal(x: Any) -> str:
    if isinstance(x, bool | np.bool_):
        return "true" if x else "false"
    if isinstance(x, int | np.integer):
        return f"{x}LL" if abs(int(x)) < 2**63 else f"(i64){int(x) % 2**64}ULL"
    if isnan(x):
        return "(infinity() - infinity())"
    if isinf(x):
        return "infinity()" if x > 0 else "(-infinity())"
    return repr(float(x))


def float32_literal(x: float, up: bool | None = None) -> str:
    return f"(float){literal(x if up is None else rounded(x, up=up))}"


def read(dtype: str, address: str, *, narrow: bool = False) -> str:
    """Floats come as float64, unless they are wanted ``narrow``."""
    if dtype in STORAGE:
        return f"read<{STORAGE[dtype]}>({address})"
    return f"read_{dtype}({address})" if narrow else f"from_float32(read_{dtype}({address}))"


class Unit:
    """What the functions of one kernel share: its arrays and its tables of constants."""

    def __init__(self, outputs: int, narrow: frozenset[Term] = frozenset()) -> None:
        self.narrow = narrow
        """The terms that are computed in float32."""
        self.outputs = outputs
        """How many arrays come before the inputs."""
        self.inputs: list[Stored] = []
        self.tables: list[str] = []
        self._tables: dict[Term, str] = {}
        self._numbers = count()

    @property
    def arrays(self) -> int:
        return self.outputs + len(self.inputs)

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def array(self, stored: Stored) -> str:
        if stored not in self.inputs:
            self.inputs.append(stored)
        return f"args.arrays[{self.outputs + self.inputs.index(stored)}]"

    def c_type(self, term: Term) -> str:
        return "float" if term in self.narrow and is_float(term) else c_type(term.dtype)

    def read(self, term: Term, stored: Stored, row: str, column: str = "0") -> str:
        array = self.array(stored)
        if stored.step is None:
            address = f"{array}.at({row}, {column})"
        elif term.shape:
            address = f"{array}.at({row}) + {stored.step}LL * {column}"
        else:
            address = f"{array}.data + {stored.step}LL * {row}"
        return read(stored.dtype, address, narrow=term in self.narrow)

    def entry(self, constant: Term, index: str) -> str:
        """An entry of a constant. Tables are part of the kernel, so are never uploaded."""
        values = constant.args[0].ravel()
        if len(values) == 1:
            return literal(values.item())
        if values.dtype.kind == "i" and len(steps := set(np.diff(values))) == 1:
            return f"(i64)((u64){literal(values[0])} + (u64){literal(steps.pop())} * ({index}))"
        if constant not in self._tables:
            self._tables[constant] = self.fresh("table")
            self.tables += _table(self._tables[constant], values)
        entry = f"{self._tables[constant]}[{index}]"
        return f"__longlong_as_double({entry})" if constant.dtype == REAL else entry


def _table(name: str, values: Array) -> list[str]:
    """Floats are given by their bits, since C has no literal for infinity."""
    if values.dtype.kind == "f":
        values = values.astype(np.float64).view(np.int64)
    words = values.astype(np.int64).tolist()
    small = all(-(2**15) <= word < 2**15 for word in words)
    kind, spelled = ("short", str) if small else ("i64", literal)
    entries = wrap(", ".join(map(spelled, words)), 100)
    return [f"__device__ const {kind} {name}[] = {{", *entries, "};"]


class Scope:
    """The statements of a function, or of a loop over the columns of a row inside one."""

    def __init__(self, unit: Unit, stored: Mapping[Term, Stored], outer: Scope | None = None):
        self.unit, self.outer, self._stored = unit, outer, stored
        self.lines: list[str] = []
        self._names: dict[tuple[Term, str], str] = {}

    def loop(self) -> Scope:
        return Scope(self.unit, self._stored, self)

    def know(self, term: Term, name: str) -> None:
        """Say that a term with one value for each row has been computed already."""
        self._names[term, "0"] = name

    def declare(self, kind: str, expression: str) -> str:
        name = self.unit.fresh("t")
        self.lines.append(f"const {kind} {name} = {expression};")
        return name

    def watch(self, term: Term, name: str, column: str = "0") -> None:
        """Note in ``lost`` if float32 has failed a term."""
        if term in self.unit.narrow or (term.op == "doubted" and self.unit.narrow):
            operands = (self._operand(term, x, column) for x in term.args)
            if condition := loss(term, name, () if term.op == "column" else operands):
                self.lines.append(f"lost |= {condition};")

    def value(self, x: Any, column: str = "0") -> str:
        """What C calls a number, or a term's entry in a column, which is computed if it is new."""
        if not isinstance(x, Term):
            return literal(x)
        if width(x) == 1:
            if self.outer is not None:
                return self.outer.value(x)
            column = "0"
        if (x, column) not in self._names:
            self._names[x, column] = self.declare(self.unit.c_type(x), self._expression(x, column))
            self.watch(x, self._names[x, column], column)
        return self._names[x, column]

    def _operand(self, term: Term, x: Any, column: str) -> str:
        """In the type of float that the term is computed in."""
        narrow = self.unit.narrow
        if isinstance(x, float) and term in narrow:
            return float32_literal(x, BOUNDS_UP.get(term.op))
        is_widened = isinstance(x, Term) and x in narrow and is_float(x) and term not in narrow
        return "(double)" * is_widened + self.value(x, column)

    def _index(self, index: Term, column: str, size: int) -> str:
        return self.declare("i64", f"clipped({self.value(index, column)}, {size})")

    def column_number(self, index: Term, size: int) -> str:
        """In 32 bits, which are quicker to compare; -1 for none."""
        x = self.value(index)
        return self.declare("int", f"(u64){x} < {size} ? {x} : -1")

    def _entry(self, table: Term, row: str, column: str = "0") -> str:
        if table.op == "constant":
            flat = f"{row} * {table.shape[1]} + {column}" if len(table.shape) == 2 else row
            return self.unit.entry(table, flat)
        if table not in self._stored:
            return self.value(table)
        stored = self._stored[table]  # A table's first index runs along its first axis.
        stored = stored._replace(step=None) if table.op == "parameter" else stored
        return self.unit.read(table, stored, row, column)

    def _expression(self, term: Term, column: str) -> str:
        args, formulas = term.args, _INTEGER_FORMULAS if term.dtype == INDEX else _FORMULAS
        if term.op in ("parameter", "constant"):
            return self._entry(term, column)
        if term in self._stored:
            return self._entry(term, "row.number", column)
        match term.op:
            case "index":
                return "i"
            case "element":
                return read(args[1], f"{self.unit.array(args[0])}.data + 8 * {self.value(args[2])}")
            case "folded":
                array = self.unit.array(args[0])
                return f"folded<{args[1]}>({array}.at({self.value(args[2])}), {array}.row_stride)"
            case "slice":
                return self.value(args[0], str(args[1] % width(args[0])))
            case "pick":
                return self.value(args[0], self._index(args[1], column, width(args[0])))
            case "replace":
                x, new = (self._operand(term, arg, column) for arg in args[::2])
                index = (self.outer or self).column_number(args[1], width(term))
                return f"{column} == {index} ? {new} : {x}"
            case "lookup":
                return self._entry(args[0], self._index(args[1], column, args[0].shape[0]), column)
            case "searchsorted":
                entry = f"[&](i64 at) {{ return {self._entry(args[0], 'at')}; }}"
                return f"entries_below({self.value(args[1], column)}, {width(args[0])}, {entry})"
            case "integer_part":
                bits = "~0xfffLL" if args[1] == "high" else "0xfffLL"
                return f"{self.value(args[0], column)} & {bits}"
            case "bitwise_invert" if term.dtype == BOOL:
                return f"!{self.value(args[0], column)}"
            case "pow" if isinstance(args[1], int | float) and args[1] == 2:
                x = self._operand(term, args[0], column)
                return formulas["multiply"].format(x, x)
        return formulas[term.op].format(*(self._operand(term, arg, column) for arg in args))
