"""Areas under the ROC and precision-recall curves.

``y_score`` has one score for each row, for the positive class; or a column for each class, in
sorted order, or for each multilabel column. Columns are combined by ``average``: ``None``,
``"macro"``, ``"weighted"`` by positives, ``"micro"`` as one long column, or ``"samples"``, which
ranks within each row.

The areas are exact. With ``bins``, scores in one of that many bins count as tied, and a stream's
state has a fixed size.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._typing import Array, ArrayLike, Namespace, Result
from .._warnings import UndefinedMetricWarning
from ..core.decorator import metric
from ..graph import symbolic
from ..graph.terms import Term
from ..inputs import checks
from ..inputs.errors import Cause
from ..inputs.limits import MOST_BINS
from ..statistics import predictions
from ..statistics.areas import Height, Steps
from ..statistics.binned import BinnedRanking
from ..statistics.counts import unignored
from ..statistics.labels import indicator, spelling, spelling_of_problem, sums_to_one, true_column
from ..statistics.order import balanced_weights
from ..statistics.queries import queries_of
from ..statistics.ranking import Ranking, mean_within_row, means_by_query, ranking
from ..statistics.rows import Rows
from ..statistics.values import Formula, StatisticValues, nonzero

Average: TypeAlias = Literal["micro", "macro", "weighted", "samples"] | None

_LOOSEST_BOUND = 0.01
_AREA: dict[str, Any] = {"keeps_rows": lambda bins, **_: bins is None, "smooth": False}


def share_below(xp: Namespace, steps: Steps) -> Array:
    """The share of negatives that a score beats, with ties counted half."""
    return 1 - (steps.fp + steps.fp_above) / (2 * steps.negatives)


def _share_tied(xp: Namespace, steps: Steps) -> Array:
    return (steps.fp - steps.fp_above) / (2 * steps.negatives)


def _partial_area(xp: Namespace, steps: Steps, max_fpr: float) -> Array:
    """The width of the ROC curve right of this step and left of ``max_fpr``, rescaled (McClish)."""
    start, end = (max_fpr - x / steps.negatives for x in (steps.fp_above, steps.fp))
    start_inside = (start + xp.abs(start)) / 2
    width = xp.where(end >= 0, (start + end) / 2, start_inside**2 / (2 * nonzero(xp, start - end)))
    chance = max_fpr**2 / 2
    return (1 + (width - chance) / (max_fpr - chance)) / 2


def precision(xp: Namespace, steps: Steps) -> Array:
    return steps.tp / nonzero(xp, steps.tp + steps.fp)


class _Area(NamedTuple):
    height: Height
    needs_negatives: bool
    fill: float
    message: str
    category: type[Warning]


def _roc(function: Callable[..., Array], *options: Any) -> _Area:
    message = "ROC AUC needs both positives and negatives in y_true, so it is NaN."
    return _Area(Height(function, options), True, float("nan"), message, UndefinedMetricWarning)


_PRECISION = _Area(
    Height(precision),
    False,
    0.0,
    "y_true has no positives, so average precision is 0.",
    UserWarning,
)


@metric(
    best="highest",
    smooth=False,
    optional=("queries",),
    keeps_rows=lambda bins, queries, **_: bins is None or bool(queries),
    row_ndim=lambda queries, **_: 0 if queries else None,
)
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    average: Average = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: ArrayLike | None = None,
    bins: int | None = None,
    queries: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    pos_label: Any = None,
) -> Result:
    """The chance that a random positive scores above a random negative, with ties counted half.

    A single score is for ``pos_label``, or the greater class. More classes need probabilities or
    ``logits``, and ``multi_class``: ``"ovr"`` for each class against the rest, ``"ovo"`` for each
    pair. ``max_fpr`` keeps the curve up to that false positive rate, rescaled so that chance is
    still 0.5.

    Args:
        y_true: The true labels.
        y_score: A score for each row, or for each class; higher means likelier.
        average: None for each class, or how to combine the classes: ``"micro"``, ``"macro"``,
            ``"weighted"`` or ``"samples"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        max_fpr: The false positive rate at which to cut the curve.
        multi_class: For more than two classes, ``"ovr"`` or ``"ovo"``.
        labels: Every class, sorted, as the columns of the scores then are.
        bins: Ranks the scores in so many bins: approximate, with a state of fixed size.
        queries: Each row's query or user, for the plain mean of the AUCs of those that have both
            classes. Beside padded (queries, documents) input, one id for each query will do.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        pos_label: The positive class, which a single score is for.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

    >>> roc_auc_score([0, 1, 0, 1], [0.2, 0.5, 0.5, 0.9])
    0.875
    """
    rows = y_true.rows
    area = _roc(share_below)
    if max_fpr not in (None, 1):
        checks.number("max_fpr", max_fpr, "in (0, 1]", lambda x: 0 < x <= 1)
        if _is_multiclass(rows):
            raise ValueError("max_fpr applies to binary and multilabel input, not to multiclass")
        area = _roc(_partial_area, max_fpr)
    if queries is not None:
        return _by_query(rows, area, pos_label, bins)
    return _roc_area(rows, area, average, multi_class, pos_label, labels, bins)


@metric(best="lowest", **_AREA)
def roc_auc_error_bound(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    bins: int = 4096,
    average: Average = "macro",
    sample_weight: ArrayLike | None = None,
    multi_class: Literal["raise", "ovr"] = "raise",
    labels: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    pos_label: Any = None,
) -> Result:
    """The most by which ``roc_auc_score`` with these ``bins`` can differ from the exact one.

    It is half the share of positive-negative pairs that fall in one bin. In a set it reads the
    same histogram as the binned AUC.

    Args:
        y_true: The true labels.
        y_score: A score for each row, or for each class; higher means likelier.
        bins: The number of bins whose error to bound.
        average: None for each class, or how to combine the classes: ``"micro"``, ``"macro"``,
            ``"weighted"`` or ``"samples"``.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multi_class: For more than two classes, ``"ovr"`` or ``"ovo"``.
        labels: Every class, sorted, as the columns of the scores then are.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        pos_label: The positive class, which a single score is for.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

    >>> roc_auc_error_bound([0, 1, 0, 1], [0.2, 0.5, 0.5001, 0.9], bins=1)
    0.5
    """
    rows = y_true.rows
    checks.integer("bins", bins, 1, MOST_BINS)
    return _roc_area(rows, _roc(_share_tied), average, multi_class, pos_label, labels, bins)


@metric(best="highest", **_AREA)
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    average: Average = "macro",
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    bins: int | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The mean, over the positives, of the precision at each one's score. Nothing is interpolated.

    Args:
        y_true: The true labels.
        y_score: A score for each row, or for each class; higher means likelier.
        average: None for each class, or how to combine the classes: ``"micro"``, ``"macro"``,
            ``"weighted"`` or ``"samples"``.
        pos_label: The positive class, which a single score is for.
        sample_weight: A weight for each row, which counts as that many copies of it.
        labels: Every class, sorted, as the columns of the scores then are.
        bins: Ranks the scores in so many bins: approximate, with a state of fixed size.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library. With ``average=None``, one for each
        class.

    >>> round(average_precision_score([1, 0, 1, 0], [0.9, 0.5, 0.5, 0.3]), 4)
    0.8333
    """
    rows = y_true.rows
    if pos_label != 1 and (rows.multilabel or _is_multiclass(rows)):
        raise ValueError("pos_label applies to binary input; here each column has its own positive")
    return _averaged(rows, _PRECISION, average, pos_label, labels, bins)


def _is_multiclass(rows: Rows) -> bool:
    return not rows.multilabel and sum(rows.column(predictions.source_of(rows, "scores")).shape) > 2


def _roc_area(
    rows: Rows,
    area: _Area,
    average: Average,
    multi_class: str,
    pos_label: Any,
    labels: ArrayLike | None,
    bins: int | None,
) -> Formula:
    checks.one_of("multi_class", multi_class, ("raise", "ovr", "ovo"))
    if _is_multiclass(rows):
        checks.one_of("multi_class, with more than two classes,", multi_class, ("ovr", "ovo"))
        allowed = ("macro", "weighted", *(("micro", None) if multi_class == "ovr" else ()))
        checks.one_of(f"average, with multi_class={multi_class!r},", average, allowed)
        if (source := predictions.source_of(rows, "scores")) != "logits":
            rows.require(sums_to_one(rows.real(source, finite=False)), source, Cause.NOT_NORMALISED)
        if multi_class == "ovo":
            if bins is not None:
                raise ValueError("bins= applies to multi_class='ovr', not to 'ovo'")
            return _one_against_one(rows, area, average)
    return _averaged(rows, area, average, pos_label, labels, bins)


def _one_against_rest(rows: Rows) -> tuple[Term, Term]:
    source, column = predictions.source_of(rows, "scores"), true_column(rows)
    return column, rows.graph.constant(np.arange(rows.column(source).shape[0])) == column[..., None]


def _averaged(
    rows: Rows,
    area: _Area,
    average: Average,
    pos_label: Any,
    labels: ArrayLike | None,
    bins: int | None,
) -> Formula:
    checks.one_of("average", average, ("micro", "macro", "weighted", "samples", None))
    source, multiclass = predictions.source_of(rows, "scores"), _is_multiclass(rows)
    if rows.multilabel:
        score, positive = predictions.scores(rows), indicator(rows, "y_true")
    elif multiclass:
        score, (column, positive) = predictions.class_scores(rows), _one_against_rest(rows)
    else:
        score, positive = predictions.binary_problem(rows, pos_label)
    if score.shape and average == "samples":
        return _over_rows(rows, area, score, positive)
    pooled = average == "micro" and bool(score.shape)
    ranked: Ranking | BinnedRanking
    if bins is None:
        ranked = ranking(rows, score, positive, pooled=pooled)
    else:
        checks.integer("bins", bins, 1, MOST_BINS)
        # Where the positive class is plain, AUC shares its histogram with average precision.
        positive_class = rows.classes.settled_positive(pos_label, labels)
        name = f"{source} for {spelling_of_problem(labels, positive_class)}"
        ranked = BinnedRanking(rows, name, score, positive, bins, pooled=pooled)
    counted = None
    if multiclass and not pooled and average is not None:
        counted = _counted_classes(rows, column, labels)

    def combined(area: _Area, *, quiet: bool = False) -> Formula:
        by_column = _filled(area, ranked, quiet=quiet)
        if pooled or not score.shape or average is None:
            return by_column
        return partial(_mean_of_columns, ranked, by_column, counted, average == "weighted")

    value = combined(area)
    if bins is None or area.height.function is _share_tied:
        return value
    bound = combined(_roc(_share_tied), quiet=True)
    message = (
        f"With bins={bins}, so many scores share a bin that ROC AUC may be off by over "
        f"{_LOOSEST_BOUND}. Raise bins=, or leave it out for the exact value."
    )

    def formula(stats: StatisticValues) -> Array:
        if stats.warns:
            stats.advise(bound(stats) > _LOOSEST_BOUND, message)
        return value(stats)

    return formula


def _counted_classes(rows: Rows, column: Term, labels: ArrayLike | None) -> Formula:
    """A class that never occurs stays out of a mean, unless ``labels`` has asked for it."""
    classes = rows.classes.columns or ()
    if labels is None:
        seen = rows.histogram("rows of each class", column, (len(classes),), weighted=False)
        return lambda stats: seen(stats) > 0
    flags = unignored(rows, classes)
    return lambda stats: True if flags is None else flags


def _mean_of_columns(
    ranked: Ranking | BinnedRanking,
    by_column: Callable[..., Array],
    classes: Formula | None,
    weighted: bool,
    stats: StatisticValues,
) -> Array:
    xp, positives = stats.xp, ranked.positives(stats)
    counted = (positives if weighted else positives + ranked.negatives(stats)) > 0
    counted = counted if classes is None else counted & classes(stats)
    weights = positives if weighted else counted
    areas = xp.where(counted, by_column(stats, counted), 0.0)
    return stats.divide(xp.sum(areas * weights, -1), xp.sum(weights, -1), 0.0)


def _filled(
    area: _Area, ranked: Ranking | BinnedRanking, *, quiet: bool = False
) -> Callable[..., Array]:
    mean = ranked.mean(area.height)

    def read(stats: StatisticValues, counted: Array = True) -> Array:
        undefined = ranked.positives(stats) == 0
        if area.needs_negatives:
            undefined = undefined | (ranked.negatives(stats) == 0)
        if not quiet:
            stats.warn(undefined & counted, area.message, area.category)
        return stats.xp.where(undefined, area.fill, mean(stats))

    return read


def _over_rows(rows: Rows, area: _Area, score: Term, positive: Term) -> Formula:
    name = f"{area.height.function.__name__}{area.height.options} within rows"
    lacking = ~symbolic.any(positive, axis=-1)
    if area.needs_negatives:
        lacking = lacking | ~symbolic.any(rows.in_cells(~positive, False), axis=-1)
    undefined = rows.sum(f"rows without {name}", lacking)
    mean = rows.mean(name, mean_within_row(rows, score, positive, area.height))

    def formula(stats: StatisticValues) -> Array:
        stats.warn(undefined(stats) > 0, area.message, area.category)
        return mean(stats) + stats.xp.where(undefined(stats) > 0, area.fill, 0.0)

    return formula


def _by_query(rows: Rows, area: _Area, pos_label: Any, bins: int | None) -> Formula:
    if bins is not None or rows.schema.task.options.multilabel:
        raise ValueError(
            "with queries=, ROC AUC is exact and binary; leave out bins= and multilabel="
        )
    score, positive = predictions.binary_problem(rows, pos_label)
    positives, negatives, areas = means_by_query(rows, score, positive, area.height)
    counted = queries_of(rows).is_first & (positives > 0) & (negatives > 0)
    name = f"{area.height.options} for {spelling(pos_label)}"
    total = rows.sum(
        f"areas of queries {name}", symbolic.where(counted, areas, 0.0), weighted=False
    )
    count = rows.sum(f"queries with both classes {name}", counted, weighted=False)

    def formula(stats: StatisticValues) -> Array:
        stats.warn(count(stats) == 0, "No query has both positives and negatives, so AUC is NaN.")
        return stats.divide(total(stats), count(stats), area.fill)

    return formula


def _one_against_one(rows: Rows, area: _Area, average: Average) -> Formula:
    """A class's mean AUC against each other one is its AUC against the rest, once every class has
    been given the same total weight. So K rankings serve for all the pairs."""
    score, (column, positive) = predictions.class_scores(rows), _one_against_rest(rows)
    weight = balanced_weights(rows, column, score.shape[0])
    balanced = ranking(rows, score, positive, weight[..., None])
    against_each = _filled(area, balanced)
    plain = ranking(rows, score, positive) if average == "weighted" else None
    against_rest = None if plain is None else plain.mean(area.height)

    def formula(stats: StatisticValues) -> Array:
        xp, occurs = stats.xp, balanced.positives(stats) > 0
        classes, areas = xp.sum(occurs, -1), xp.where(occurs, against_each(stats, occurs), 0.0)
        if plain is None or against_rest is None:
            return xp.sum(areas, -1) / classes
        # A pair counts by the weight of its two classes; these are the two halves of that sum.
        own = xp.sum(plain.positives(stats) * areas, -1)
        others = xp.sum(plain.negatives(stats) * against_rest(stats), -1) / (classes - 1)
        return (own + others) / (2 * rows.total_weight(stats))

    return formula
