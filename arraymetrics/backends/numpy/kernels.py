"""Turns a program into a straight-line Python function of one block of rows.

Every decision about dtypes and shapes is made once, here. That is what keeps a small call at a few
microseconds, and keeps threads from queueing for the interpreter lock between operations.
"""

from collections.abc import Sequence

import numpy as np

from ...graph.program import Check, Program, Reduction
from ...graph.terms import BOOL, REAL, Term, in_order
from .source import Kernel, Source

# These leave a few roundings at under 1e-6 and 1e-12.
_MOST_CANCELLATION: dict[type, int] = {np.float32: 4, np.float64: 1000}


def reducing_kernel(program: Program, real: type, backend: object, *, rough: bool) -> Kernel:
    """``function(columns, rows)`` gives the results, and whether they prove every check passed.

    The results are None if a check has failed. A ``rough`` kernel takes the reductions' shortcuts,
    and raises ``FloatingPointError`` if too much has cancelled.
    """
    scalar = np.float64 if program.narrow == "columns" else real
    source = Source(real, backend, program.terms, scalar)
    for check in program.routine:
        expression, terms = _passes(check, source)
        source.emit(f"if not {expression}: return None, False", terms)
    for position, reduction in enumerate(program.reductions):
        shortcut = reduction.shortcut if rough else None
        expression, terms = (
            _total(shortcut.rough, source) if shortcut else _reduced(reduction, source)
        )
        source.emit(f"r{position} = {expression}", terms)
        if shortcut:
            expression, terms = _total(shortcut.scale, source)
            most = f"{_MOST_CANCELLATION[real]} * r{position}"
            accurate = f"{expression} <= {most} < np.inf"
            if reduction.shape:
                accurate = f"(({expression} <= {most}) & ({most} < np.inf)).all()"
            source.emit(f"if not {accurate}: raise FloatingPointError", terms)
    proofs = [
        f"isfinite(np.add.reduce(r{at}, None))"
        if program.reductions[at].shape
        else f"isfinite(r{at})"
        for at in program.witnesses
    ]
    results = ", ".join(f"r{position}" for position in range(len(program.reductions)))
    source.emit(f"return [{results}], {' and '.join(proofs) or True}", [])
    return source.compile(reduces=True)


def mapping_kernel(terms: Sequence[Term], backend: object) -> Kernel:
    """``function(columns, rows)`` gives the value of each term, computed in float64."""
    source = Source(np.float64, backend, in_order(terms), np.float64)
    source.emit(f"return [{', '.join(map(source.name, terms))}]", terms)
    return source.compile()


def _passes(check: Check, source: Source) -> tuple[str, list[Term]]:
    term = check.value
    if term.op == "astype" and term.args[0].dtype == "float32" and term.dtype == REAL:
        term = term.args[0]  # Half the bytes of its float64 copy.
    x = source.name(term)
    if check.bounds is None:
        return f"np.isfinite({x}).all()", [term]
    low, high = map(source.name, check.bounds)
    return f"ops.within({x}, {low}, {high})", [term]


def _reduced(reduction: Reduction, source: Source) -> tuple[str, list[Term]]:
    op, value, index, shape = reduction.op, reduction.value, reduction.index, reduction.shape
    if index is not None:
        if value is None:
            return _histogram(index, reduction, source)
        arguments = f"{source.name(index)}, {source.name(value)}, {shape}"
        arguments += f", {source.name(reduction.identity)}" if op == "max" else ""
        return f"sums.scatter_{op}({arguments})", [index, value]
    if value is None:
        return "np.float64(rows)", []
    if op == "max" or value.dtype == BOOL:
        return f"sums.{'largest' if op == 'max' else 'count'}({source.name(value)})", [value]
    return _total(value, source)


def _histogram(index: Term, reduction: Reduction, source: Source) -> tuple[str, list[Term]]:
    # Arithmetic that wraps around still gives an index that is in range, from fewer bytes.
    narrow, terms = source.wrapping(index, np.min_scalar_type(reduction.size - 1))
    return f"sums.histogram({narrow}, {reduction.shape})", terms


def _total(value: Term, source: Source) -> tuple[str, list[Term]]:
    """A product is summed without ever being stored."""
    factors = value.operands if value.is_product else [value]
    return f"sums.total({', '.join(map(source.name, factors))})", factors
