"""Writes the lines of Python that compute terms, reusing and freeing temporaries early."""

from collections.abc import Callable, Iterable, Sequence
from math import isfinite, prod
from typing import Any, NamedTuple

import numpy as np

from ...graph.terms import BOOL, INDEX, LABEL, REAL, Term
from . import halves, operations, sums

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
_RESHAPING = ("expand", "slice", "sum", "max", "min", "pick", "lookup")
_LONG_BLOCK = 2**14  # The temporaries of a shorter one are quick to allocate.
_VIEWING = ("expand", "slice", "astype", "rowwise", "doubted")
"""Every operation whose result may share its operand's memory, which must then not be reused."""


class Kernel(NamedTuple):
    function: Callable[..., Any]
    row_bytes: int
    """How much of its largest temporary one row takes."""
    peak_row_bytes: int
    """How much one row takes of all the temporaries that are alive at one time."""
    passes: int
    """About how many times it goes over a block."""


class _Line(NamedTuple):
    text: str
    uses: Sequence[Term]
    makes: Term | None = None


class _Workspace:
    """Which row of one array each temporary is in.

    Allocators give the memory of several large arrays back to the system as they are freed, and
    every block would then spend most of its time on page faults. They keep that of a single one.
    """

    def __init__(self) -> None:
        self.size = 0
        self._rows: dict[Term, int] = {}

    def claim(self, term: Term) -> str:
        row = self._rows[term] = min(set(range(self.size + 1)) - set(self._rows.values()))
        self.size = max(self.size, row + 1)
        return f"w[{row}]"

    def hand_over(self, old: Term, new: Term) -> None:
        if old in self._rows:
            self._rows[new] = self._rows.pop(old)

    def release(self, terms: Iterable[Term]) -> None:
        for term in terms:
            self._rows.pop(term, None)


def _with_out(call: str, out: str) -> str:
    return f"{call.removesuffix(')')}, out={out})"


class Source:
    """Floats are ``real`` in terms that have columns, and ``scalar`` in the others."""

    def __init__(self, real: type, backend: object, terms: Iterable[Term], scalar: type) -> None:
        self._scalar = scalar
        self._across_rows = any(term.op in _ACROSS_ROWS for term in terms)
        self._dtypes: dict[str, type] = {BOOL: np.bool_, INDEX: np.intp, LABEL: np.intp, REAL: real}
        self._scope: dict[str, Any] = {"np": np, "ops": operations, "sums": sums, "halves": halves}
        self._scope |= {"isfinite": isfinite, "backend": backend}
        self._lines: list[_Line] = []
        self._names: dict[Term, str] = {}
        self._writable: set[Term] = set()
        """Terms with an entry for each row, made by a call that takes ``out=``."""

    def name(self, x: Any) -> str:
        """What the source calls a term, computed here if it is new, or any other object."""
        if not isinstance(x, Term):
            name = f"k{len(self._scope)}"
            self._scope[name] = x
            return name
        if x not in self._names:
            factors = self._factors(x)
            names = list(map(self.name, factors or x.operands))
            expression = f"sums.row_dot({', '.join(names)})" if factors else self._expression(x)
            if x.dtype == REAL and x.op in _RESHAPING and self._scalar != self._dtypes[REAL]:
                expression += f".astype({self.name(self._dtype(x))}, copy=False)"
            self._names[x] = f"t{len(self._names)}"
            self._lines.append(_Line(f"{self._names[x]} = {expression}", factors or x.operands, x))
        return self._names[x]

    def _dtype(self, x: Term) -> type:
        return self._scalar if x.dtype == REAL and not x.shape else self._dtypes.get(x.dtype, float)

    def _factors(self, x: Term) -> list[Term]:
        """If the term sums a product along wide rows, which then need not be stored."""
        product = x.args[0] if x.op == "sum" and x.dtype == REAL else None
        if product is None or product in self._names or not product.is_product:
            return []
        is_wide = min(factor.shape[0] for factor in product.operands) > operations.NARROW_ROW
        return product.operands if is_wide else []

    def emit(self, text: str, uses: Sequence[Term]) -> None:
        self._lines.append(_Line(text, uses))

    def wrapping(self, x: Any, dtype: Any) -> tuple[str, list[Term]]:
        """An expression for sums and products of integers, in a dtype that may wrap around."""
        if not isinstance(x, Term):
            return self.name(np.array(x).astype(dtype)), []
        if x.op == "astype" and x.args[0].dtype in (BOOL, LABEL):
            return self.wrapping(x.args[0], dtype)
        if x.op not in ("add", "subtract", "multiply") or x in self._names:
            return f"{self.name(x)}.astype({self.name(dtype)}, copy=False)", [x]
        (a, a_terms), (b, b_terms) = (self.wrapping(arg, dtype) for arg in x.args)
        return f"np.{x.op}({a}, {b})", a_terms + b_terms

    def compile(self, *, reduces: bool = False) -> Kernel:
        """A kernel that ``reduces`` returns no temporary, so they may share one allocation."""
        last_use = {term: at for at, line in enumerate(self._lines) for term in line.uses}
        viewed = {x for term in self._names if term.op in _VIEWING for x in term.operands}
        reusable, workspace = self._writable - viewed, _Workspace()
        plain: list[str] = []
        shared: list[str] = []
        live = peak = 0
        for at, (text, uses, made) in enumerate(self._lines):
            dead = [term for term in dict.fromkeys(uses) if last_use[term] == at]
            in_workspace = None
            if made is not None:
                alike = (x for x in dead if (x.dtype, x.shape) == (made.dtype, made.shape))
                spare = next((x for x in alike if x in reusable), None)
                if made in self._writable and spare is not None:
                    text = _with_out(text, self._names[spare])
                    workspace.hand_over(spare, made)
                elif made.dtype == REAL and not made.shape:
                    in_workspace = self._into(workspace, made, text)
            # Freed at once, a temporary's memory is still in the cache when it is next handed out.
            deletions = [f"del {self._names[term]}" for term in dead]
            plain += [text, *deletions]
            shared += [in_workspace or text, *deletions]
            workspace.release(x for x in dead if x not in viewed)
            if made is not None:
                live += self._row_bytes(made)
                if made.op == "rowwise":  # Sorting takes temporaries of its own.
                    peak = max(peak, live + 13 * self._row_bytes(made))
            peak, live = max(peak, live), live - sum(map(self._row_bytes, dead))
        if reduces and workspace.size > 1:
            allocation = f"w = ops.workspace({workspace.size}, rows, {self.name(self._scalar)})"
            plain[:0] = [f"if rows >= {_LONG_BLOCK}:", *(f"    {x}" for x in (allocation, *shared))]
        exec("def kernel(columns, rows):\n    " + "\n    ".join(plain), self._scope)
        largest = max([4, *map(self._row_bytes, self._names)])
        passes = len(self._writable) + sum(x.makes is None and bool(x.uses) for x in self._lines)
        return Kernel(self._scope["kernel"], largest, peak + largest, max(passes, 1))

    def _into(self, workspace: _Workspace, made: Term, text: str) -> str | None:
        """The line that writes a new temporary into the workspace, if there is one."""
        if made in self._writable:
            return _with_out(text, workspace.claim(made))
        if made.op == "astype" and made.is_per_row and ".astype(" in text:
            source = text.partition(" = ")[2].rpartition(".astype(")[0]
            return f"{self._names[made]} = ops.cast({source}, {workspace.claim(made)})"
        return None

    def _row_bytes(self, term: Term) -> int:
        if term.op in ("constant", "parameter"):
            return 0
        is_view = term.op == "column" or (term.dtype == LABEL and "int" in term.args[0].dtype)
        if is_view:  # Unless it is transposed, or gathered under a mask.
            return 4 * term.shape[0] if term.shape else 0
        width = prod(term.shape)
        if term.op == "rowwise":
            width = max(width, *(2 * prod(x.shape) for x in term.operands))
        return np.dtype(self._dtype(term)).itemsize * width

    def _expression(self, term: Term) -> str:
        if term.op == "constant":
            return self.name(term.args[0].astype(self._dtype(term)))
        args = [self._names[arg] if isinstance(arg, Term) else self.name(arg) for arg in term.args]
        if term.op == "column":
            column = f"columns[{args[0]}]"
            return f"ops.arranged({column})" if term.shape and self._across_rows else column
        dtype = self.name(self._dtype(term))
        match term.op:
            case "parameter":
                return f"{dtype}(columns[{args[0]}])"
            case "astype":
                return self._cast(args[0], term.args[0].dtype, term)
            case "rowwise":
                return f"{args[0]}(backend, {', '.join(args[1:])}).astype({dtype})"
            case "doubted":
                is_narrow = self._dtypes[REAL] is np.float32
                return f"ops.doubted({args[0]}, {args[1]})" if is_narrow else args[0]
            case "all_bits":
                return f"ops.all_bits({args[0]}, {dtype})"
            case "where":
                x, y = (f"np.asarray({arg}, {dtype})" for arg in args[1:])
                return f"ops.where({args[0]}, {x}, {y})"
        if term.op in _TEMPLATES:
            return _TEMPLATES[term.op].format(*args)
        if term.op in ("maximum", "minimum") and isinstance(term.args[0], float):
            args.reverse()
        if term.is_per_row:
            self._writable.add(term)
        return f"{self.name(_function(term))}({', '.join(args)})"

    def _cast(self, x: str, source: str, target: Term) -> str:
        if source == "float16":
            x, source = f"halves.from_float16({x})", "float32"
        if source == BOOL:  # Bytes are quicker to cast than booleans.
            x, source = f"{x}.view(np.uint8)", "uint8"
        if target.dtype == LABEL and (source == INDEX or "int" in source):
            return x
        dtype = np.dtype(self._dtype(target))
        return x if dtype.name == source else f"{x}.astype({self.name(dtype)}, copy=False)"


def _function(term: Term) -> Callable[..., Any]:
    """A ufunc, or a quicker stand-in for one."""
    first, last = term.args[0], term.args[-1]
    if term.op in ("maximum", "minimum") and float in (type(first), type(last)):
        return operations.at_least if term.op == "maximum" else operations.at_most
    return operations.blank if term.op == "blank" else getattr(np, term.op)
