"""Terms that say which class a row belongs to, and which it was predicted to."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..backends import symbolic as xp
from ..backends.terms import BOOL, LABEL, Term
from ..inputs.errors import Cause
from .rows import Rows

GREATER: Any = object()
"""As a ``pos_label``: the greater of the two labels."""

_LONGEST_TABLE = 2**16


class UndiscoveredClasses(Exception):
    """A metric cannot be planned until the engine has looked for the classes."""


def codes(rows: Rows, labels: Sequence[Any], option: str = "labels") -> tuple[int, ...]:
    """The integers that stand for labels in the columns."""
    names = rows.schema.names
    if len(set(labels)) != len(labels) or not labels:
        raise ValueError(f"{option} must name at least one class, and each class once: {labels}")
    if names is None:
        if not all(isinstance(label, Real) and label % 1 == 0 for label in labels):
            raise ValueError(f"{option} has {labels[0]!r}, but the labels in y_true are integers")
        return tuple(map(int, labels))
    if names and any(isinstance(x, Real) != isinstance(names[0], Real) for x in labels):
        raise ValueError(
            f"{option} has {labels[0]!r}, but the labels in y_true are like {names[0]!r}. "
            f"Set {option}= accordingly"
        )
    known = rows.once("codes", lambda: {name: code for code, name in enumerate(names)})
    return tuple(known.setdefault(label, len(known)) for label in labels)


def spelling(labels: Any) -> str:
    """A label, or several, in the name of a statistic: alike for 1, 1.0 and True."""
    if isinstance(labels, tuple | list):
        return f"[{', '.join(map(spelling, labels))}]"
    if labels is GREATER:
        return "the greater"
    return repr(int(labels) if isinstance(labels, float | int) else labels)


def spelling_of_problem(labels: Sequence[Any] | None, pos_label: Any) -> str:
    """The options that say which class a score is for, in the name of a statistic."""
    ordered = "the classes" if labels is None else f"labels {spelling(sorted(labels))}"
    return ordered if pos_label is None else f"{ordered} with {spelling(pos_label)} positive"


def spelled(rows: Rows, classes: Sequence[int]) -> list[Any]:
    """Classes as the caller wrote them."""
    if rows.schema.names is not None:
        names = list(rows.shared.get("codes", rows.schema.names))
        return [names[code] for code in classes]
    dtypes = " ".join(rows.columns[name].dtype for name in ("y_true", "y_pred") if rows.has(name))
    kind = float if "float" in dtypes else int if "int" in dtypes else bool
    return [kind(code) for code in classes]


def discovered(rows: Rows, *, predicted: bool, assume_ids: bool) -> tuple[int, ...] | None:
    """The classes that an eager call found. None if it need not, or cannot, look."""
    schema = rows.schema
    if schema.mode != "eager" or schema.num_classes is not None:
        return None
    if schema.classes is not None:
        rows.assumes_ids = True
        return tuple(sorted(set().union(*schema.classes[: 1 + predicted]))) or None
    if assume_ids and schema.names is None:
        rows.assumes_ids = True
        return None
    raise UndiscoveredClasses


def truth(rows: Rows, name: str = "y_true") -> Term:
    """A label argument as integers, in range if ``num_classes`` was given."""
    x, count = rows.label(name), rows.schema.num_classes
    if count is not None:
        if rows.schema.names is not None:
            raise ValueError(f"num_classes= needs integer ids, but {name} holds text; use labels=")
        rows.require_within(x, 0, count - 1, name, Cause.UNKNOWN_LABEL)
    return x


def indicator(rows: Rows, name: str) -> Term:
    """A multilabel argument as booleans."""
    if rows.schema.names is not None:
        raise ValueError(f"{name} is two-dimensional, which means multilabel, so must hold 0 and 1")
    if rows.column(name).dtype == BOOL:
        return rows.in_cells(rows.column(name), False)
    x = rows.label(name)
    rows.require_within(x, 0, 1, name, Cause.NOT_INDICATOR)
    return x == 1


def position_among(rows: Rows, x: Term, classes: Sequence[int], argument: str | None) -> Term:
    """Where each label stands in ``classes``. Any other label is a fault of the argument, or, if
    there is none to blame, stands at ``len(classes)``."""
    count, reach = len(classes), 2 ** (rows.schema.bits - 1)
    # Unsigned labels wrap when they are cast to an index; so must the table.
    table = {(label + reach) % (2 * reach) - reach: at for at, label in enumerate(classes)}
    if len(table) < count:
        raise ValueError(
            "the labels span more than the backend's integers; encode them as small ids"
        )
    low, high = min(table), max(table)
    in_order = list(classes) == list(range(low, low + count))
    if argument is not None and in_order:
        rows.require_within(x, low, high, argument, Cause.UNKNOWN_LABEL)
        return x - low if low else x
    if high - low <= max(_LONGEST_TABLE, 4 * count) and low > -reach:
        places = np.full(high - low + 3, count)
        places[[label - low + 1 for label in table]] = list(table.values())
        found = xp.lookup(rows.graph.constant(places), x - (low - 1))
    else:
        ordered = rows.graph.constant(sorted(table))
        nearest = xp.searchsorted(ordered, x)
        place = xp.lookup(rows.graph.constant([table[label] for label in sorted(table)]), nearest)
        found = xp.where(xp.lookup(ordered, nearest) == x, place, count)
    if argument is not None:
        rows.require_within(found, 0, count - 1, argument, Cause.UNKNOWN_LABEL)
    return found


def column_classes(rows: Rows, source: str, labels: Sequence[Any] | None) -> tuple[int, ...]:
    """The class that each column of scores stands for. One score for each row means two classes."""
    (count,) = rows.column(source).shape or (2,)
    declared = rows.schema.num_classes
    if declared not in (None, count) or (labels is not None and len(labels) != count):
        option = f"labels has {len(labels)}" if labels is not None else f"num_classes is {declared}"
        raise ValueError(f"{source} has scores for {count} classes, but {option}")
    if labels is None and declared is None:
        named = (options.get("labels") or () for options in rows.score_options)
        labels = next((x for x in named if len(x) == count), None)
    if labels is not None:
        return codes(rows, sorted(labels))
    found = discovered(rows, predicted=False, assume_ids=True)
    if rows.schema.names is None and (found is None or 0 <= found[0] <= found[-1] < count):
        return tuple(range(count))
    if found is not None and len(found) == count:
        return found
    if found == (-1,) and count == 2:
        return (-1, 1)
    if found is None:
        raise ValueError(
            f"text labels in a stream or trace need labels= for the columns of {source}"
        )
    raise ValueError(
        f"y_true has {len(found)} classes, {listed(rows, found)}, but {source} has scores for "
        f"{count}. Name the class of each column with labels="
    )


def true_column(rows: Rows, source: str, labels: Sequence[Any] | None) -> Term:
    """Which column of the scores belongs to each row's true class."""
    return position_among(rows, truth(rows), column_classes(rows, source, labels), "y_true")


def listed(rows: Rows, classes: Sequence[int]) -> str:
    return ", ".join(map(repr, spelled(rows, classes[:6]))) + (", ..." if len(classes) > 6 else "")


def as_label(rows: Rows, column: Term, classes: Sequence[int]) -> Term:
    """The class that a column of scores stands for."""
    if list(classes) == list(range(len(classes))):
        return column.astype(LABEL)
    return xp.lookup(rows.graph.constant(classes), column).astype(LABEL)
