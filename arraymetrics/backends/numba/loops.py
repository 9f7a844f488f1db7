"""The skeleton of a generated kernel: loops over a tile of rows, which LLVM can vectorise.

A tile goes through stages. Each has a loop over the rows, and then loops that also go over the
columns, such as for each row's maximum. What a later stage needs of a row waits on the stack.
Every number is an argument, so that other labels, sizes or options give the same source.
"""

from collections import defaultdict
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from ...graph.program import MASK
from ...graph.terms import BOOL, REAL, Term

SHORT_ROW = 32
_TILE, _TILE_OF_SHORT_ROWS = 1024, 128
_CHUNK = 256  # Of a long row. So many entries can be added up in float32, on vectors.


def width(term: Term) -> int:
    return prod(term.shape)


def is_float(term: Term) -> bool:
    return term.dtype == REAL or "float" in term.dtype


def kind_of(term: Term) -> str:
    """The NumPy type that a term is computed in."""
    if is_float(term):
        return "float64"
    return {BOOL: "bool_", "uint64": "uint64"}.get(term.dtype, "int64")


class Loop:
    """The lines around and within a loop over the rows of a tile, and perhaps their columns."""

    def __init__(self, columns: str | None) -> None:
        self.columns, self.in_chunks = columns, False
        self.names: dict[tuple[Term, str], str] = {}
        self.lines: dict[str, list[str]] = defaultdict(list)
        """By place: "body"; "before" and "after" the innermost loop; and "first", before all."""


class Loops:
    """``kernel(begin, end, tile, out, counts, *constants, *columns, *parameters)``.

    It adds those rows to ``out``, of which ``counts`` is a view, and returns False if a check has
    failed. The rows are the inner loop if they are short, or if the input is ``column_major``.
    """

    def __init__(self, dtypes: Mapping[str, str], widest: int, column_major: bool) -> None:
        self._dtypes, self._by_column = dtypes, column_major or widest <= SHORT_ROW
        self._transposes = self._by_column and not column_major and widest > 1
        self.tile = _TILE_OF_SHORT_ROWS if self._transposes else _TILE
        if not self._by_column:  # The rows must still be in the cache for their next loop.
            self.tile = max(2**13 // widest, 1)
        self.constants: dict[str, Any] = {}
        self.parameters: list[Term] = []
        self._columns = {name: f"x{number}" for number, name in enumerate(dtypes)}
        self._loops: dict[tuple[float, int], Loop] = {}
        self._tables: dict[Term, str] = {}
        self._head: list[str] = []
        self._count = 0

    def text(self) -> str:
        parameters = [self._tables[term] for term in self.parameters]
        arguments = ", ".join([*self.constants, *self._columns.values(), *parameters])
        loops = [x for key in sorted(self._loops) for x in self._lines_of(self._loops[key])]
        tile = ["length = min(tile, end - start)", "ok = True", *loops, "if not ok: return False"]
        body = [
            *self._head,
            "for start in range(begin, end, tile):",
            *_indented(tile),
            "return True",
        ]
        return "\n".join(
            [f"def kernel(begin, end, tile, out, counts, {arguments}):", *_indented(body)]
        )

    def _lines_of(self, loop: Loop) -> list[str]:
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

    def _stack(self, kind: str, size: int = _TILE) -> str:
        kind = kind.replace("bool_", "np.uint8")
        self._head.append(f"{(name := self._fresh('s'))} = on_the_stack({kind}, {size})")
        return name

    def _loop(self, stage: float, columns: int = 1) -> Loop:
        if (stage, columns) not in self._loops:
            self._loops[stage, columns] = Loop(self._constant(columns) if columns > 1 else None)
        return self._loops[stage, columns]

    def _read(self, name: str, index: str) -> str:
        entry, dtype = f"{self._columns[name]}[{index}]", self._dtypes[name]
        return f"from_{dtype}({entry})" if dtype in ("float16", "bfloat16") else entry

    def _accumulate(self, loop: Loop, start: str, step: str, finish: str) -> None:
        """Over the innermost loop, in a variable."""
        name = self._fresh("a")
        loop.lines["before"].append(f"{name} = {start}")
        loop.lines["body"].append(f"{name} = {step.format(name)}")
        loop.lines["after"].append(finish.format(name))

    def _require(self, loop: Loop, condition: str) -> None:
        loop.lines["body"].append(f"ok &= ({condition})" + " | ~keep" * (MASK in self._columns))


def accumulation(op: str, kind: str, x: str) -> tuple[str, str, str, str]:
    """An accumulator's type, first value, next value and result. ``{}`` is its present value."""
    if kind == "bool_":
        return kind, str(op == "min"), f"{{}} {'&' if op == 'min' else '|'} {x}", "{}"
    if op in ("add", "sum"):
        step = f"add_in_any_order({{}}, {x})" if "float" in kind else f"{kind}({{}} + {x})"
        return kind, f"{kind}(0)", step, "{}"
    held, direction, result = kind.replace("float", "int"), 1 if op == "max" else -1, "{}"
    if "float" in kind:
        x, result = f"key_of({x}, {direction})", f"float_of({{}}, {direction})"
    start = f"{held}({'~' * (op == 'max')}{np.iinfo(held).max})"
    return held, start, f"{op}({{}}, {held}({x}))", result


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
