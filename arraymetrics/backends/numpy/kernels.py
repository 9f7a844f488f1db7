"""Turns terms into a straight-line Python function of one block of rows.

Every decision about dtypes and shapes is made once, here. That is what keeps a small call at a few
microseconds, and keeps threads from queueing for the interpreter lock between operations.
"""

from collections.abc import Callable, Iterable, Sequence
from math import isfinite, prod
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
_ACROSS_ROWS = {"expand", "sum", "max", "min", "any", "argmax", "pick", "replace", "lookup"}
_VIEWING = ("expand", "slice", "astype", "rowwise")
# These leave a few roundings at under 1e-6 and 1e-12.
_MOST_CANCELLATION: dict[type, int] = {np.float32: 4, np.float64: 1000}


class Kernel(NamedTuple):
    function: Callable[..., Any]
    row_bytes: int
    """How much of its largest temporary one row takes."""
    peak_row_bytes: int
    """How much one row takes of all the temporaries that are alive at one time."""


def reducing_kernel(program: Program, real: type, backend: object, *, rough: bool) -> Kernel:
    """``function(columns, rows)`` gives the results, and whether they prove every check passed.

    The results are None if a check has failed. A ``rough`` kernel takes the reductions' shortcuts,
    and raises ``FloatingPointError`` if too much has cancelled.
    """
    source = _Source(real, backend, program.terms)
    for check in program.routine:
        source.emit(f"if not {_passes(check, source)}: return None, False", [check.value])
    for position, reduction in enumerate(program.reductions):
        shortcut = reduction.shortcut if rough else None
        expression, terms = (
            _total(shortcut.rough, source) if shortcut else _reduced(reduction, source)
        )
        source.emit(f"r{position} = {expression}", terms)
        if shortcut:
            expression, terms = _total(shortcut.scale, source)
            accurate = f"{expression} <= {_MOST_CANCELLATION[real]} * r{position} < np.inf"
            source.emit(f"if not {accurate}: raise FloatingPointError", terms)
    proofs = [
        f"isfinite(r{position}{'.sum()' if program.reductions[position].shape else ''})"
        for position in program.witnesses
    ]
    results = ", ".join(f"r{position}" for position in range(len(program.reductions)))
    source.emit(f"return [{results}], {' and '.join(proofs) or True}", [])
    return source.compile()


def mapping_kernel(terms: Sequence[Term], backend: object) -> Kernel:
    """``function(columns, rows)`` gives the value of each term, computed in float64."""
    source = _Source(np.float64, backend, in_order(terms))
    source.emit(f"return [{', '.join(map(source.name, terms))}]", terms)
    return source.compile()


def _passes(check: Check, source: "_Source") -> str:
    x = source.name(check.value)
    if check.bounds is None:
        return f"np.isfinite({x}).all()"
    return f"ops.within({x}, {source.name(check.bounds[0])}, {source.name(check.bounds[1])})"


def _reduced(reduction: Reduction, source: "_Source") -> tuple[str, list[Term]]:
    op, value, index, shape = reduction.op, reduction.value, reduction.index, reduction.shape
    if index is not None and value is None and reduction.size <= 2**16:
        # Arithmetic that wraps around still gives an index that is in range, from fewer bytes.
        narrow, terms = source.wrapping(index, np.min_scalar_type(reduction.size - 1))
        return f"ops.histogram({narrow}, {shape})", terms
    if index is not None:
        terms = [index] if value is None else [index, value]
        function = "histogram" if value is None else f"scatter_{op}"
        return f"ops.{function}({', '.join(map(source.name, terms))}, {shape})", terms
    if value is None:
        return "np.float64(rows)", []
    if op == "max" or value.dtype == BOOL:
        return f"ops.{'largest' if op == 'max' else 'count'}({source.name(value)})", [value]
    return _total(value, source)


def _total(value: Term, source: "_Source") -> tuple[str, list[Term]]:
    """A product is summed without ever being stored."""
    is_product = value.op == "multiply" and sum(map(_is_per_row, value.operands)) == 2
    factors = value.operands if is_product else [value]
    return f"ops.total({', '.join(map(source.name, factors))})", factors


def _is_per_row(term: Term) -> bool:
    return any(x.op == "column" for x in in_order([term]))


class _Source:
    def __init__(self, real: type, backend: object, terms: Iterable[Term]) -> None:
        ops = {term.op for term in terms}
        self._arrange = "ops.unless_narrow" if ops & {"parameter", "constant"} else ""
        if ops & _ACROSS_ROWS:
            self._arrange = "ops.arranged"
        self._dtypes = {BOOL: np.bool_, INDEX: np.intp, REAL: real}
        self._scope = {"np": np, "ops": operations, "isfinite": isfinite, "backend": backend}
        self._lines: list[tuple[str, Sequence[Term]]] = []
        self._names: dict[Term, str] = {}
        self._fresh: dict[Term, int] = {}
        """Terms that a ufunc makes, with one entry for each row, and the lines that make them."""

    def name(self, x: Any) -> str:
        """What the source calls a term, computed here if it is new, or any other object."""
        if not isinstance(x, Term):
            name = f"k{len(self._scope)}"
            self._scope[name] = x
            return name
        for term in in_order([x], set(self._names)):
            expression = self._expression(term)
            self._names[term] = f"t{len(self._names)}"
            if expression.startswith(("ufunc", "ops.at_")) and _is_per_row(term):
                self._fresh[term] = len(self._lines)
            self.emit(f"{self._names[term]} = {expression}", term.operands)
        return self._names[x]

    def emit(self, line: str, uses: Sequence[Term]) -> None:
        self._lines.append((line, uses))

    def wrapping(self, x: Any, dtype: Any) -> tuple[str, list[Term]]:
        """An expression for sums and products of integers, in a narrow unsigned dtype."""
        if not isinstance(x, Term):
            return self.name(np.array(x).astype(dtype)), []
        if x.op == "astype" and x.args[0].dtype in (BOOL, LABEL):
            return self.wrapping(x.args[0], dtype)
        if x.op not in ("add", "subtract", "multiply") or x in self._names:
            return f"{self.name(x)}.astype({self.name(dtype)}, copy=False)", [x]
        (a, a_terms), (b, b_terms) = (self.wrapping(arg, dtype) for arg in x.args)
        return f"np.{x.op}({a}, {b})", a_terms + b_terms

    def compile(self) -> Kernel:
        last_use = {term: line for line, (_, uses) in enumerate(self._lines) for term in uses}
        sizes = {name: self._row_bytes(term) for term, name in self._names.items()}
        viewed = {x for term in self._names if term.op in _VIEWING for x in term.operands}
        made_by = {line: term for term, line in self._fresh.items()}
        body, live, peak = [], 0, 0
        for position, (line, uses) in enumerate(self._lines):
            if (made := made_by.get(position)) is not None:
                spent = (
                    x
                    for x in uses
                    if last_use[x] == position and x in self._fresh and x not in viewed
                )
                alike = [x for x in spent if (x.dtype, x.shape) == (made.dtype, made.shape)]
                line = f"{line[:-1]}, out={self._names[alike[0]]})" if alike else line
            # Freed at once, a temporary's memory is still in the cache when it is next handed out.
            dead = {self._names[term] for term in uses if last_use[term] == position}
            body += [line, f"del {', '.join(dead)}"] if dead else [line]
            live += sizes.get(line.partition(" ")[0], 0)
            peak, live = max(peak, live), live - sum(map(sizes.__getitem__, dead))
        exec("def kernel(columns, rows):\n    " + "\n    ".join(body), self._scope)
        largest = max([4, *sizes.values()])
        return Kernel(self._scope["kernel"], largest, peak + largest)  # type: ignore[arg-type]

    def _row_bytes(self, term: Term) -> int:
        if term.op in ("constant", "parameter"):
            return 0
        is_view = term.op == "column" or (term.dtype == LABEL and "int" in term.args[0].dtype)
        if is_view:  # Unless it is transposed, or gathered under a mask.
            return 4 * term.shape[0] if term.shape else 0
        size = np.dtype(self._dtypes.get(term.dtype, np.intp)).itemsize
        return size * max(
            prod(term.shape), *(prod(x.shape) * 2 * (term.op == "rowwise") for x in term.operands)
        )

    def _expression(self, term: Term) -> str:
        dtype = self._dtypes.get(term.dtype)
        if term.op == "constant":
            return self.name(term.args[0].astype(dtype))
        args = [self._names[arg] if isinstance(arg, Term) else self.name(arg) for arg in term.args]
        match term.op:
            case "column":
                return (
                    f"{self._arrange}(columns[{args[0]}])" if term.shape else f"columns[{args[0]}]"
                )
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
        self._scope[f"ufunc_{term.op}"] = getattr(np, term.op)
        return f"ufunc_{term.op}({', '.join(args)})"

    def _cast(self, x: str, source: str, target: str) -> str:
        if target == LABEL and source == BOOL:
            return f"{x}.view(np.uint8)"
        if target == LABEL and (source == INDEX or "int" in source):
            return x
        dtype = np.dtype(self._dtypes.get(target, np.intp))
        return x if dtype.name == source else f"{x}.astype({self.name(dtype)}, copy=False)"
