"""Which terms a kernel may try in float32, and how it notices that float32 was not enough.

Most cards do float64 arithmetic at 1/64 of the rate of float32. So a first kernel computes what it
can in float32, and a second goes over the rows again for just those blocks that lost something.
"""

from collections.abc import Iterable, Mapping
from math import copysign, inf, isfinite

import numpy as np

from ...graph.program import Narrow
from ...graph.terms import BOOL, REAL, Term

_EXACT_IN_FLOAT32 = (BOOL, "int8", "uint8", "int16", "uint16", "float16", "bfloat16", "float32")
_FROM_COLUMNS = ("sum", "max", "min", "pick", "slice")
_LEAST, _MOST = 2.0**-126, float(np.finfo(np.float32).max)

BOUNDS_UP = {"less": True, "greater_equal": True, "less_equal": False, "greater": False}
"""For each comparison with a number: which way to round that, so that no outcome changes."""

_LOSSES = {
    "column": "is_tiny({result})",
    "doubted": "{1}",
    "multiply": "left_range({result}, ({0} != 0) & ({1} != 0))",
    "exp": "({result} < LEAST_NORMAL) & ({0} > -(float)infinity())",
    **dict.fromkeys(("divide", "pow", "atan2"), "left_range({result}, {0} != 0)"),
}


def is_float(x: Term) -> bool:
    return x.dtype == REAL or "float" in x.dtype


def narrow_terms(
    terms: Iterable[Term], stored: Mapping[Term, str], allowed: Narrow
) -> frozenset[Term]:
    """Of terms in order, given the dtypes of those that are in memory. None if that gains nothing.

    Parameters and tables stay in float64, and so does all that is computed from them.
    """
    narrow: set[Term] = set()
    for term in terms:
        is_late = allowed == "columns" and not term.shape and term.op not in _FROM_COLUMNS
        if term.op == "column":
            fits = is_float(term) and stored[term] in _EXACT_IN_FLOAT32
        elif is_late or term in stored or term.op in ("parameter", "constant", "integer_part"):
            fits = False
        elif term.op == "astype":
            fits = is_float(term) and (term.args[0] in narrow or _is_short(term.args[0]))
        else:
            floats = [x for x in term.operands if is_float(x)]
            numbers = [x for x in term.args if isinstance(x, float)]
            if term.dtype == BOOL:
                is_bound = term.op in BOUNDS_UP and isinstance(term.args[0], Term)
                fits = bool(floats) and (is_bound or all(map(_is_float32, numbers)))
            else:
                fits = is_float(term) and all(map(_is_in_range, numbers))
            fits = fits and narrow.issuperset(floats)
        if fits:
            narrow.add(term)
    has_arithmetic = any(x.op not in ("column", "astype") and is_float(x) for x in narrow)
    return frozenset(narrow if has_arithmetic else ())


def _is_short(x: Term) -> bool:
    return not is_float(x) and x.dtype in _EXACT_IN_FLOAT32


def _is_in_range(x: float) -> bool:
    return x == 0 or not isfinite(x) or _LEAST <= abs(x) <= _MOST


def _is_float32(x: float) -> bool:
    return _is_in_range(x) and float(np.float32(x)) == x


def rounded(x: float, *, up: bool) -> float:
    """The next float32 in that direction, leaving out the subnormal ones, which no term holds."""
    if not _is_in_range(x):
        nearer, farther = (0.0, _LEAST) if abs(x) < 1 else (_MOST, inf)
        return copysign(farther if up == (x > 0) else nearer, x)
    nearest = np.float32(x)
    if float(nearest) < x if up else float(nearest) > x:
        return float(np.nextafter(nearest, np.float32(inf if up else -inf)))
    return float(nearest)


def loss(term: Term, result: str, operands: Iterable[str] = ()) -> str | None:
    """A condition under which a float32 term is not what it would be in float64, nearly.

    A sum that overflows needs none. It ends in a total, or in one of these operations.
    """
    if term.dtype == "float16" or term.op not in _LOSSES:
        return None
    return _LOSSES[term.op].format(*operands, result=result)
