"""Curves over all the thresholds of a binary score. A row is positive at or above a threshold.

Without ``pos_label``, the labels must be 0 and 1, or -1 and 1. With it, all others are negative.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from .._typing import Array, ArrayLike, Result
from ..backends import Backend
from ..core.decorator import metric
from ..inputs.task import Known, Needs
from ..statistics import predictions
from ..statistics.labels import require_one_class_per_row, truth
from ..statistics.positives import equals
from ..statistics.ranking import ranking
from ..statistics.rows import Rows
from ..statistics.values import StatisticValues, nonzero
from ..tracing.trace import deferred


def _needs(pos_label: Any, **_: Any) -> Needs:
    return Needs("scores", Known.TWO if pos_label is None else Known.NOTHING, None, pos_label)


_curve = metric(cellwise=False, keeps_rows=True, result="curve", needs=_needs, smooth=False)


def _thresholds(rows: Rows, pos_label: Any) -> Callable[..., tuple[Backend, Array, Array, Array]]:
    """Reads true positives, false positives and thresholds, from the highest threshold down."""
    require_one_class_per_row(rows, "a curve")
    score, classes = predictions.scores(rows), rows.classes
    pos_label = rows.schema.task.options.pos_label if pos_label is None else pos_label
    if pos_label is None and len(classes.columns or ()) <= 2:
        classes.require_usual()
    if pos_label is None or score.shape:
        score, positive = predictions.binary_problem(rows, 1 if pos_label is None else pos_label)
    else:
        positive = equals(rows, truth(rows), classes.code(pos_label))
    ranked = ranking(rows, score, positive)
    return lambda stats, **side: (stats.rows.backend, *ranked.curve(stats.rows, **side))


def _without_inner(backend: Backend, needless: Array, *arrays: Array) -> list[Array]:
    """Drops the points between the first and the last that are marked as needless."""
    end = ~backend.zeros((1,), backend.xp.bool)
    kept = backend.xp.nonzero(backend.xp.concat([end, ~needless, end]))[0]
    return [backend.lookup(x, kept) for x in arrays]


def _level(tp: Array) -> Array:
    return tp[2:] == tp[:-2]


def _after(backend: Backend, first: float, x: Array) -> Array:
    xp, real = backend.xp, backend.real
    return xp.concat([backend.asarray([first], real), xp.astype(x, real, copy=False)])


def _from_infinity(backend: Backend, tp: Array, fp: Array, thresholds: Array) -> list[Array]:
    """With a first threshold that no row reaches."""
    return [_after(backend, 0, tp), _after(backend, 0, fp), _after(backend, inf, thresholds)]


@_curve
def confusion_matrix_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> tuple[Result, Result, Result, Result, Result]:
    """``tn, fp, fn, tp`` at each distinct score, and those scores, from the highest down.

    Args:
        y_true: The true labels.
        y_score: A score for each row, or for each class; higher means likelier.
        pos_label: The positive class, which a single score is for.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    >>> confusion_matrix_at_thresholds([0, 1, 1], [0.1, 0.4, 0.8])[3]
    array([1., 2., 2.])
    """
    curve, is_weighted = _thresholds(y_true.rows, pos_label), y_true.rows.has("sample_weight")

    def formula(stats: StatisticValues) -> tuple[Array, ...]:
        _, tp, fp, thresholds = curve(stats)
        if not is_weighted:
            return fp[-1] - fp, fp, tp[-1] - tp, tp, thresholds
        _, fn, tn, _ = curve(stats, below=True)  # Subtracting would cancel their digits.
        return tn, fp, fn, tp, thresholds

    return deferred(formula)


@_curve
def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> tuple[Result, Result, Result]:
    """False and true positive rates, and their thresholds, from infinity down.

    ``drop_intermediate`` leaves out points that lie midway between their neighbours.

    Args:
        y_true: The true labels.
        y_score: A score for each row, or for each class; higher means likelier.
        pos_label: The positive class, which a single score is for.
        sample_weight: A weight for each row, which counts as that many copies of it.
        drop_intermediate: Whether to leave out points that do not change the curve's shape.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    >>> roc_curve([0, 1, 0, 1], [0.2, 0.5, 0.5, 0.9])
    (array([0. , 0. , 0.5, 1. ]), array([0. , 0.5, 1. , 1. ]), array([inf, 0.9, 0.5, 0.2]))
    """
    curve = _thresholds(y_true.rows, pos_label)

    def midway(x: Array) -> Array:
        steps = x[1:] - x[:-1]
        return steps[1:] == steps[:-1]

    def formula(stats: StatisticValues) -> tuple[Array, ...]:
        backend, tp, fp, thresholds = curve(stats)
        if drop_intermediate and tp.shape[0] > 2:
            needless = midway(tp) & midway(fp)
            tp, fp, thresholds = _without_inner(backend, needless, tp, fp, thresholds)
        positives, negatives = float(tp[-1]), float(fp[-1])
        stats.warn(not negatives, "y_true has no negatives, so the false positive rate is NaN.")
        stats.warn(not positives, "y_true has no positives, so the true positive rate is NaN.")
        tp, fp, thresholds = _from_infinity(backend, tp, fp, thresholds)
        return fp / fp[-1], tp / tp[-1], thresholds

    return deferred(formula)


@_curve
def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> tuple[Result, Result, Result]:
    """Precision and recall at rising thresholds, then a last point (1, 0) that has no threshold.

    ``drop_intermediate`` leaves out points with the same recall as both their neighbours.

    Args:
        y_true: The true labels.
        y_score: A score for each row, or for each class; higher means likelier.
        pos_label: The positive class, which a single score is for.
        sample_weight: A weight for each row, which counts as that many copies of it.
        drop_intermediate: Whether to leave out points that do not change the curve's shape.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    >>> precision_recall_curve([0, 1], [0.2, 0.9])
    (array([0.5, 1. , 1. ]), array([1., 1., 0.]), array([0.2, 0.9]))
    """
    curve = _thresholds(y_true.rows, pos_label)

    def formula(stats: StatisticValues) -> tuple[Array, ...]:
        backend, tp, fp, thresholds = curve(stats)
        if drop_intermediate and tp.shape[0] > 2:
            tp, fp, thresholds = _without_inner(backend, _level(tp), tp, fp, thresholds)
        xp, none = backend.xp, float(tp[-1]) == 0
        stats.warn(none, "y_true has no positives, so recall is 1 throughout.", UserWarning)
        precision, recall = tp / nonzero(xp, tp + fp), xp.ones_like(tp) if none else tp / tp[-1]
        falling = _after(backend, 1, precision), _after(backend, 0, recall), thresholds
        return tuple(map(xp.flip, falling))

    return deferred(formula)


@_curve
def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    *,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> tuple[Result, Result, Result]:
    """False positive and false negative rates at rising thresholds, for as long as they trade off.

    Args:
        y_true: The true labels.
        y_score: A score for each row, or for each class; higher means likelier.
        pos_label: The positive class, which a single score is for.
        sample_weight: A weight for each row, which counts as that many copies of it.
        drop_intermediate: Whether to leave out points that do not change the curve's shape.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    >>> det_curve([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.9])
    (array([0.5, 0.5, 0. ]), array([0. , 0.5, 0.5]), array([0.4, 0.5, 0.9]))
    """
    curve = _thresholds(y_true.rows, pos_label)

    def formula(stats: StatisticValues) -> tuple[Array, ...]:
        backend, tp, fp, thresholds = curve(stats)
        xp, positives, negatives = backend.xp, tp[-1], fp[-1]
        if stats.live is None and not (positives > 0 and negatives > 0):
            raise ValueError("y_true has one class, but a DET curve needs positives and negatives")
        tp, fp, thresholds = _from_infinity(backend, tp, fp, thresholds)
        if drop_intermediate and tp.shape[0] > 2:
            tp, fp, thresholds = _without_inner(backend, _level(tp), tp, fp, thresholds)
        span = slice(int(xp.count_nonzero(fp == 0)) - 1, int(xp.count_nonzero(tp < positives)) + 1)
        falling = fp[span] / negatives, (positives - tp[span]) / positives, thresholds[span]
        return tuple(map(xp.flip, falling))

    return deferred(formula)
