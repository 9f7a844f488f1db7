"""Masks without gathering: every row is computed, and the masked ones are zeroed before totals.

That takes a third of the time. The checks see the masked rows too, so if one fails, the kept rows
must be gathered after all.
"""

from dataclasses import replace

from ...graph.program import MASK, Program, Reduction, Shortcut
from ...graph.terms import BOOL, REAL, Term

KEEP = "keep"
"""The column of booleans that a blanked program reads in place of the mask."""


def blanked(program: Program) -> Program | None:
    """None if it would not pay: wide rows are cheap to gather, and bins are dear to fill.

    A zero would also spoil the maximum of terms that can be negative.
    """
    plain = all(
        r.index is None
        and (r.value is None or r.value.dtype in (BOOL, REAL))
        and (r.op == "add" or (r.value is not None and r.value.op == "abs"))
        for r in program.reductions
    )
    if not (plain and program.terms) or program.width > 1 or MASK in program.columns:
        return None
    graph = program.terms[0].graph
    keep = graph.column(KEEP, BOOL, ())
    bits = graph.term("all_bits", (keep,), REAL, ())

    def blank(x: Term) -> Term:
        if x.dtype == BOOL:
            return x & keep
        if x.op == "astype" and x.args[0].dtype == BOOL:
            return blank(x.args[0]).astype(REAL)
        if x.is_product:
            return blank(x.args[0]) * blank(x.args[1])
        return graph.term("blank", (x, bits), REAL, ())

    def of_kept_rows(reduction: Reduction) -> Reduction:
        value = keep if reduction.value is None else blank(reduction.value)
        shortcut = reduction.shortcut and Shortcut(*map(blank, reduction.shortcut))
        return replace(reduction, value=value, shortcut=shortcut)

    reductions = list(map(of_kept_rows, program.reductions))
    return Program(reductions, program.checks, narrow=program.narrow, anchor=program.anchor)
