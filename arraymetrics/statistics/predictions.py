"""Terms for what a model predicted: labels, probabilities or scores, derived where not given."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from ..backends import symbolic as xp
from ..backends.terms import INDEX, REAL, Term
from ..inputs.errors import Cause
from .labels import GREATER, as_label, codes, column_classes, indicator, true_column, truth
from .positives import is_positive
from .rows import Rows
from .totals import Formula

SOURCES = {
    "values": ("y_pred",),
    "labels": ("y_pred", "logits", "y_proba"),
    "probabilities": ("y_proba", "logits"),
    "scores": ("y_score", "y_proba", "logits"),
}
"""What a metric can read, and the arguments that supply it, in order of preference."""

# How far a row of rounded probabilities may be from summing to 1.
_SUM_TOLERANCE = {"float64": 1e-5, "float32": 3.5e-4, "float16": 3e-2, "bfloat16": 9e-2}


def source_of(rows: Rows, reads: str) -> str:
    return next(name for name in SOURCES[reads] if rows.has(name))


def logits(rows: Rows) -> Term:
    """Minus infinity is a legitimate logit, for a class that is ruled out."""
    z = rows.real("logits", finite=False)
    if z.shape and not rows.shape:
        rows.require_finite(xp.max(z, axis=-1), "logits")
    else:
        rows.require_within(z, -inf, inf, "logits", Cause.NOT_FINITE)
    return z


def given_probabilities(rows: Rows) -> Term:
    p = rows.real("y_proba")
    rows.require_within(p, 0, 1, "y_proba", Cause.NOT_PROBABILITY)
    return p


def is_normalised(rows: Rows, source: str) -> Term:
    tolerance = _SUM_TOLERANCE.get(rows.columns[source].dtype, 0.0)
    return xp.abs(xp.sum(rows.real(source), axis=-1) - 1.0) <= tolerance


def warning_unless_normalised(rows: Rows) -> Formula:
    """Warns if rows of ``y_proba`` do not sum to 1. They are still scored as they are."""
    name = "rows that do not sum to one"
    if source_of(rows, "probabilities") == "logits" or not rows.column("y_proba").shape:
        stray = rows.slot(name, "add", None, rows.lead)
    else:
        stray = rows.sum(name, ~is_normalised(rows, "y_proba"), weighted=False)
    message = "Some rows of y_proba do not sum to one, so they are not class probabilities."
    return lambda totals: totals.warn(stray(totals) > 0, message, UserWarning)


def minus_abs(z: Term) -> Term:
    """Unlike ``-abs(z)``, this has the slope of 0 at 0 that keeps gradients right there."""
    return xp.minimum(z, -z)


def shifted(z: Term) -> Term:
    return z - xp.max(z, axis=-1)[..., None]


def probabilities(rows: Rows) -> Term:
    """One for each class, or a single one for the greater of two."""
    if source_of(rows, "probabilities") == "y_proba":
        return given_probabilities(rows)
    z = logits(rows)
    if not z.shape:
        return xp.exp(xp.minimum(z, 0.0)) / (1.0 + xp.exp(minus_abs(z)))
    odds = xp.exp(shifted(z))
    return odds / xp.sum(odds, axis=-1)[..., None]


def scores(rows: Rows) -> Term:
    """The scores as given, in a dtype that keeps them distinct."""
    source = source_of(rows, "scores")
    reader = {"logits": logits, "y_proba": given_probabilities}.get(source)
    checked = reader(rows) if reader else rows.real(source)
    return rows.column(source) if rows.cells is None else checked


def positive_rows(
    rows: Rows,
    pos_label: Any,
    labels: Sequence[Any] | None,
    source: str,
    *,
    needs_both: bool = False,
) -> Term:
    """Whether each row is of the class that its single score is for."""
    pair = None if labels is None else codes(rows, sorted(labels))
    cure = f"For more classes, {source} needs a column for each."
    terms = {"y_true": truth(rows)}
    return is_positive(rows, terms, pos_label, pair, cure, needs_both=needs_both)[0]


def binary_problem(rows: Rows, pos_label: Any, labels: Sequence[Any] | None) -> tuple[Term, Term]:
    """The score for the positive class, from one or two columns, and whether each row is of it."""
    x, source = scores(rows), source_of(rows, "scores")
    if rows.shape or x.shape not in ((), (2,)):
        raise ValueError(
            f"this metric needs one label and one score for each row, but {source} has "
            f"{x.shape[0]} columns. Pass the positive class's column"
        )
    if not x.shape:
        return x, positive_rows(rows, pos_label, labels, source, needs_both=True)
    classes = column_classes(rows, source, labels)
    positive = classes[1] if pos_label is GREATER else codes(rows, [pos_label], "pos_label")[0]
    if positive not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not one of the two classes of {source}")
    column = classes.index(positive)
    score = x[..., column]
    if source == "logits":
        score = logits(rows)[..., column] - logits(rows)[..., 1 - column]
    return score, true_column(rows, source, labels) == column


def class_scores(rows: Rows) -> Term:
    """Scores that can be compared between rows: for logits, each class's log-odds.

    Unlike probabilities, those neither round to 1 nor vanish in confident rows.
    """
    if source_of(rows, "scores") != "logits" or rows.shape:
        return scores(rows)
    z = logits(rows)
    top = xp.argmax(z, axis=-1)
    others = xp.replace(z, top, -inf)
    second = xp.maximum(xp.max(others, axis=-1), -1e37)
    odds = xp.exp(others - second[..., None])
    total, lead = xp.sum(odds, axis=-1), xp.max(z, axis=-1) - second
    of_others = shifted(z) - xp.log1p((total[..., None] - odds) * xp.exp(-lead)[..., None])
    is_top = rows.graph.constant(np.arange(z.shape[0])) == top[..., None]
    return xp.where(is_top, (lead - xp.log(total))[..., None], of_others)


def comparable_scores(rows: Rows) -> Term:
    """The scores as signed integers, or else as floats."""
    x = scores(rows)
    return x.astype(INDEX if "int" in x.dtype and x.dtype != f"uint{rows.schema.bits}" else REAL)


def read_indicator_scores_as(rows: Rows, meaning: str) -> None:
    if rows.once("the meaning of two-dimensional y_true", lambda: meaning) != meaning:
        raise ValueError(
            "y_true is two-dimensional, which label metrics read as multilabel, but probability "
            "metrics as one-hot. Pass its argmax, or pass the predicted labels as y_pred"
        )


def predicted_labels(rows: Rows) -> tuple[Term, tuple[int, ...] | None]:
    """The predicted labels, and the classes if scores have fixed them."""
    source = source_of(rows, "labels")
    if source == "y_pred":
        return indicator(rows, source) if rows.shape else truth(rows, source), None
    x, threshold = (logits(rows), 0.0) if source == "logits" else (given_probabilities(rows), 0.5)
    if rows.shape:
        read_indicator_scores_as(rows, "multilabel")
        return rows.in_cells(x > threshold, False), None
    classes = column_classes(rows, source, None)
    for pos_label in (options.get("pos_label") for options in rows.score_options):
        if not x.shape and pos_label is not None and codes(rows, [pos_label])[0] == classes[0]:
            raise ValueError(
                f"labels are derived from {source} as if it were for the greater class, but "
                f"another metric has it for pos_label={pos_label!r}. Pass a column for each class"
            )
    return as_label(rows, xp.argmax(x, axis=-1) if x.shape else x > threshold, classes), classes
