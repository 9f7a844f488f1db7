"""Errors of forecasts: scaled ones for points, and proper scores for ensembles and intervals."""

from math import inf

import numpy as np
from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..formulas import Multioutput, average_outputs, warn_if
from ..inputs import checks
from ..inputs.errors import Cause
from ..tracing.hints import may_be_infinite, named, unbounded
from .guards import require, require_above
from .naive import as_column_if_traced, naive_errors, scale_of_outputs


@metric(best="lowest", stable=True)
def weighted_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """``sum(|y - p|) / sum(|y|)``, as a fraction. Unlike MAPE, it is defined where some truth is 0.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> weighted_absolute_percentage_error([10, 30, 0], [12, 29, 1])
    0.1
    """
    xp = array_namespace(y_true, y_pred)
    errors, size = xp.sum(xp.abs(y_true - y_pred), axis=0), xp.sum(xp.abs(y_true), axis=0)
    ratio = xp.where(size < inf, errors / size, xp.nan)
    ratio = warn_if(size == 0, "y_true is 0 throughout, so WAPE is undefined.", ratio)
    return average_outputs(ratio, multioutput, y_true)


@metric(
    best="lowest",
    stable=True,
    optional=("scale",),
    rewrite=as_column_if_traced,
    prepare=lambda y_train, seasonality, **_: {"y_train": naive_errors(y_train, seasonality)},
)
def mean_absolute_scaled_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    y_train: ArrayLike | None = None,
    seasonality: int = 1,
    *,
    scale: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``|y - p|``, over that of the naive forecast of the training series.

    The naive forecast of each value is the one ``seasonality`` steps before it. Time runs along the
    first axis, and each output is a series of its own.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        y_train: The history of each series. NaN marks a gap, or the time before a series starts.
        seasonality: The length of a season, in steps.
        scale: In place of ``y_train``, for rows of many series: the naive error of each row's own.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> mean_absolute_scaled_error([7, 9], [8, 9], y_train=[1, 3, 5])
    0.25
    """
    if (y_train is None) == (scale is None):
        raise ValueError("mean_absolute_scaled_error needs one of y_train= and scale=")
    xp = array_namespace(y_true, y_pred)
    errors = xp.abs(y_true - y_pred)
    if scale is not None:
        if seasonality != 1 or scale.shape[1:] not in ((), y_true.shape[1:]):
            raise ValueError(
                "scale= needs an entry for each row, or the shape of y_true; and as it has the "
                "season in it already, no seasonality="
            )
        require_above(scale, 0, Cause.NOT_POSITIVE)
        scale = scale[:, None] if scale.ndim < errors.ndim else scale
        return average_outputs(xp.mean(errors / scale, axis=0), multioutput, y_true)
    naive = scale_of_outputs(y_train, y_true)
    message = "y_train repeats itself exactly, so the naive error is 0 and MASE is undefined."
    ratio = warn_if(bool(np.any(naive == 0)), message, xp.mean(errors, axis=0) / naive)
    return average_outputs(ratio, multioutput, y_true)


@metric(best="lowest", stable=True, row_ndim=0)
def crps_score(
    y_true: ArrayLike,
    ensemble: ArrayLike,
    fair: bool = False,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The continuous ranked probability score, ``mean(|x - y|) - mean(|x - x'|) / 2``.

    Args:
        y_true: The true values, of any shape.
        ensemble: That shape, with a last axis of members.
        fair: Whether to pair only distinct members, so that an ensemble's size does not matter.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> crps_score([1.0], [[0.0, 2.0]])
    0.5
    """
    xp = array_namespace(y_true, ensemble)
    members = ensemble.shape[1] if ensemble.ndim > 1 else 1
    if fair and members < 2:
        raise ValueError("fair=True needs an ensemble of two members or more, along the last axis")
    if ensemble.ndim == 1:
        return xp.mean(named(xp.abs(ensemble - y_true), f"CRPS, fair={bool(fair)}"))
    # Each sorted member scores as a quantile does under the pinball loss, so that nothing cancels.
    rank = xp.arange(members, dtype=ensemble.dtype, device=ensemble.device)
    level = rank / (members - 1) if fair else (rank + 0.5) / members
    errors = xp.sort(ensemble, axis=-1) - y_true[:, None]
    pinball = xp.maximum(errors * (1 - level), errors * -level)
    return xp.mean(named(2 * xp.mean(pinball, axis=-1), f"CRPS, fair={bool(fair)}"))


def _ends(lower: Array, upper: Array) -> tuple[Array, Array]:
    if lower.ndim > 1 or upper.ndim > 1:
        raise ValueError("lower and upper must have the shape of y_true; score each level alone")
    lower, upper = unbounded(lower, -inf), unbounded(upper, inf)
    require(lower <= upper, "lower", Cause.CROSSED)
    return lower, upper


@metric(stable=True, smooth=False, row_ndim=0)
def interval_coverage(
    y_true: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The share of true values that lie in their intervals, ends included.

    Args:
        y_true: The true values, of any shape.
        lower: Each interval's lower end, which may be minus infinity.
        upper: Its upper end, which may be infinity.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> interval_coverage([1, 5], [0, 0], [2, 2])
    0.5
    """
    xp, (lower, upper) = array_namespace(y_true, lower, upper), _ends(lower, upper)
    return xp.mean(xp.astype((lower <= y_true) & (y_true <= upper), y_true.dtype))


@metric(best="lowest", stable=True, row_ndim=0)
def interval_score(
    y_true: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    alpha: float = 0.1,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean width of the intervals, plus ``2 / alpha`` times how far the truth falls outside.

    Args:
        y_true: The true values, of any shape.
        lower: Each interval's lower end, which may be minus infinity.
        upper: Its upper end, which may be infinity.
        alpha: The share of values that the intervals are meant to miss: 0.1 for 90% coverage.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> interval_score([1, 3], [0, 0], [2, 2], alpha=0.5)
    4.0
    """
    checks.number("alpha", alpha, "between 0 and 1", lambda x: 0 < x < 1)
    xp, (lower, upper) = array_namespace(y_true, lower, upper), _ends(lower, upper)
    outside = xp.clip(lower - y_true, 0.0) + xp.clip(y_true - upper, 0.0)
    return xp.mean(may_be_infinite(upper - lower + 2 / alpha * outside))
