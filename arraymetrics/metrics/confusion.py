"""Counts of right and wrong predictions."""

from collections.abc import Callable, Mapping
from math import isnan
from typing import Any, Literal

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..graph import symbolic
from ..graph.program import MASK
from ..graph.terms import BOOL
from ..inputs import checks
from ..inputs.task import Known, Needs
from ..statistics.counts import (
    BinaryCounts,
    ClassCounts,
    ConfusionCounts,
    CountsByClass,
    has_two_classes,
    per_row_counts,
)
from ..statistics.labels import require_one_class_per_row
from ..statistics.rows import Rows
from ..statistics.values import Formula, StatisticValues
from ..tracing.trace import deferred
from .needs import of_counts
from .ratios import binary_counts


@metric(reads="labels", needs=of_counts)
def confusion_counts(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Literal["auto", "binary", "micro"] | None = "auto",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> ConfusionCounts:
    """True positives, false positives, true negatives and false negatives.

    ``average="binary"`` counts for ``pos_label``; ``None`` for each class against the rest, or each
    multilabel column; ``"micro"`` adds those up. ``"auto"`` is ``"binary"`` for two classes without
    ``labels``, and otherwise ``None``.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: Which classes to report, and in what order.
        pos_label: The positive class of two.
        average: ``"auto"``, ``"binary"``, ``"micro"`` or None.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    >>> confusion_counts([1, 1, 0, 1, 0, 0, 1, 0, 1, 0], [1, 0, 0, 1, 1, 0, 1, 0, 0, 0])
    ConfusionCounts(tp=3, fp=1, tn=4, fn=2)
    """
    rows = y_true.rows
    checks.one_of("average", average, ("auto", "binary", "micro", None))
    if average == "auto" and labels is None and not rows.multilabel:
        average = "binary" if has_two_classes(rows) else None
    counts: Callable[..., ConfusionCounts]
    if average == "binary":
        counts = binary_counts(rows, pos_label, negatives=True)
    else:
        by_class = CountsByClass(rows, labels, negatives=True)
        counts = by_class.pooled() if average == "micro" else by_class
    return deferred(lambda stats: counts(stats, exact=True))


@metric(reads="labels", needs=of_counts, cellwise=False)
def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """How many rows of each true class (down) were predicted as each class (across).

    ``normalize`` divides by the totals of the true classes, of the predicted ones, or of all.
    At most 8,192 classes.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: Which classes to report, and in what order.
        sample_weight: A weight for each row, which counts as that many copies of it.
        normalize: ``"true"``, ``"pred"``, ``"all"``, or None for counts.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    >>> confusion_matrix(["cat", "dog", "dog"], ["cat", "cat", "dog"])
    array([[1, 0],
           [1, 1]])
    """
    rows = y_true.rows
    axes = {"true": -1, "pred": -2, "all": (-2, -1)}
    checks.one_of("normalize", normalize, (None, *axes))
    counts = ClassCounts(rows, labels)
    table, size = counts.matrix(), len(counts.classes)
    seen = counts.matrix(weighted=False) if labels and rows.schema.shows_all_rows else None

    def formula(stats: StatisticValues) -> Array:
        if size == 1 and labels is None:
            stats.warn(True, "Only one class occurs; name the others with labels=.", UserWarning)
        if seen is not None and not seen(stats)[..., :size, :].any():
            raise ValueError("none of labels occurs in y_true; check their spelling and type")
        if normalize is None:
            return table.counts(stats)[..., :size, :size]
        matrix = table(stats)[..., :size, :size]
        return stats.divide(matrix, stats.xp.sum(matrix, axes[normalize], keepdims=True), 0.0)

    return deferred(formula)


@metric(
    reads="labels",
    needs=of_counts,
    keeps_rows=lambda samplewise, **_: samplewise,
    result=lambda samplewise, **_: "per row" if samplewise else "fixed",
)
def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    samplewise: bool = False,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """``[[tn, fp], [fn, tp]]`` for each class or label; with ``samplewise``, for each row.

    A masked row's own matrix is all zeros.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        sample_weight: A weight for each row, which counts as that many copies of it.
        labels: Which classes to report, and in what order.
        samplewise: Whether to give a matrix for each row, and not for each label.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    >>> multilabel_confusion_matrix([[1, 0], [1, 1]], [[1, 1], [0, 1]])[0]
    array([[0, 0],
           [1, 1]])
    """
    if samplewise:
        return _row_matrices(y_true.rows, labels)
    counts = CountsByClass(y_true.rows, labels, negatives=True)
    return lambda stats: _matrices(stats.xp, counts(stats, exact=True))


def _matrices(xp: Any, counts: ConfusionCounts) -> Array:
    tp, fp, tn, fn = counts
    return xp.reshape(xp.stack([tn, fp, fn, tp], axis=-1), (*tp.shape, 2, 2))


def _row_matrices(rows: Rows, labels: ArrayLike | None) -> Formula:
    terms = list(per_row_counts(rows, labels))
    if rows.weight is not None:
        terms = [x * rows.column("sample_weight") for x in terms]
    if rows.has(MASK):
        terms = [symbolic.where(rows.column(MASK).astype(BOOL), x, 0) for x in terms]

    def formula(stats: StatisticValues) -> Array:
        backend = stats.rows.backend
        return _matrices(backend.xp, ConfusionCounts(*backend.evaluate(terms, stats.rows.given)))

    return deferred(formula)


def _needs_of_ratios(labels: Any, pos_label: Any, **_: Any) -> Needs:
    if labels is None:
        return Needs("labels", Known.TWO, None, pos_label)
    return Needs("labels", Known.NOTHING, labels, labels[-1] if labels else None)


@metric(reads="labels", needs=_needs_of_ratios, cellwise=False)
def class_likelihood_ratios(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float | Mapping[str, float] = float("nan"),
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    pos_label: Any = None,
) -> tuple[Result, Result]:
    """LR+, ``sensitivity / (1 - specificity)``, and LR-, ``(1 - sensitivity) / specificity``.

    The positive class is the second of ``labels``, or ``pos_label``, or else the greater one. A
    ratio whose divisor is 0 becomes ``replace_undefined_by``: NaN, 1, or a dict with the keys
    ``"LR+"`` and ``"LR-"``.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: The negative class and the positive one.
        sample_weight: A weight for each row, which counts as that many copies of it.
        replace_undefined_by: The value where a divisor is 0.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        pos_label: The positive class of two.

    >>> class_likelihood_ratios([1, 1, 0, 0, 0, 0], [1, 0, 1, 0, 0, 0])
    (2.0, 0.6666666666666666)
    """
    rows = y_true.rows
    option, plus, minus = "replace_undefined_by", replace_undefined_by, replace_undefined_by
    if isinstance(replace_undefined_by, tuple):  # The sorted items of a dict.
        checks.one_of(f"the keys of {option}", tuple(dict(replace_undefined_by)), [("LR+", "LR-")])
        plus, minus = dict(replace_undefined_by).values()
    checks.number(f"{option} for LR+", plus, "NaN or at least 1", lambda x: isnan(x) or x >= 1)
    checks.number(f"{option} for LR-", minus, "NaN or in [0, 1]", lambda x: isnan(x) or 0 <= x <= 1)
    require_one_class_per_row(rows, "class_likelihood_ratios")
    if labels is not None and len(labels) != 2:
        raise ValueError(f"likelihood ratios need two classes, but labels has {len(labels)}")
    positive = pos_label if labels is None else labels[1]
    counts = BinaryCounts(rows, positive, "Likelihood ratios need two.", labels)

    def formula(stats: StatisticValues) -> tuple[Array, Array]:
        xp, (tp, fp, tn, fn) = stats.xp, counts(stats)
        stats.warn(tp + fn == 0, "y_true has no positives, so both ratios are undefined.")
        stats.warn(fp == 0, f"There are no false positives, so LR+ is set to {plus}.")
        stats.warn(tn == 0, f"There are no true negatives, so LR- is set to {minus}.")
        odds = (tn + fp) / (tp + fn)
        return xp.where(fp == 0, plus, tp / fp * odds), xp.where(tn == 0, minus, fn / tn * odds)

    return deferred(formula)
