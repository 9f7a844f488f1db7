"""Metrics of medians and other quantiles."""

from .._typing import Array, ArrayLike, Result
from ..backends import symbolic as xp
from ..backends.terms import Term
from ..engine.metric import metric
from ..statistics.order import quantile
from ..statistics.rows import Rows
from ..statistics.sample import value_of
from ..statistics.totals import Formula, Totals
from . import options
from .targets import (
    Multioutput,
    averaged,
    error,
    explained,
    output_average,
    unless_single_row,
    words,
)


def median_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The median of ``|y - p|``; midway, where exactly half the weight is on each side of a gap.

    >>> median_absolute_error([0, 0, 0, 0], [1, 2, 4, 100])
    3.0
    """
    return _median_absolute_error(multioutput).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="lowest", cellwise=True, keeps_rows=True)
def _median_absolute_error(rows: Rows, multioutput: Multioutput) -> Formula:
    return averaged(rows, multioutput, value_of(rows, quantile(rows, xp.abs(error(rows)), 0.5)))


def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``alpha * (y - p)`` where that is positive, else ``(1 - alpha) * (p - y)``.

    >>> mean_pinball_loss([1, 1], [0, 3], alpha=0.75)
    0.625
    """
    return _mean_pinball_loss(alpha, multioutput).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="lowest", cellwise=True)
def _mean_pinball_loss(rows: Rows, alpha: float, multioutput: Multioutput) -> Formula:
    total, weight = _pinball(rows, "errors", error(rows), alpha), rows.weight_per(rows.shape)
    return averaged(rows, multioutput, lambda totals: total(totals) / weight(totals))


def _pinball(rows: Rows, name: str, errors: Term, alpha: float) -> Formula:
    options.number("alpha", alpha, "between 0 and 1", lambda x: 0 <= x <= 1)
    excess = xp.maximum(errors, 0.0)
    above = rows.sum(f"positive {name}", excess)
    below = rows.sum(f"negative {name}", excess - errors)
    return lambda totals: alpha * above(totals) + (1 - alpha) * below(totals)


def d2_pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """One minus the pinball loss over that of always predicting the truth's ``alpha`` quantile.

    >>> d2_pinball_score([1, 2, 3], [1, 3, 3], alpha=0.5)
    0.5
    """
    return _d2_pinball_score(alpha, multioutput).score(y_true, sample_weight, mask, y_pred=y_pred)


def d2_absolute_error_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """One minus the absolute error over that of always predicting the truth's median.

    >>> d2_absolute_error_score([1, 2, 3], [1, 3, 3])
    0.5
    """
    return _d2_pinball_score(0.5, multioutput).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="highest", cellwise=True, keeps_rows=True)
def _d2_pinball_score(rows: Rows, alpha: float, multioutput: Multioutput) -> Formula:
    loss = _pinball(rows, "errors", error(rows), alpha)
    y, low_bits = words(rows, "y_true")
    deviation = y - rows.of_own_group(quantile(rows, rows.exact("y_true"), alpha))
    if low_bits is not None:  # That quantile was rounded to a float; find what is left of it.
        deviation = deviation + low_bits
        deviation = deviation - rows.of_own_group(quantile(rows, deviation, alpha))
    null_loss = _pinball(rows, f"deviations from the {alpha} quantile", deviation, alpha)
    average = output_average(rows, multioutput)

    def formula(totals: Totals) -> Array:
        score = average(totals, explained(totals, loss(totals), null_loss(totals)))
        return unless_single_row(rows, totals, score)

    return formula
