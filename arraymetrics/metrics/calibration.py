"""Whether predicted probabilities match how often the events happen."""

from typing import Any, Literal

import numpy as np

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..graph import symbolic as xp
from ..graph.terms import INDEX, Term
from ..inputs import checks
from ..inputs.limits import MOST_BINS
from ..statistics import predictions
from ..statistics.labels import require_one_class_per_row, spelling_of_problem, true_column
from ..statistics.order import cut_points
from ..statistics.rows import Rows
from ..statistics.values import Formula, StatisticValues
from ..tracing.trace import deferred

_BIASED = (
    "noise alone makes it positive, and more so in a resample, so that an interval would never "
    "reach the 0 of a calibrated model. Use brier_score_loss or log_loss"
)


@metric(best="lowest", cellwise=False, no_interval=_BIASED)
def calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    n_bins: int = 15,
    norm: Literal["l1", "l2", "max"] = "l1",
    pos_label: Any = None,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The gap between mean probability and observed frequency, over ``n_bins`` equal bins.

    ``"l1"`` is the mean gap by weight (the expected calibration error), ``"l2"`` its root mean
    square, and ``"max"`` the largest. With a column for each class, the event is ``pos_label``, or
    without one that the likeliest class is right. A probability on the edge between two bins goes
    to the lower.

    Args:
        y_true: The true labels.
        y_proba: The probability of the positive class, or of each class.
        n_bins: How many bins to divide the probabilities into.
        norm: ``"l1"``, ``"l2"`` or ``"max"``.
        pos_label: The positive class, which a single score is for.
        labels: Every class, sorted, as the columns of the scores then are.
        sample_weight: A weight for each row, which counts as that many copies of it.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> calibration_error([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75], n_bins=2)
    0.25
    """
    rows = y_true.rows
    checks.one_of("norm", norm, ("l1", "l2", "max"))
    bins = _bins(rows, n_bins, "uniform", pos_label, labels)

    def formula(stats: StatisticValues) -> Array:
        xp, (weight, happened, predicted) = stats.xp, bins(stats)
        gap = stats.divide(stats.backend.magnitude(happened - predicted), weight, 0.0)
        if norm == "max":
            return xp.max(gap, axis=-1)
        mean = xp.sum(weight * (gap if norm == "l1" else gap * gap), axis=-1) / xp.sum(
            weight, axis=-1
        )
        return mean if norm == "l1" else stats.root(mean)

    return deferred(formula)


@metric(
    cellwise=False,
    keeps_rows=lambda strategy, **_: strategy == "quantile",
    result="report",
    aliases={"y_proba": "y_prob"},
    smooth=False,
)
def calibration_curve(
    y_true: ArrayLike,
    y_prob: ArrayLike | None = None,
    *,
    pos_label: Any = None,
    n_bins: int = 5,
    strategy: Literal["uniform", "quantile"] = "uniform",
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> tuple[Result, Result]:
    """The observed frequency and the mean probability in each bin that is not empty.

    Bins are of equal width, or with ``"quantile"`` hold equal weight. The events are those of
    ``calibration_error``.

    Args:
        y_true: The true labels.
        y_prob: The probability of the positive class, or of each class.
        pos_label: The positive class, which a single score is for.
        n_bins: How many bins to divide the probabilities into.
        strategy: ``"uniform"`` for bins of equal width, ``"quantile"`` for equal weight.
        labels: Every class, sorted, as the columns of the scores then are.
        sample_weight: A weight for each row, which counts as that many copies of it.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    >>> calibration_curve([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75], n_bins=2)
    (array([0.5, 1. ]), array([0.25, 0.75]))
    """
    rows = y_true.rows
    checks.one_of("strategy", strategy, ("uniform", "quantile"))
    bins = _bins(rows, n_bins, strategy, pos_label, labels)

    def formula(stats: StatisticValues) -> tuple[Array, Array]:
        weight, happened, predicted = bins(stats)
        return (happened / weight)[weight > 0], (predicted / weight)[weight > 0]

    return deferred(formula)


def _bins(
    rows: Rows, n_bins: int, strategy: str, pos_label: Any, labels: ArrayLike | None
) -> Formula:
    """Reads each bin's weight, the weight of its events, and its total probability."""
    checks.integer("n_bins", n_bins, 1, MOST_BINS)
    require_one_class_per_row(rows, "calibration")
    rows.widen(columns=False)  # The edges are float64 numbers.
    p = predictions.probabilities(rows, softmax=True)
    source = predictions.source_of(rows, "probabilities")
    name = f"{n_bins} {strategy} bins for {spelling_of_problem(labels, pos_label)}"
    if not p.shape:
        happened = predictions.positive_rows(rows, source, pos_label, strict=True)
    elif pos_label is None:
        likeliest = xp.argmax(rows.real(source, finite=False), axis=-1)
        happened, p = likeliest == true_column(rows), predictions.highest_probability(rows)
    else:
        column, name = rows.classes.positive_column(source, pos_label), f"{name} by its column"
        happened, p = true_column(rows) == column, p[..., column]
    if strategy == "uniform":
        index = _uniform_bin(rows, p, n_bins)
        if source == "logits" and rows.column(source).shape:
            index = xp.doubted(index, _is_near_an_edge(p, n_bins))
    else:
        rows.widen()
        index = xp.searchsorted(cut_points(rows, p, n_bins), p)
    events = rows.histogram(f"events in {name}", index * 2 + happened, (n_bins, 2))
    predicted = rows.histogram(f"probability in {name}", index, (n_bins,), p)

    def read(stats: StatisticValues) -> tuple[Array, Array, Array]:
        table = events(stats)
        return stats.xp.sum(table, axis=-1), table[..., 1], predicted(stats)

    return read


def _is_near_an_edge(p: Term, n_bins: int) -> Term:
    """An inner one, and within the error of a softmax in float32."""
    nearest = xp.ceil(p * n_bins - 0.5)
    return (xp.abs(p * n_bins - nearest) < 4e-6 * nearest) & (nearest < n_bins)


def _uniform_bin(rows: Rows, p: Term, n_bins: int) -> Term:
    edges = predictions.rounded_down(np.linspace(0, 1, n_bins + 1), rows.schema.bits)
    edges[0] = -1
    nearest = (p * n_bins + 0.5).astype(INDEX)
    edge = xp.lookup(rows.graph.constant(edges), nearest)
    return xp.minimum(nearest - (p <= edge), n_bins - 1)
