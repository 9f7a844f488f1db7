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

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: Which classes to report, and in what order.
        pos_label: The positive class of two.
        average: ``"binary"`` for ``pos_label`` alone, None for each class, or how to combine the
            classes: ``"micro"``, ``"macro"``, ``"weighted"`` or ``"samples"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        zero_division: The value of 0/0: 0, 1, NaN, or ``"warn"`` for 0 with a warning.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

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

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: Which classes to report, and in what order.
        pos_label: The positive class of two.
        average: ``"binary"`` for ``pos_label`` alone, None for each class, or how to combine the
            classes: ``"micro"``, ``"macro"``, ``"weighted"`` or ``"samples"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        zero_division: The value of 0/0: 0, 1, NaN, or ``"warn"`` for 0 with a warning.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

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

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: Which classes to report, and in what order.
        pos_label: The positive class of two.
        average: ``"binary"`` for ``pos_label`` alone, None for each class, or how to combine the
            classes: ``"micro"``, ``"macro"``, ``"weighted"`` or ``"samples"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        zero_division: The value of 0/0: 0, 1, NaN, or ``"warn"`` for 0 with a warning.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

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

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: Which classes to report, and in what order.
        pos_label: The positive class of two.
        average: ``"binary"`` for ``pos_label`` alone, None for each class, or how to combine the
            classes: ``"micro"``, ``"macro"``, ``"weighted"`` or ``"samples"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        zero_division: The value of 0/0: 0, 1, NaN, or ``"warn"`` for 0 with a warning.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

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

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: Which classes to report, and in what order.
        pos_label: The positive class of two.
        average: ``"binary"`` for ``pos_label`` alone, None for each class, or how to combine the
            classes: ``"micro"``, ``"macro"``, ``"weighted"`` or ``"samples"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        zero_division: The value of 0/0: 0, 1, NaN, or ``"warn"`` for 0 with a warning.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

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

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: Which classes to report, and in what order.
        pos_label: The positive class of two.
        average: ``"binary"`` for ``pos_label`` alone, None for each class, or how to combine the
            classes: ``"micro"``, ``"macro"``, ``"weighted"`` or ``"samples"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        zero_division: The value of 0/0: 0, 1, NaN, or ``"warn"`` for 0 with a warning.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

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

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        beta: How many times as much recall counts as precision.
        labels: Which classes to report, and in what order.
        pos_label: The positive class of two.
        average: ``"binary"`` for ``pos_label`` alone, None for each class, or how to combine the
            classes: ``"micro"``, ``"macro"``, ``"weighted"`` or ``"samples"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        zero_division: The value of 0/0: 0, 1, NaN, or ``"warn"`` for 0 with a warning.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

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

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        beta: How many times as much recall counts as precision.
        labels: Which classes to report, and in what order.
        pos_label: The positive class of two.
        average: ``"binary"`` for ``pos_label`` alone, None for each class, or how to combine the
            classes: ``"micro"``, ``"macro"``, ``"weighted"`` or ``"samples"``.
        warn_for: Which scores warn when they are undefined.
        sample_weight: A weight for each row, which counts as that many copies of it.
        zero_division: The value of 0/0: 0, 1, NaN, or ``"warn"`` for 0 with a warning.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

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

    def formula(stats: StatisticValues) -> tuple[Any, ...]:
        counts = by_class and by_class(stats, exact=True)
        return *(score(stats) for score in scores), counts and counts.tp + counts.fn

    return deferred(formula)
