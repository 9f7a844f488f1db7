"""Scores that compare the errors, or the predictions, with the variance of the truth."""

from math import inf, nan
from typing import Any

from .._typing import Array, ArrayLike, Namespace, Result
from ..backends.terms import REAL
from ..engine.metric import metric
from ..statistics.moments import Centre, Deviation, centre, comoment, spread
from ..statistics.order import ranks
from ..statistics.rows import Rows, Slot
from ..statistics.totals import Formula, Totals
from . import options
from .targets import (
    Multioutput,
    averaged,
    error,
    explained,
    mean_of,
    output_average,
    unless_single_row,
    variance_of,
)


def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    force_finite: bool = True,
    mask: ArrayLike | None = None,
) -> Result:
    """The coefficient of determination, ``1 - sum((y - p)**2) / sum((y - mean(y))**2)``.

    A constant truth scores 1 if it is predicted exactly and 0 if not; without ``force_finite``,
    NaN and minus infinity.

    >>> round(r2_score([250, 300, 210, 450, 320], [260, 295, 225, 440, 310]), 6)
    0.983493
    """
    return _r2_score(multioutput, force_finite).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="highest", cellwise=True)
def _r2_score(rows: Rows, multioutput: Multioutput, force_finite: bool) -> Formula:
    squares = rows.sum("squared error", error(rows) * error(rows))
    score = _explained_share(rows, squares, multioutput, force_finite)
    return lambda totals: unless_single_row(rows, totals, score(totals))


def _explained_share(
    rows: Rows, unexplained: Slot, multioutput: Multioutput, force_finite: bool
) -> Formula:
    variance = variance_of(rows, "y_true")
    rows.refuse_underflow(
        f"y_pred in {unexplained.name}", rows.real("y_pred"), variance, unexplained
    )
    average = output_average(rows, multioutput, variance)
    return lambda totals: average(
        totals, explained(totals, unexplained(totals), variance(totals), force_finite)
    )


def adjusted_r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_features: int,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    force_finite: bool = True,
    mask: ArrayLike | None = None,
) -> Result:
    """R2 with a charge for each feature, ``1 - (1 - R2) * (n - 1) / (n - n_features - 1)``.

    Weights count as repeated rows: ``n`` is their sum. It must exceed ``n_features + 1``, or the
    score is NaN.

    >>> round(adjusted_r2_score([0, 1, 2, 3], [1, 1, 2, 3], n_features=1), 6)
    0.7
    """
    return _adjusted_r2_score(n_features, multioutput, force_finite).score(
        y_true, sample_weight, mask, y_pred=y_pred
    )


@metric(reads="values", best="highest")
def _adjusted_r2_score(
    rows: Rows, n_features: int, multioutput: Multioutput, force_finite: bool
) -> Formula:
    options.integer("n_features", n_features, 0)
    r2 = _r2_score.build(rows, multioutput, force_finite)

    def formula(totals: Totals) -> Array:
        n = rows.total_weight(totals)
        freedom = n - n_features - 1
        totals.warn(freedom <= 0, "Adjusted R2 needs more rows, or weight, than n_features + 1.")
        score = r2(totals)
        n, freedom = totals.per_group(n, score), totals.per_group(freedom, score)
        return totals.xp.where(freedom > 0, 1 - (1 - score) * (n - 1) / freedom, nan)

    return formula


def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    force_finite: bool = True,
    mask: ArrayLike | None = None,
) -> Result:
    """``1 - var(y - p) / var(y)``: like R2, but blind to a constant bias.

    >>> explained_variance_score([1, 2, 3], [11, 12, 13])
    1.0
    """
    return _explained_variance_score(multioutput, force_finite).score(
        y_true, sample_weight, mask, y_pred=y_pred
    )


@metric(reads="values", best="highest", cellwise=True)
def _explained_variance_score(rows: Rows, multioutput: Multioutput, force_finite: bool) -> Formula:
    # Each is centred before they are subtracted, so a large bias costs the errors no digits.
    y, p = mean_of(rows, "y_true"), mean_of(rows, "y_pred")
    comoment(rows, p, p)  # Its own spread shows whether a pivot is near enough to the mean.
    errors = spread(rows, "spread of the errors", _squared_difference, y, p)
    return _explained_share(rows, errors, multioutput, force_finite)


def _squared_difference(xp: Namespace, y: Deviation, p: Deviation) -> Any:
    difference = y.offset - p.offset
    return difference * difference


def pearson_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """Linear correlation, ``cov(y, p) / sqrt(var(y) * var(p))``. NaN if either is constant.

    >>> round(pearson_corrcoef([1, 2, 3], [1, 2, 9]), 4)
    0.9177
    """
    return _pearson_corrcoef(multioutput).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="highest", cellwise=True)
def _pearson_corrcoef(rows: Rows, multioutput: Multioutput) -> Formula:
    for name in ("y_true", "y_pred"):
        variance_of(rows, name)
    return _correlation(rows, mean_of(rows, "y_true"), mean_of(rows, "y_pred"), multioutput)


def spearman_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The linear correlation of the ranks. Tied values share their mean rank.

    >>> round(spearman_corrcoef([1, 2, 3], [1, 2, 9]), 4)
    1.0
    """
    return _spearman_corrcoef(multioutput).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="highest", cellwise=True, keeps_rows=True, smooth=False)
def _spearman_corrcoef(rows: Rows, multioutput: Multioutput) -> Formula:
    rows.widen()
    y, p = (
        centre(rows, f"ranks of {name}", ranks(rows, rows.exact(name)).astype(REAL))
        for name in ("y_true", "y_pred")
    )
    return _correlation(rows, y, p, multioutput)


def _correlation(rows: Rows, y: Centre, p: Centre, multioutput: Multioutput) -> Formula:
    yy, pp, yp = comoment(rows, y, y), comoment(rows, p, p), comoment(rows, y, p)

    def formula(totals: Totals) -> Array:
        xp, scale = totals.xp, yy(totals) ** 0.5 * pp(totals) ** 0.5
        totals.warn(scale == 0, "The correlation with a constant is undefined, so it is NaN.")
        value = xp.where((scale > 0) & (scale < inf), totals.divide(yp(totals), scale, nan), nan)
        return totals.within_one(value)

    return averaged(rows, multioutput, formula)
