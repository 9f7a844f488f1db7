"""Terms that say which class a row belongs to, and which it was predicted to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import symbolic as xp
from ..graph.terms import BOOL, LABEL, Term
from ..inputs.errors import Cause
from .rows import Rows

SUM_TOLERANCE = 0.01 + 1e-6
"""How far from 1 a row of probabilities may sum, having been rounded to few bits or decimals."""

_LONGEST_TABLE = 2**16


def spelling(labels: Any) -> str:
    """A label, or several, in the name of a statistic: alike for 1, 1.0 and True."""
    if isinstance(labels, tuple | list):
        return f"[{', '.join(map(spelling, labels))}]"
    return repr(int(labels) if isinstance(labels, float | int) else labels)


def spelling_of_problem(labels: Sequence[Any] | None, pos_label: Any) -> str:
    """The options that say which class a score is for, in the name of a statistic."""
    ordered = "the classes" if labels is None else f"labels {spelling(sorted(labels))}"
    return ordered if pos_label is None else f"{ordered} with {spelling(pos_label)} positive"


def require_one_class_per_row(rows: Rows, metric: str = "this metric") -> None:
    if rows.multilabel:
        raise ValueError(
            f"{metric} needs one class for each row, but y_true has {rows.shape[0]} entries in "
            "each. If they are one-hot pass multilabel=False; for class ids of this shape, "
            "num_classes="
        )


def truth(rows: Rows, name: str = "y_true") -> Term:
    """A label argument as integers, among the classes if those were declared."""
    if rows.column(name).shape:
        return as_label(rows, xp.argmax(distribution(rows, name), axis=-1), rows.classes.columns)
    x = rows.label(name)
    if rows.classes.declared is not None:
        position_among(rows, x, rows.classes.declared, name)
    return x


def distribution(rows: Rows, name: str = "y_true") -> Term:
    """An argument whose rows are one-hot, or soft labels that sum to 1."""
    x = rows.real(name)
    rows.require_within(x, 0, 1, name, Cause.NOT_DISTRIBUTION)
    rows.require(sums_to_one(x), name, Cause.NOT_DISTRIBUTION)
    return x


def sums_to_one(x: Term) -> Term:
    return xp.abs(xp.sum(x, axis=-1) - 1.0) <= SUM_TOLERANCE


def indicator(rows: Rows, name: str) -> Term:
    """A multilabel argument as booleans."""
    if rows.schema.names is not None:
        raise ValueError(
            f"{name} has several entries in each row, which means multilabel, so must hold 0 and "
            "1. Flatten a table of class names into one column"
        )
    if rows.column(name).dtype == BOOL:
        return rows.in_cells(rows.column(name), False)
    x = rows.label(name, Cause.NOT_INDICATOR if name == "y_true" else Cause.NOT_WHOLE)
    rows.require_within(x, 0, 1, name, Cause.NOT_INDICATOR)
    return x == 1


def position_among(rows: Rows, x: Term, classes: Sequence[int], argument: str | None) -> Term:
    """Where each label stands in ``classes``. Any other label is an error of the argument, or, if
    there is none to blame, stands at ``len(classes)``."""
    count, reach, low = len(classes), 2 ** (rows.schema.bits - 1), classes[0]
    if argument is not None and _are_consecutive(classes) and -reach <= low <= reach - count:
        rows.require_within(x, low, low + count - 1, argument, Cause.UNKNOWN_LABEL)
        return x - low if low else x
    # Unsigned labels wrap when they are cast to an index; so must the table.
    wrapped = np.array([(label + reach) % (2 * reach) - reach for label in classes])
    order = wrapped.argsort()
    ordered = wrapped[order]
    if (ordered[1:] == ordered[:-1]).any():
        raise ValueError(
            "the labels span more than the backend's integers; encode them as small ids"
        )
    low, high = ordered.item(0), ordered.item(-1)
    if high - low <= max(_LONGEST_TABLE, 4 * count) and low > -reach:
        places = np.full(high - low + 3, count)
        places[ordered - low + 1] = order
        found = xp.lookup(rows.graph.constant(places), x - (low - 1))
    else:
        table = rows.graph.constant(ordered)
        nearest = xp.searchsorted(table, x)
        place = xp.lookup(rows.graph.constant(order), nearest)
        found = xp.where(xp.lookup(table, nearest) == x, place, count)
    if argument is not None:
        rows.require_within(found, 0, count - 1, argument, Cause.UNKNOWN_LABEL)
    return found


def _are_consecutive(classes: Sequence[int]) -> bool:
    span = range(classes[0], classes[0] + len(classes))
    return classes == span or tuple(classes) == tuple(span)


def true_column(rows: Rows) -> Term:
    """Which column of the scores belongs to each row's true class."""
    assert rows.classes.columns is not None
    return position_among(rows, truth(rows), rows.classes.columns, "y_true")


def as_label(rows: Rows, column: Term, classes: Sequence[int] | None) -> Term:
    """The class that a column of scores stands for."""
    assert classes is not None
    if classes[0] == 0 and _are_consecutive(classes):
        return column.astype(LABEL)
    return xp.lookup(rows.graph.constant(classes), column).astype(LABEL)
