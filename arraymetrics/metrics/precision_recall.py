"""Precision, recall and their relatives.

``average`` is ``"binary"`` for ``pos_label`` alone; ``None`` for each class; ``"micro"`` for the
summed counts; ``"macro"`` or ``"weighted"`` for the mean over classes, plain or by support; or
``"samples"`` for the mean over multilabel rows. ``labels`` chooses the classes and their order.
A ratio of 0 to 0 becomes ``zero_division``; NaN leaves it out of the mean.
"""

from collections.abc import Collection
from typing import Any

from .._typing import ArrayLike, Result
from ..engine.metric import metric
from ..inputs.task import input_options
from ..statistics.counts import CountsByClass
from ..statistics.rows import Rows
from ..statistics.totals import Formula, Totals
from . import ratios
from .ratios import Average, ZeroDivision, averaged_ratio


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
    meaning = input_options(num_classes, multilabel, class_axis, ignore_index)
    return _count_ratio("precision", labels, pos_label, average, zero_division).score(
        y_true, sample_weight, mask, meaning, y_pred=y_pred
    )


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
    meaning = input_options(num_classes, multilabel, class_axis, ignore_index)
    return _count_ratio("recall", labels, pos_label, average, zero_division).score(
        y_true, sample_weight, mask, meaning, y_pred=y_pred
    )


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
    meaning = input_options(num_classes, multilabel, class_axis, ignore_index)
    return _count_ratio("specificity", labels, pos_label, average, zero_division).score(
        y_true, sample_weight, mask, meaning, y_pred=y_pred
    )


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
    meaning = input_options(num_classes, multilabel, class_axis, ignore_index)
    return _count_ratio(
        "negative predictive value", labels, pos_label, average, zero_division
    ).score(y_true, sample_weight, mask, meaning, y_pred=y_pred)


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
    meaning = input_options(num_classes, multilabel, class_axis, ignore_index)
    return _count_ratio("Jaccard", labels, pos_label, average, zero_division).score(
        y_true, sample_weight, mask, meaning, y_pred=y_pred
    )


@metric(reads="labels", best="highest", cellwise=True)
def _count_ratio(
    rows: Rows,
    ratio: str,
    labels: ArrayLike | None,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
) -> Formula:
    return averaged_ratio(rows, ratios.BY_NAME[ratio], labels, pos_label, average, zero_division)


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
    meaning = input_options(num_classes, multilabel, class_axis, ignore_index)
    return _fbeta_score(1, labels, pos_label, average, zero_division).score(
        y_true, sample_weight, mask, meaning, y_pred=y_pred
    )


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
    meaning = input_options(num_classes, multilabel, class_axis, ignore_index)
    return _fbeta_score(beta, labels, pos_label, average, zero_division).score(
        y_true, sample_weight, mask, meaning, y_pred=y_pred
    )


@metric(reads="labels", best="highest", cellwise=True)
def _fbeta_score(
    rows: Rows,
    beta: float,
    labels: ArrayLike | None,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
) -> Formula:
    return averaged_ratio(rows, ratios.f_score(beta), labels, pos_label, average, zero_division)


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
    meaning = input_options(num_classes, multilabel, class_axis, ignore_index)
    return _precision_recall_fscore_support(
        beta, labels, pos_label, average, tuple(sorted(warn_for)), zero_division
    ).score(y_true, sample_weight, mask, meaning, y_pred=y_pred)


@metric(reads="labels", best=None, cellwise=True)
def _precision_recall_fscore_support(
    rows: Rows,
    beta: float,
    labels: ArrayLike | None,
    pos_label: Any,
    average: Average,
    warn_for: Collection[str],
    zero_division: ZeroDivision,
) -> Formula:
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

    def formula(totals: Totals) -> tuple[Any, ...]:
        counts = by_class and by_class(totals, exact=True)
        return *(score(totals) for score in scores), counts and counts.tp + counts.fn

    return formula
