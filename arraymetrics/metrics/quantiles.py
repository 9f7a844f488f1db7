"""Metrics of medians and other quantiles."""

from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..formulas import Multioutput, average_outputs
from ..inputs import checks
from ..tracing.order import minus_quantile, quantile
from .guards import explained, unless_single_row


def _pinball(errors: Array, alpha: float) -> Array:
    checks.number("alpha", alpha, "between 0 and 1", lambda x: 0 <= x <= 1)
    xp = array_namespace(errors)
    excess = xp.maximum(errors, 0.0)
    return alpha * xp.mean(excess, axis=0) + (1 - alpha) * xp.mean(excess - errors, axis=0)


def _d2(y_true: Array, y_pred: Array, alpha: float, multioutput: Multioutput) -> Array:
    loss = _pinball(y_true - y_pred, alpha)
    score = explained(loss, _pinball(minus_quantile(y_true, alpha), alpha))
    return unless_single_row(average_outputs(score, multioutput, y_true), y_true)


@metric(best="lowest", stable=True, keeps_rows=True)
def median_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The median of ``|y - p|``; midway, where exactly half the weight is on each side of a gap.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> median_absolute_error([0, 0, 0, 0], [1, 2, 4, 100])
    3.0
    """
    xp = array_namespace(y_true, y_pred)
    return average_outputs(quantile(xp.abs(y_true - y_pred), 0.5), multioutput, y_true)


@metric(best="lowest", stable=True)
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

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        alpha: The quantile that ``y_pred`` estimates.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> mean_pinball_loss([1, 1], [0, 3], alpha=0.75)
    0.625
    """
    return average_outputs(_pinball(y_true - y_pred, alpha), multioutput, y_true)


@metric(best="highest", stable=True, keeps_rows=True)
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

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        alpha: The quantile that ``y_pred`` estimates.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> d2_pinball_score([1, 2, 3], [1, 3, 3], alpha=0.5)
    0.5
    """
    return _d2(y_true, y_pred, alpha, multioutput)


@metric(best="highest", stable=True, keeps_rows=True)
def d2_absolute_error_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """One minus the absolute error over that of always predicting the truth's median.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> d2_absolute_error_score([1, 2, 3], [1, 3, 3])
    0.5
    """
    return _d2(y_true, y_pred, 0.5, multioutput)
