"""Metrics that rank the labels within each row. Both arguments are (rows, labels)."""

from typing import Any

from .._typing import Array, ArrayLike, Namespace, Result
from ..core.decorator import metric
from ..graph import symbolic as xp
from ..graph.terms import Term
from ..inputs.task import Known, Needs
from ..statistics import predictions
from ..statistics.areas import Height, Steps
from ..statistics.labels import indicator
from ..statistics.ranking import mean_within_row
from ..statistics.rows import Rows
from .ranking import precision

_WITHIN_ROWS: dict[str, Any] = {
    "cellwise": False,
    "smooth": False,
    "needs": lambda **_: Needs("scores", Known.NOTHING, table=True),
}


def _scores(rows: Rows) -> Term:
    if not rows.shape:
        raise ValueError("y_true and y_score must both be (rows, labels)")
    return predictions.scores(rows)


@metric(best="lowest", **_WITHIN_ROWS)
def coverage_error(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """How far down the scores one must go, on average, to pass all of a row's true labels.

    Args:
        y_true: 0 or 1 for each label of each row.
        y_score: A score for each entry of ``y_true``; the highest ranks first.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> coverage_error([[1, 0, 1]], [[0.9, 0.5, 0.2]])
    3.0
    """
    rows = y_true.rows
    _scores(rows)
    score, relevant = predictions.comparable_scores(rows), indicator(rows, "y_true")
    lowest = xp.min(xp.where(relevant, score, xp.max(score, axis=-1)[..., None]), axis=-1)
    depth = xp.sum(score >= lowest[..., None], axis=-1)
    return rows.mean("coverage", depth * xp.any(relevant, axis=-1))


@metric(best="lowest", **_WITHIN_ROWS)
def label_ranking_loss(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean share of a row's true-false pairs of labels that the true one does not win.

    Args:
        y_true: 0 or 1 for each label of each row.
        y_score: A score for each entry of ``y_true``; the highest ranks first.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> label_ranking_loss([[1, 0, 1]], [[0.9, 0.5, 0.2]])
    0.5
    """
    rows = y_true.rows
    score, relevant = _scores(rows), indicator(rows, "y_true")
    return rows.mean(
        "misordered pairs", mean_within_row(rows, score, relevant, Height(_share_not_below))
    )


def _share_not_below(xp: Namespace, steps: Steps) -> Array:
    return steps.fp / steps.negatives


@metric(best="highest", **_WITHIN_ROWS)
def label_ranking_average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean over rows of the average precision of each row's labels; 1 for a row with none.

    Args:
        y_true: 0 or 1 for each label of each row.
        y_score: A score for each entry of ``y_true``; the highest ranks first.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(label_ranking_average_precision_score([[1, 0, 1]], [[0.9, 0.5, 0.2]]), 4)
    0.8333
    """
    rows = y_true.rows
    score, relevant = _scores(rows), indicator(rows, "y_true")
    of_row = mean_within_row(rows, score, relevant, Height(precision)) + ~xp.any(relevant, axis=-1)
    return rows.mean("label ranking precision", of_row)
