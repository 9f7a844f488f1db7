"""Precision, recall and their relatives.

``average`` is ``"binary"`` for ``pos_label`` alone; ``None`` for each class; ``"micro"`` for the
summed counts; ``"macro"`` or ``"weighted"`` for the mean over classes, plain or by support; or
``"samples"`` for the mean over multilabel rows. ``labels`` chooses the classes and their order.
A ratio of 0 to 0 becomes ``zero_division``; NaN leaves it out of the mean.
"""

from collections.abc import Collection
from typing import Any

from .._typing import ArrayLike, Result
from ..core.decorator import metric
from ..statistics.counts import CountsByClass
from ..statistics.values import StatisticValues
from ..tracing.trace import deferred
from . import ratios
from .needs import of_counts
from .ratios import Average, ZeroDivision, averaged_ratio


@metric(reads="labels", best="highest", needs=of_counts)
def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of predicted positives that are right, ``tp / (tp + fp)``.

    >>> precision_score([1, 1, 0, 1, 0, 0, 1, 0, 1, 0], [1, 0, 0, 1, 1, 0, 1, 0, 0, 0])
    0.75
    """
    return averaged_ratio(y_true.rows, ratios.PRECISION, labels, pos_label, average, zero_division)


@metric(reads="labels", best="highest", needs=of_counts)
def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of actual positives that are found, ``tp / (tp + fn)``; also called sensitivity.

    >>> recall_score([1, 1, 0, 1, 0, 0, 1, 0, 1, 0], [1, 0, 0, 1, 1, 0, 1, 0, 0, 0])
    0.6
    """
    return averaged_ratio(y_true.rows, ratios.RECALL, labels, pos_label, average, zero_division)


@metric(reads="labels", best="highest", needs=of_counts)
def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of actual negatives that are rejected, ``tn / (tn + fp)``.

    >>> specificity_score([1, 1, 0, 1, 0, 0, 1, 0, 1, 0], [1, 0, 0, 1, 1, 0, 1, 0, 0, 0])
    0.8
    """
    return averaged_ratio(
        y_true.rows, ratios.SPECIFICITY, labels, pos_label, average, zero_division
    )


@metric(reads="labels", best="highest", needs=of_counts)
def negative_predictive_value(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of predicted negatives that are right, ``tn / (tn + fn)``.

    >>> negative_predictive_value([1, 0, 0, 0, 1], [0, 0, 0, 0, 1])
    0.75
    """
    return averaged_ratio(
        y_true.rows, ratios.NEGATIVE_PREDICTIVE_VALUE, labels, pos_label, average, zero_division
    )


@metric(reads="labels", best="highest", needs=of_counts)
def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """Intersection over union of the actual and predicted positives, ``tp / (tp + fp + fn)``.

    >>> jaccard_score([1, 1, 0, 1, 0, 0, 1, 0, 1, 0], [1, 0, 0, 1, 1, 0, 1, 0, 0, 0])
    0.5
    """
    return averaged_ratio(y_true.rows, ratios.JACCARD, labels, pos_label, average, zero_division)


@metric(reads="labels", best="highest", needs=of_counts)
def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The harmonic mean of precision and recall, ``2 tp / (2 tp + fp + fn)``.

    >>> f1_score(["spam", "spam", "ham"], ["spam", "ham", "ham"], pos_label="spam")
    0.6666666666666666
    """
    return averaged_ratio(y_true.rows, ratios.f_score(1), labels, pos_label, average, zero_division)


@metric(reads="labels", best="highest", needs=of_counts)
def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """``(1 + beta**2) tp / ((1 + beta**2) tp + beta**2 fn + fp)``: recall counts ``beta`` times.

    >>> fbeta_score([1, 1, 0, 1, 0, 0, 1, 0, 1, 0], [1, 0, 0, 1, 1, 0, 1, 0, 0, 0], beta=2)
    0.625
    """
    return averaged_ratio(
        y_true.rows, ratios.f_score(beta), labels, pos_label, average, zero_division
    )


@metric(reads="labels", needs=of_counts)
def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = None,
    warn_for: Collection[str] = ("precision", "recall", "f-score"),
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> tuple[Result, Result, Result, Result | None]:
    """Precision, recall, F-score and each class's weight in ``y_true``, from one pass.

    With an ``average``, the support is None.

    >>> precision_recall_fscore_support([0, 0, 1, 1], [0, 1, 1, 1], average="micro")
    (0.75, 0.75, 0.75, None)
    """
    rows = y_true.rows
    named = {
        "precision": ratios.PRECISION,
        "recall": ratios.RECALL,
        "f-score": ratios.f_score(beta),
    }
    quiet = 0.0 if zero_division == "warn" else zero_division
    scores = [
        averaged_ratio(
            rows, ratio, labels, pos_label, average, zero_division if name in warn_for else quiet
        )
        for name, ratio in named.items()
    ]
    by_class = CountsByClass(rows, labels, negatives=False) if average is None else None

    def formula(totals: StatisticValues) -> tuple[Any, ...]:
        counts = by_class and by_class(totals, exact=True)
        return *(score(totals) for score in scores), counts and counts.tp + counts.fn

    return deferred(formula)
