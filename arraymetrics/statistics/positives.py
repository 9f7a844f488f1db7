"""Terms that say whether a label is the positive one of at most two classes."""

from collections.abc import Sequence
from functools import reduce
from typing import Any
from zlib import crc32

from .._typing import Array
from ..backends import symbolic as xp
from ..backends.program import Reduction
from ..backends.terms import INDEX, Term
from ..inputs.errors import Cause
from .labels import GREATER, codes, discovered, listed, position_among, spelling
from .rows import Rows, Slot
from .sample import Sample, derived
from .totals import Totals

_MARK = 2**22 - 1  # Labels are told apart by so few bits that a float32 holds them exactly.


def is_positive(
    rows: Rows,
    terms: dict[str, Term],
    pos_label: Any,
    pair: Sequence[int] | None = None,
    cure: str = "",
    *,
    needs_both: bool = False,
) -> list[Term]:
    """For each argument's labels, whether they are the positive one of at most two classes.

    A metric that ``needs_both`` classes is undefined with one, whichever that is taken to be.
    """
    schema = rows.schema
    positive = None if pos_label is GREATER else codes(rows, [pos_label], "pos_label")[0]
    if pair is None and schema.num_classes is not None:
        pair = range(max(schema.num_classes, 2))
    if pair is None and schema.mode == "eager":
        found = discovered(rows, predicted=len(terms) > 1, assume_ids=positive in (None, 0, 1))
        pair = found or (0, 1)
    if pair is None:
        return _is_positive_undeclared(rows, terms, pos_label, positive)
    if len(pair) > 2:
        raise ValueError(f"there are {len(pair)} classes, {listed(rows, pair)}, not two. {cure}")
    if positive is None:
        # A lone class is taken for one of 0 and 1, or of -1 and 1, if it can be.
        usual = schema.names is None and tuple(pair) in ((-1,), (0,), (1,))
        if len(pair) == 1 and not (usual or needs_both):
            raise ValueError(f"y_true has one class, {listed(rows, pair)}. Name both with labels=")
        positive = 1 if usual else pair[-1]
    elif len(pair) == 2 and positive not in pair:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels, {listed(rows, pair)}")
    for name, x in terms.items():
        if max(pair) - min(pair) <= 1:
            rows.require_within(x, min(pair), max(pair), name, Cause.UNKNOWN_LABEL)
        else:
            is_either = _equals(rows, x, pair[0]) | _equals(rows, x, pair[1])
            rows.require(is_either, name, Cause.UNKNOWN_LABEL)
    return [_equals(rows, x, positive) for x in terms.values()]


def _equals(rows: Rows, x: Term, label: int) -> Term:
    return x == label if abs(label) < 2**31 else position_among(rows, x, [label], None) == 0


def _is_positive_undeclared(
    rows: Rows, terms: dict[str, Term], pos_label: Any, positive: int | None
) -> list[Term]:
    """Under a trace or in a stream, the negative class is whichever one other label occurs."""
    y = terms["y_true"]
    if positive is not None:
        flags = [_equals(rows, x, positive) for x in terms.values()]
    elif rows.schema.names is not None:
        raise ValueError("text labels in a stream or trace need labels=, to tell which is positive")
    elif rows.schema.mode == "stream":  # A batch of only ones could also be the lesser of 1 and 2.
        for name, x in terms.items():
            rows.require_within(x, -1, 1, name, Cause.UNKNOWN_LABEL)
        flags = [x == 1 for x in terms.values()]
    else:
        greater = derived(rows, _greater_label, (y,), INDEX, per_row=False)
        flags = [x.astype(INDEX) == greater for x in terms.values()]
        decided = greater > -(2 ** (rows.schema.bits - 1))
        rows.require(flags[0] | decided, "y_true", Cause.UNKNOWN_LABEL)
    name = spelling(1 if positive is None and rows.schema.mode == "stream" else pos_label)
    _require_one_other_label(rows, terms, flags, name)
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

    def largest(end: str, marked: list[Term]) -> Slot:
        name = f"{end} label of {' and '.join(terms)} other than {positive}"
        return rows.slot(name, "max", Reduction("max", reduce(xp.maximum, marked), None, ()), ())

    high, low = largest("highest", highest), largest("lowest", lowest)

    def fault(totals: Totals) -> Array:
        return (high(totals) + low(totals) > _MARK) * Cause.THIRD_LABEL.at("y_true")

    rows.once(high.name, lambda: rows.late_faults.append(fault))


def _greater_label(sample: Sample, y: Term) -> Array:
    """The positive label; the lowest integer if there is a lone one that could be either."""
    xp, index = sample.backend.xp, sample.backend.index
    (x,) = sample.values(y)
    if sample.keep is not None:
        x = xp.where(sample.keep, x, x[xp.argmax(sample.keep)])
    low, high = sample.backend.extremes(x)
    return xp.where(low == high, xp.where(xp.abs(low) <= 1, 1, xp.iinfo(index).min), high)
