"""Turns terms into a straight-line Python function of one block of rows.

Every decision about dtypes and shapes is made once, here. That is what keeps a small call at a few
microseconds, and keeps threads from queueing for the interpreter lock between operations.
"""

from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from ..program import Check, Program, Reduction
from ..terms import BOOL, INDEX, LABEL, REAL, Term, in_order
from . import operations

_TEMPLATES = {
    "expand": "{0}[..., None]",
    "slice": "{0}[..., {1}]",
    "sum": "ops.row_sum({0})",
    "max": "np.maximum.reduce({0}, -1)",
    "min": "np.minimum.reduce({0}, -1)",
    "any": "np.logical_or.reduce({0}, -1)",
    "argmax": "ops.row_argmax({0})",
    "searchsorted": "{0}.searchsorted({1})",
    "lookup": "ops.lookup({0}, {1})",
    "pick": "ops.pick({0}, {1})",
    "replace": "ops.replace({0}, {1}, {2})",
    "integer_part": "ops.integer_part({0}, {1})",
    "float_bits": "ops.float_bits({0})",
}


class Kernel(NamedTuple):
    function: Callable[..., Any]
    live: int
    """The most temporary arrays that it holds at one time."""


def reducing_kernel(program: Program, real: type, backend: object) -> Kernel:
    """``function(columns, rows)`` gives the results, and whether they prove every check passed.

    The results are None if a check has failed.
    """
    source = _Source(real, backend)
    for check in program.routine:
        source.emit(f"if not {_passes(check, source)}: return None, False", [check.value])
    for position, reduction in enumerate(program.reductions):
        expression, terms = _reduced(reduction, source)
        source.emit(f"r{position} = {expression}", terms)
    proofs = [
        f"isfinite(r{position}{'.sum()' if program.reductions[position].shape else ''})"
        for position in program.witnesses
    ]
    results = ", ".join(f"r{position}" for position in range(len(program.reductions)))
    source.emit(f"return [{results}], {' and '.join(proofs) or True}", [])
    return source.compile()


def mapping_kernel(terms: Sequence[Term], backend: object) -> Kernel:
    """``function(columns, rows)`` gives the value of each term, computed in float64."""
    source = _Source(np.float64, backend)
    source.emit(f"return [{', '.join(map(source.name, terms))}]", terms)
    return source.compile()


def _passes(check: Check, source: "_Source") -> str:
    x = source.name(check.value)
    if check.bounds is None:
        return f"np.isfinite({x}).all()"
    return f"ops.within({x}, {source.name(check.bounds[0])}, {source.name(check.bounds[1])})"


def _reduced(reduction: Reduction, source: "_Source") -> tuple[str, list[Term]]:
    op, value, index, shape = reduction.op, reduction.value, reduction.index, reduction.shape
    if index is not None:
        x = "None" if value is None else source.name(value)
        terms = [index] if value is None else [index, value]
        return f"ops.scatter_{op}({source.name(index)}, {x}, {shape})", terms
    if value is None:
        return "np.float64(rows)", []
    if op == "max" or value.dtype == BOOL:
        return f"ops.{'largest' if op == 'max' else 'count'}({source.name(value)})", [value]
    # A product is summed without ever being stored.
    factors = value.operands if value.op == "multiply" and len(value.operands) == 2 else [value]
    return f"ops.total({', '.join(map(source.name, factors))})", factors


class _Source:
    def __init__(self, real: type, backend: object) -> None:
        self._dtypes = {BOOL: np.bool_, INDEX: np.intp, REAL: real}
        self._scope = {"np": np, "ops": operations, "isfinite": isfinite, "backend": backend}
        self._lines: list[tuple[str, Sequence[Term]]] = []
        self._names: dict[Term, str] = {}

    def name(self, x: Any) -> str:
        """What the source calls a term, computed here if it is new, or any other object."""
        if not isinstance(x, Term):
            name = f"k{len(self._scope)}"
            self._scope[name] = x
            return name
        for term in in_order([x], set(self._names)):
            expression = self._expression(term)
            self._names[term] = f"t{len(self._names)}"
            self.emit(f"{self._names[term]} = {expression}", term.operands)
        return self._names[x]

    def emit(self, line: str, uses: Sequence[Term]) -> None:
        self._lines.append((line, uses))

    def compile(self) -> Kernel:
        last_use = {term: line for line, (_, uses) in enumerate(self._lines) for term in uses}
        body, live, most = [], 0, 1
        for position, (line, uses) in enumerate(self._lines):
            # Freed at once, a temporary's memory is still in the cache when it is next handed out.
            dead = {self._names[term] for term in uses if last_use[term] == position}
            body += [line, f"del {', '.join(dead)}"] if dead else [line]
            live += line.startswith("t")
            most, live = max(most, live), live - len(dead)
        exec("def kernel(columns, rows):\n    " + "\n    ".join(body), self._scope)
        return Kernel(self._scope["kernel"], most)  # type: ignore[arg-type]

    def _expression(self, term: Term) -> str:
        dtype = self._dtypes.get(term.dtype)
        if term.op == "constant":
            return self.name(term.args[0].astype(dtype))
        args = [self._names[arg] if isinstance(arg, Term) else self.name(arg) for arg in term.args]
        match term.op:
            case "column":
                return f"ops.arranged(columns[{args[0]}])" if term.shape else f"columns[{args[0]}]"
            case "parameter":
                return f"{self.name(dtype)}(columns[{args[0]}])"
            case "astype":
                return self._cast(args[0], term.args[0].dtype, term.dtype)
            case "rowwise":
                return f"{args[0]}(backend, {', '.join(args[1:])}).astype({self.name(dtype)})"
            case "where":
                cast = f"np.asarray({{}}, {self.name(dtype)})".format
                return f"ops.where({args[0]}, {cast(args[1])}, {cast(args[2])})"
            case "maximum" | "minimum" if isinstance(term.args[1], float):
                return f"ops.at_{'least' if term.op == 'maximum' else 'most'}({', '.join(args)})"
        if term.op in _TEMPLATES:
            return _TEMPLATES[term.op].format(*args)
        return f"{self.name(getattr(np, term.op))}({', '.join(args)})"

    def _cast(self, x: str, source: str, target: str) -> str:
        if target == LABEL and source == BOOL:
            return f"{x}.view(np.uint8)"
        if target == LABEL and (source == INDEX or "int" in source):
            return x
        dtype = np.dtype(self._dtypes.get(target, np.intp))
        return x if dtype.name == source else f"{x}.astype({self.name(dtype)}, copy=False)"
