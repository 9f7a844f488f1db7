"""Metrics that rank the labels or documents within each row. Both arguments are (rows, labels)."""

from math import inf
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike, Namespace, Result
from ..backends import Backend
from ..core.decorator import metric
from ..graph import symbolic as xp
from ..graph.terms import Term
from ..inputs import checks
from ..inputs.errors import Cause
from ..inputs.task import Known, Needs
from ..statistics import predictions
from ..statistics.areas import Height, Steps
from ..statistics.labels import indicator
from ..statistics.ranking import mean_within_row, sorted_within_rows
from ..statistics.rows import Rows
from ..statistics.runs import Runs
from ..statistics.values import nonzero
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


@metric(best="highest", **_WITHIN_ROWS)
def dcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    log_base: float = 2,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean over rows of ``sum(gain / log(1 + rank))``, over the ``k`` highest scores.

    Tied documents share their discounts equally. ``ignore_ties`` changes nothing.

    Args:
        y_true: Each document's gain, with a row for each query.
        y_score: A score for each entry of ``y_true``; the highest ranks first.
        k: How many of the highest scores count; by default all.
        log_base: The base of the discount's logarithm.
        sample_weight: A weight for each row, which counts as that many copies of it.
        ignore_ties: Accepted for scikit-learn's sake.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> dcg_score([[3, 0, 2]], [[0.9, 0.5, 0.2]])
    4.0
    """
    rows = y_true.rows
    checks.number("log_base", log_base, "positive, and not 1", lambda x: 0 < x < inf and x != 1)
    mean = rows.mean(f"discounted gain to rank {k}", _gain(rows, _scores(rows), k))
    return lambda stats: mean(stats) * float(np.log2(log_base))


@metric(best="highest", **_WITHIN_ROWS)
def ndcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean over rows of ``dcg_score`` over that of the ideal order; 0 for a row without gain.

    Args:
        y_true: Each document's gain, with a row for each query.
        y_score: A score for each entry of ``y_true``; the highest ranks first.
        k: How many of the highest scores count; by default all.
        sample_weight: A weight for each row, which counts as that many copies of it.
        ignore_ties: Accepted for scikit-learn's sake.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(ndcg_score([[3, 0, 2]], [[0.9, 0.5, 0.2]]), 4)
    0.9386
    """
    rows = y_true.rows
    gain, ideal = _gain(rows, _scores(rows), k), _gain(rows, None, k)
    rows.require_within(rows.real("y_true"), 0, inf, "y_true", Cause.NEGATIVE)
    return rows.mean(f"normalised gain to rank {k}", gain / (ideal + (ideal == 0)))


def _gain(rows: Rows, score: Term | None, k: int | None) -> Term:
    """A row's discounted gain in the order of the scores, or without any in the ideal order."""
    if k is not None:
        checks.integer("k", k, 1)
    rank = np.arange(1, rows.shape[0] + 1)
    discounts = rows.graph.constant((rank <= (k or inf)) / np.log2(rank + 1))
    return xp.rowwise(_discounted, rows.real("y_true"), score, discounts)


def _discounted(backend: Backend, gains: Array, score: Array | None, discounts: Array) -> Array:
    xp = backend.xp
    if score is None:
        return backend.total(xp.sort(gains, axis=-1) * xp.flip(discounts), axis=-1)
    scores, (ordered,), segments = sorted_within_rows(backend, score, (gains,))
    runs = Runs(backend, scores, segments, gains.shape[0])
    lengths = runs.edges[1:] - runs.edges[:-1]
    if not (backend.host and lengths.shape == scores.shape):  # Tied documents share their gains.
        run = runs.numbers()
        totals = backend.scatter_add(run, ordered, lengths.shape[0])
        ordered = backend.lookup(totals / nonzero(xp, xp.astype(lengths, backend.real)), run)
    return backend.total(xp.reshape(ordered, gains.shape) * discounts, axis=-1)
