"""Terms that say whether a label is the positive one of at most two classes."""

from functools import reduce
from zlib import crc32

from .._typing import Array
from ..graph import symbolic as xp
from ..graph.program import Reduction
from ..graph.terms import INDEX, Term
from ..inputs.classes import Binary
from ..inputs.errors import Cause
from .all_rows import AllRows
from .derived import derived
from .labels import position_among, spelling
from .rows import Rows
from .statistic import Maximum, Statistic

_MARK = 2**22 - 1  # Labels are told apart by so few bits that a float32 holds them exactly.


def is_positive(rows: Rows, terms: dict[str, Term], binary: Binary) -> list[Term]:
    """For each argument's labels, whether they are the positive one. Any third is an error."""
    pair, positive, _ = binary
    if pair is None or positive is None:
        return _is_positive_undeclared(rows, terms, binary)
    for name, x in terms.items():
        if max(pair) - min(pair) <= 1:
            rows.require_within(x, min(pair), max(pair), name, Cause.UNKNOWN_LABEL)
        else:
            is_either = equals(rows, x, pair[0]) | equals(rows, x, pair[1])
            rows.require(is_either, name, Cause.UNKNOWN_LABEL)
    return [equals(rows, x, positive) for x in terms.values()]


def equals(rows: Rows, x: Term, label: int) -> Term:
    return x == label if abs(label) < 2**31 else position_among(rows, x, [label], None) == 0


def _is_positive_undeclared(rows: Rows, terms: dict[str, Term], binary: Binary) -> list[Term]:
    """Under a trace or in a stream, the negative class is whichever one other label occurs."""
    for name, x in terms.items() if binary.usual else ():
        rows.require_within(x, -1, 1, name, Cause.UNKNOWN_LABEL)
    if binary.positive is not None:
        flags = [equals(rows, x, binary.positive) for x in terms.values()]
        positive = spelling(rows.classes.spelled([binary.positive])[0])
    else:
        greater = derived(rows, _greater_label, (terms["y_true"],), INDEX, per_row=False)
        flags, positive = [x.astype(INDEX) == greater for x in terms.values()], "the greater"
        is_decided = greater > -(2 ** (rows.schema.bits - 1))
        task = rows.schema.task
        for named in {*task.predicted_positives, *task.scored_positives} - {None}:
            # Unless the classes are 0 and 1, no metric of the set may name the lesser as positive.
            is_decided = is_decided & ((greater == 1) | (greater == rows.classes.code(named)))
        in_each_row = flags[0] | ~flags[0]
        rows.require(in_each_row & is_decided, "y_true", Cause.UNKNOWN_LABEL)
    _require_one_other_label(rows, terms, flags, positive)
    return flags


def _require_one_other_label(
    rows: Rows, terms: dict[str, Term], flags: list[Term], positive: str
) -> None:
    """The highest and the lowest of the labels that are not positive must be the same."""
    highest, lowest = [], []
    for x, flag in zip(terms.values(), flags, strict=True):
        if rows.schema.names is None:
            mark = x & _MARK
        else:  # Codes differ from batch to batch; the text does not.
            marks = [crc32(repr(name).encode()) & _MARK for name in (*rows.schema.names, "")]
            mark = xp.lookup(rows.graph.constant(marks), x)
        highest.append(mark * ~flag)
        lowest.append((_MARK - mark) * ~flag)

    def largest(end: str, marked: list[Term]) -> Statistic:
        name = f"{end} label of {' and '.join(terms)} other than {positive}"
        return rows.statistic(
            name, Reduction("max", reduce(xp.maximum, marked), None, ()), (), Maximum
        )

    high, low = largest("highest", highest), largest("lowest", lowest)
    rows.refuse(lambda x: high(x) + low(x) > _MARK, "y_true", Cause.THIRD_LABEL, once=high.name)


def _greater_label(all_rows: AllRows, y: Term) -> Array:
    """The positive label; the lowest integer if there is a lone one that could be either."""
    xp, index = all_rows.backend.xp, all_rows.backend.index
    (x,) = all_rows.values(y)
    if all_rows.keep is not None:
        x = xp.where(all_rows.keep, x, x[xp.argmax(all_rows.keep)])
    low, high = all_rows.backend.extremes(x)
    return xp.where(low == high, xp.where(xp.abs(low) <= 1, 1, xp.iinfo(index).min), high)
