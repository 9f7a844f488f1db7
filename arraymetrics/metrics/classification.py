"""How often predicted labels agree with the true ones, with or without allowing for chance."""

from math import nan
from typing import Any, Literal

from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..inputs import checks
from ..inputs.task import Needs
from ..statistics.counts import ClassCounts, of_other_classes, unignored
from ..statistics.values import Formula, StatisticValues, nonzero
from ..tracing.trace import deferred
from .needs import of_counts


def _share(flags: Array, normalize: bool) -> Array:
    xp = array_namespace(flags)
    return (xp.mean if normalize else xp.sum)(xp.astype(flags, xp.float64))


def _needs_of_kappa(labels: Any, weights: str | None, **_: Any) -> Needs:
    return of_counts(labels)._replace(ordinal=weights is not None and labels is None)


@metric(reads="labels", best="highest")
def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of rows that are predicted right; for multilabel, in every label.

    Without ``normalize``, their number or total weight.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        normalize: If False, the total over the rows in place of the mean.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> accuracy_score([1, 1, 0, 1, 0, 0, 1, 0, 1, 0], [1, 0, 0, 1, 1, 0, 1, 0, 0, 0])
    0.7
    """
    xp = array_namespace(y_true, y_pred)
    right = y_true == y_pred
    right = xp.all(right, axis=-1) if right.ndim > 1 else right
    return _share(right, normalize)


@metric(reads="labels", best="lowest")
def zero_one_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of rows that are predicted wrong; for multilabel, in any label.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        normalize: If False, the total over the rows in place of the mean.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> zero_one_loss([0, 1, 2, 3], [0, 1, 2, 0])
    0.25
    """
    xp = array_namespace(y_true, y_pred)
    wrong = y_true != y_pred
    wrong = xp.any(wrong, axis=-1) if wrong.ndim > 1 else wrong
    return _share(wrong, normalize)


@metric(reads="labels", best="lowest")
def hamming_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of labels that are predicted wrong. Each label of a multilabel row counts.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> hamming_loss([[0, 1], [1, 1]], [[0, 1], [0, 1]])
    0.25
    """
    return _share(y_true != y_pred, normalize=True)


@metric(reads="labels", best="highest", needs=of_counts, cellwise=False)
def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    adjusted: bool = False,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The mean recall of the classes in ``y_true``. ``adjusted`` rescales it so that chance is 0.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        sample_weight: A weight for each row, which counts as that many copies of it.
        adjusted: Whether to rescale the score so that chance is 0.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> balanced_accuracy_score([0, 0, 0, 0, 1], [0, 0, 0, 0, 0])
    0.5
    """
    rows = y_true.rows
    by_class = ClassCounts(rows, None)
    counts, counted = by_class.per_class(), unignored(rows, by_class.classes)

    def formula(stats: StatisticValues) -> Array:
        xp, (tp, fp, _, fn) = stats.xp, counts(stats)
        support = tp + fn
        only_predicted = (support == 0) & (fp > 0)
        if counted is not None:
            only_predicted = only_predicted & counted
        stats.advise(only_predicted, "y_pred has classes that y_true does not.")
        recalls, classes = xp.sum(stats.divide(tp, support, 0.0), -1), xp.sum(support > 0, -1)
        if not adjusted:
            return recalls / classes
        stats.warn(classes == 1, "y_true has one class, so there is no chance level to adjust by.")
        return xp.where(classes > 1, (recalls - 1) / (classes - 1), nan)

    return deferred(formula)


@metric(reads="labels", best="highest", needs=of_counts, cellwise=False)
def matthews_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The correlation of true and predicted classes, from -1 to 1. It is 0 if either is constant.

    For two classes, ``(tp * tn - fp * fn) / sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))``.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(matthews_corrcoef([1, 1, 0, 0], [1, 0, 0, 0]), 4)
    0.5774
    """
    rows = y_true.rows
    counts = ClassCounts(rows, None).per_class(negatives=True)

    def formula(stats: StatisticValues) -> Array:
        xp, weight = stats.xp, rows.total_weight(stats)[..., None]
        tp, fp, tn, fn = (x / weight for x in counts(stats))
        true_deviation = xp.sum((tp + fn) * (tn + fp), -1) ** 0.5
        predicted_deviation = xp.sum((tp + fp) * (tn + fn), -1) ** 0.5
        score = stats.divide(
            xp.sum(tp * tn - fp * fn, -1), true_deviation * predicted_deviation, 0.0
        )
        return xp.maximum(xp.minimum(score, 1.0), -1.0)

    return deferred(formula)


@metric(
    reads="labels",
    best="highest",
    needs=_needs_of_kappa,
    cellwise=False,
    aliases={"y_true": "y1", "y_pred": "y2"},
)
def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    weights: Literal["linear", "quadratic"] | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = float("nan"),
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """One minus the disagreement of two raters over what chance would give.

    ``weights`` counts a disagreement by how far apart the two classes are in order, or its square.
    The order is that of ``labels``, of ordered categories, or of ``range(num_classes)``, absent
    classes included; otherwise it is the sorted order of the classes that occur.

    Args:
        y1: One rater's labels.
        y2: The other's.
        labels: The classes that count, in their order.
        weights: None, ``"linear"`` or ``"quadratic"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        replace_undefined_by: The value where a divisor is 0.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> cohen_kappa_score([0, 0, 1, 1], [0, 0, 1, 0])
    0.5
    """
    rows = y1.rows
    checks.one_of("weights", weights, (None, "linear", "quadratic"))
    checks.number(
        "replace_undefined_by", replace_undefined_by, "NaN or in [-1, 1]", lambda x: not abs(x) > 1
    )
    counts = ClassCounts(rows, labels, closed=True, ordinal=weights is not None)
    power = 2 if weights == "quadratic" else 1
    disagreements = _disagreements(counts) if weights is None else _distances(counts, power)
    message = f"The raters use one class between them, so kappa is set to {replace_undefined_by}."

    def formula(stats: StatisticValues) -> Array:
        observed, by_chance = disagreements(stats)
        stats.warn(by_chance == 0, message)
        return stats.xp.where(by_chance == 0, replace_undefined_by, 1 - observed / by_chance)

    return deferred(formula)


def _disagreements(counts: ClassCounts) -> Formula:
    per_class, chosen = counts.per_class(), slice(len(counts.classes))

    def read(stats: StatisticValues) -> tuple[Array, Array]:
        xp, (tp, fp, _, fn) = stats.xp, per_class(stats)
        first, second = (tp + fn)[..., chosen], (tp + fp)[..., chosen]
        share = first / nonzero(xp, xp.sum(first, -1))[..., None]
        return xp.sum(fn[..., chosen], -1), xp.sum(share * of_other_classes(stats, second), -1)

    return read


def _distances(counts: ClassCounts, power: int) -> Formula:
    table, size = counts.matrix(), len(counts.classes)
    occurring = None if counts.are_declared else counts.occurring()

    def read(stats: StatisticValues) -> tuple[Array, Array]:
        xp, matrix = stats.xp, table(stats)[..., :size, :size]
        place = xp.arange(size)
        if occurring is not None:  # Some rows alone, such as a group's, may lack a class.
            place = xp.cumulative_sum(occurring(stats) * 1, axis=-1)
        cost = xp.abs(place[..., :, None] - place[..., None, :]) ** power
        first, second = xp.sum(matrix, -1), xp.sum(matrix, -2)
        share = first / nonzero(xp, xp.sum(first, -1))[..., None]
        by_chance = xp.sum(share * xp.sum(cost * second[..., None, :], -1), -1)
        return xp.sum(cost * matrix, (-2, -1)), by_chance

    return read
