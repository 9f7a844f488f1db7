"""Computes terms one operation at a time, with any Array API library."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._typing import Array
from ..graph.program import MASK, Check
from ..graph.terms import BOOL, INDEX, LABEL, REAL, Term
from .primitives import Primitives


class Interpreter:
    """Calling it with a term gives that term's value for every row, computed once."""

    def __init__(self, backend: Primitives, columns: Mapping[str, Array], anchor: str = "") -> None:
        self.backend, self.xp, self.columns, self.anchor = backend, backend.xp, columns, anchor
        self.keep = self.xp.astype(columns[MASK], self.xp.bool) if MASK in columns else None
        self._values: dict[Term, Array] = {}
        self._dtypes = {
            BOOL: self.xp.bool,
            LABEL: backend.index,
            INDEX: backend.index,
            REAL: backend.real,
        }

    def __call__(self, term: Term) -> Array:
        if term not in self._values:
            self._values[term] = self._compute(term)
        return self._values[term]

    def know(self, terms: Iterable[Term], values: Iterable[Array]) -> None:
        self._values.update(zip(terms, values, strict=True))

    def kept(self, x: Array, otherwise: float = 0) -> Array:
        """``x`` with zeros, or another number, in the masked rows."""
        if self.keep is None:
            return x
        keep = self.keep if x.ndim == 1 else self.keep[:, None]
        return self.xp.where(
            keep,
            x,
            self.backend.scalar(otherwise, x.dtype)
            if otherwise
            else self.backend.zeros((), x.dtype),
        )

    def violations(self, check: Check) -> Array:
        x = self(check.value)
        if check.bounds is None:
            return self.kept(~self.xp.isfinite(x))
        if check.value.dtype == BOOL:
            return self.kept(x != bool(check.bounds[0]))
        return self.kept(~((x >= check.bounds[0]) & (x <= check.bounds[1])))

    def _compute(self, term: Term) -> Array:
        xp, backend = self.xp, self.backend
        dtype = self._dtypes.get(term.dtype)
        args: list[Any] = [self(arg) if isinstance(arg, Term) else arg for arg in term.args]
        match term.op:
            case "column":
                # Blanking the input as well as the result keeps NaN out of gradients.
                return self.kept(self.columns[args[0]])
            case "parameter":
                return xp.astype(self.columns[args[0]], dtype)
            case "constant":
                return backend.asarray(args[0], dtype)
            case "astype":
                return xp.astype(args[0], dtype, copy=False)
            case "doubted":
                return args[0]
            case "expand":
                return args[0][..., None]
            case "slice":
                return args[0][..., args[1]]
            case "sum":
                return backend.total(xp.astype(args[0], dtype, copy=False), axis=-1)
            case "max":
                return backend.largest(args[0], axis=-1)
            case "min" | "any" | "argmax":
                return xp.astype(getattr(xp, term.op)(args[0], axis=-1), dtype, copy=False)
            case "searchsorted":
                return xp.astype(xp.searchsorted(*args), dtype)
            case "lookup":
                return backend.lookup(*args)
            case "pick":
                index = backend.clip(args[1], 0, args[0].shape[-1] - 1)
                return xp.take_along_axis(args[0], index[:, None], axis=-1)[:, 0]
            case "replace":
                chosen = backend.arange(term.shape[0]) == args[1][:, None]
                return xp.where(chosen, backend.scalar(args[2], dtype), args[0])
            case "integer_part":
                low = args[0] & 0xFFF
                return xp.astype(low if args[1] == "low" else args[0] - low, dtype)
            case "float_bits":
                return backend.float_bits(args[0])
            case "rowwise":
                return args[0](backend, *args[1:])
        dtype = dtype if term.op == "where" else self._dtypes[term.operands[0].dtype]
        args = [backend.scalar(x, dtype) if np.isscalar(x) else x for x in args]
        if term.one_sided:
            first, second = args if len(args) == 2 else (args[0], -args[0])
            return xp.where(
                first > second if term.op == "minimum" else first < second, second, first
            )
        return backend.magnitude(*args) if term.op == "abs" else getattr(xp, term.op)(*args)
