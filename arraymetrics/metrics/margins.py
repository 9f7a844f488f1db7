"""Metrics of where the true class's score stands among the scores in its row."""

from math import inf
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..graph import symbolic as xp
from ..inputs import checks
from ..statistics import predictions
from ..statistics.labels import require_one_class_per_row, spelling_of_problem, true_column
from ..statistics.rows import Rows
from ..statistics.values import Formula, StatisticValues
from ..tracing.trace import deferred


@metric(best="lowest", cellwise=False, aliases={"y_score": "pred_decision"})
def hinge_loss(
    y_true: ArrayLike,
    pred_decision: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    pos_label: Any = None,
) -> Result:
    """The mean of ``max(0, 1 - margin)``.

    The margin is the true class's score less the best other one. A single score is the margin of
    ``pos_label``, or else of the greater of two classes.

    Args:
        y_true: The true labels.
        pred_decision: A margin for each row, or a score for each class.
        labels: Every class, sorted, as the columns of the scores then are.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        pos_label: The positive class, which a single score is for.

    Returns:
        A float, or for device arrays an array of their library.

    >>> hinge_loss([-1, 1], [-2.0, 0.5])
    0.25
    """
    rows = y_true.rows
    require_one_class_per_row(rows, "hinge_loss")
    source = "y_score" if rows.has("y_score") else "logits"
    if rows.column(source).shape != rows.column(predictions.source_of(rows, "scores")).shape:
        raise ValueError("hinge_loss needs logits and y_proba to have the same columns")
    score = rows.real(source) if source == "y_score" else predictions.logits(rows, softmax=True)
    rows.widen()  # Margins near 1 cancel.
    if score.shape:
        column = true_column(rows)
        margin = xp.pick(score, column) - xp.max(xp.replace(score, column, -inf), axis=-1)
    else:
        margin = score * (2.0 * predictions.positive_rows(rows, source, pos_label) - 1.0)
    name = f"hinge loss for {spelling_of_problem(labels, pos_label)}"
    return rows.mean(name, xp.maximum(1.0 - margin, 0.0))


@metric(best="highest", cellwise=False, smooth=False)
def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    pos_label: Any = None,
) -> Result:
    """The share of rows whose true class has one of the ``k`` highest scores.

    Of tied classes the later one ranks higher. A single score for two classes is compared with 0.5
    if all of ``y_score`` is in [0, 1], and otherwise with 0.

    Args:
        y_true: The true labels.
        y_score: A score for each row, or for each class; higher means likelier.
        k: How many of the highest scores count.
        normalize: If False, the total over the rows in place of the mean.
        sample_weight: A weight for each row, which counts as that many copies of it.
        labels: Every class, sorted, as the columns of the scores then are.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        pos_label: The positive class, which a single score is for.

    Returns:
        A float, or for device arrays an array of their library.

    >>> top_k_accuracy_score([0, 2], logits=[[3, 6, 1], [5, 3, 2]], k=2)
    0.5
    """
    rows = y_true.rows
    checks.integer("k", k, 1)
    require_one_class_per_row(rows, "top_k_accuracy_score")
    score = predictions.comparable_scores(rows)
    name, (classes,) = (
        f"top {k} hits for {spelling_of_problem(labels, pos_label)}",
        score.shape or (2,),
    )
    if score.shape:
        column = true_column(rows)
        own = xp.pick(score, column)[..., None]
        later = rows.graph.constant(np.arange(classes)) > column[..., None]
        ahead = xp.sum((score > own) | ((score == own) & later), axis=-1)
        hits: Formula = rows.sum(name, ahead < k)
    else:
        hits = _binary_hits(rows, name, k, pos_label)

    def formula(totals: StatisticValues) -> Array:
        totals.warn(k >= classes, f"With {classes} classes, every row is in the top {k}.")
        return hits(totals) / rows.total_weight(totals) if normalize else hits(totals)

    return deferred(formula)


def _binary_hits(rows: Rows, name: str, k: int, pos_label: Any) -> Formula:
    source, score = predictions.source_of(rows, "scores"), predictions.scores(rows)
    positive = predictions.positive_rows(rows, source, pos_label)
    if k > 1:
        return rows.total_weight
    at_zero = rows.sum(f"{name} at 0.0", (score > 0.0) == positive)
    at_half = rows.sum(f"{name} at 0.5", (score > 0.5) == positive)
    if source == "logits":
        return at_zero
    unbounded = rows.sum("scores outside [0, 1]", (score < 0.0) | (score > 1.0), weighted=False)
    return lambda totals: totals.xp.where(unbounded(totals) > 0, at_zero(totals), at_half(totals))
