"""The true class beside a model's scores. On real arrays, the labels are column numbers."""

from typing import Any

from array_api_compat import array_namespace

from .._typing import Array
from ..graph import symbolic
from ..inputs.errors import Cause
from ..statistics import predictions
from ..statistics.counts import of_other_classes
from ..statistics.labels import distribution, spelling_of_problem, true_column
from ..tracing.expressions import Expression, Facts
from ..tracing.hints import named
from ..tracing.summaries import Summary, with_effect

_INDICES = Facts(nonnegative=True)


def true_class(
    y_true: Array, scores: Array, labels: Any, pos_label: Any, *, strict: bool = False
) -> Array:
    """Each row's column of the scores; beside a single score, whether it is of the positive class.

    If ``strict``, the later of two words is not taken for the positive one unasked.
    """
    if not isinstance(y_true, Expression):
        return y_true if scores.ndim > 1 else y_true == 1
    rows, text = y_true.rows, spelling_of_problem(labels, None if scores.width else pos_label)
    if scores.width:
        return Expression(rows, text, (), lambda: true_column(rows), _INDICES)
    positive = predictions.positive_rows(rows, scores.source, pos_label, strict=strict)
    return Expression(rows, text, (), lambda: positive, _INDICES, is_bool=True)


def targets(
    y_true: Array, scores: Array, labels: Any, pos_label: Any, *, strict: bool = False
) -> Array:
    """As ``true_class``, unless ``y_true`` has a probability for each class or label."""
    if not isinstance(y_true, Expression):
        return y_true if y_true.ndim > 1 else true_class(y_true, scores, labels, pos_label)
    rows = y_true.rows
    if rows.schema.task.options.multilabel:
        rows.require_within(rows.real("y_true"), 0, 1, "y_true", Cause.NOT_INDICATOR)
        return y_true.derived("each label", y_true.width, lambda: rows.real("y_true"))
    if rows.cells is not None:
        raise ValueError(
            "classes that exclude each other are scored by whole rows, so mask needs one entry "
            "for each. For independent yes-or-no labels pass multilabel=True; to "
            "ignore one class of one-hot rows, multilabel=False; for whole rows of padding, "
            "mask= in place of ignore_index="
        )
    if not y_true.width:
        return true_class(y_true, scores, labels, pos_label, strict=strict)
    return y_true.derived(spelling_of_problem(labels, None), rows.shape, lambda: distribution(rows))


def pick(x: Array, column: Array) -> Array:
    """Each row's entry in that row's column."""
    if not isinstance(x, Expression):
        return array_namespace(x).take_along_axis(x, column[:, None], axis=-1)[:, 0]
    text = f"pick({x.text}, {column.text})"
    return x.derived(text, (), lambda: symbolic.pick(x.term, column.term))


def replace(x: Array, column: Array, value: float) -> Array:
    """Each row with the entry in that row's column set to a value."""
    if not isinstance(x, Expression):
        xp = array_namespace(x)
        return xp.where(xp.arange(x.shape[1], device=x.device) == column[:, None], value, x)
    text = f"replace({x.text}, {column.text}, {value})"
    return x.derived(text, x.width, lambda: symbolic.replace(x.real, column.term, value))


def comparable(scores: Array) -> Array:
    """The scores, in a dtype in which distinct ones stay distinct."""
    if not isinstance(scores, Expression):
        return scores
    term = predictions.comparable_scores(scores.rows)
    return scores.derived(scores.text, scores.width, lambda: term)


def margins_of(scores: Array) -> Array:
    """The scores, for a metric to which their size matters. Probabilities will not do."""
    if not isinstance(scores, Expression):
        return scores
    rows = scores.rows
    source = "y_score" if rows.has("y_score") else "logits"
    if rows.column(source).shape != scores.width:
        raise ValueError("hinge_loss needs logits and y_proba to have the same columns")
    term = rows.real(source) if source == "y_score" else predictions.logits(rows, softmax=True)
    margins = Expression(rows, source, scores.width, lambda: term, Facts(finite=False))
    margins.source = source
    return margins


def class_weights(truth: Array, scores: Array) -> tuple[Array, Array]:
    """The weight inside each class or label, and that outside it, from what ``targets`` gave."""
    xp, name = array_namespace(truth), "weight of each class"
    if truth.ndim < scores.ndim and isinstance(truth, Expression):
        table = truth.rows.histogram(f"{name} for {truth.text}", truth.term, scores.width)
        inside = Summary(table, scores.width)
        return inside, Summary(of_other_classes, scores.width, inside)
    if truth.ndim < scores.ndim:
        truth = xp.arange(scores.shape[1], device=truth.device) == truth[:, None]
    others = ~truth if truth.dtype == xp.bool else 1.0 - truth
    sides = named(truth, name, truth), named(others, f"other {name}", truth)
    inside, outside = (xp.sum(xp.astype(x, scores.dtype), axis=0) for x in sides)
    return inside, outside


def advise_unless_normalised(value: Array, scores: Array) -> Array:
    """Warns if the probabilities of classes do not sum to 1. They are still scored as they are."""
    if not isinstance(scores, Expression):
        return value
    stray = Summary(predictions.unnormalised_rows(scores.rows), ())
    message = "Some rows of y_proba do not sum to one, so they are not class probabilities."
    return with_effect(value, stray, lambda stats, rows: stats.advise(rows > 0, message))
