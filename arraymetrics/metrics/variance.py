"""Scores that compare the errors, or the predictions, with the variance of the truth."""

from math import inf, nan

from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..formulas import Multioutput, average_outputs, covariance, warn_if
from ..inputs import checks
from ..tracing.order import ranks
from .guards import explained, refuse_vanished_errors, unless_single_row, within_one


def _r2(y_true: Array, y_pred: Array, multioutput: Multioutput, force_finite: bool) -> Array:
    xp = array_namespace(y_true, y_pred)
    errors, variance = y_true - y_pred, xp.var(y_true, axis=0)
    refuse_vanished_errors(errors, y_true, y_pred, centred=False)
    score = explained(xp.mean(errors**2, axis=0), variance, force_finite=force_finite)
    return unless_single_row(average_outputs(score, multioutput, y_true, variance), y_true)


def _correlation(x: Array, y: Array) -> Array:
    xp = array_namespace(x, y)
    scale = xp.std(x, axis=0) * xp.std(y, axis=0)
    is_defined = (scale > 0) & (scale < inf)
    value = xp.where(is_defined, covariance(x, y) / xp.where(is_defined, scale, 1.0), nan)
    message = "The correlation with a constant is undefined, so it is NaN."
    return warn_if(scale == 0, message, within_one(value))


@metric(best="highest", stable=True)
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

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, ``"variance_weighted"``, or a weight
            for each output.
        force_finite: Whether a constant truth scores 1 or 0, and not NaN or minus infinity.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> round(r2_score([250, 300, 210, 450, 320], [260, 295, 225, 440, 310]), 6)
    0.983493
    """
    return _r2(y_true, y_pred, multioutput, force_finite)


@metric(best="highest", stable=True, cellwise=False)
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

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        n_features: How many features the model was fitted on.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, ``"variance_weighted"``, or a weight
            for each output.
        force_finite: Whether a constant truth scores 1 or 0, and not NaN or minus infinity.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> round(adjusted_r2_score([0, 1, 2, 3], [1, 1, 2, 3], n_features=1), 6)
    0.7
    """
    checks.integer("n_features", n_features, 0)
    xp = array_namespace(y_true, y_pred)
    r2, n = _r2(y_true, y_pred, multioutput, force_finite), y_true.shape[0]
    freedom = xp.asarray(n - n_features - 1, dtype=r2.dtype, device=r2.device)
    adjusted = xp.where(freedom > 0, 1 - (1 - r2) * (n - 1) / freedom, nan)
    message = "Adjusted R2 needs more rows, or weight, than n_features + 1."
    return warn_if(freedom <= 0, message, adjusted)


@metric(best="highest", stable=True)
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

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, ``"variance_weighted"``, or a weight
            for each output.
        force_finite: Whether a constant truth scores 1 or 0, and not NaN or minus infinity.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> explained_variance_score([1, 2, 3], [11, 12, 13])
    1.0
    """
    xp = array_namespace(y_true, y_pred)
    errors, variance = y_true - y_pred, xp.var(y_true, axis=0)
    refuse_vanished_errors(errors, y_true, y_pred, centred=True)
    score = explained(xp.var(errors, axis=0), variance, force_finite=force_finite)
    return average_outputs(score, multioutput, y_true, variance)


@metric(best="highest", stable=True)
def pearson_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """Linear correlation, ``cov(y, p) / sqrt(var(y) * var(p))``. NaN if either is constant.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> round(pearson_corrcoef([1, 2, 3], [1, 2, 9]), 4)
    0.9177
    """
    return average_outputs(_correlation(y_true, y_pred), multioutput, y_true)


@metric(best="highest", keeps_rows=True, smooth=False)
def spearman_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The linear correlation of the ranks. Tied values share their mean rank.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> round(spearman_corrcoef([1, 2, 3], [1, 2, 9]), 4)
    1.0
    """
    return average_outputs(_correlation(ranks(y_true), ranks(y_pred)), multioutput, y_true)
