"""Metrics of medians and other quantiles."""

from collections.abc import Sequence
from typing import cast

from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..formulas import Multioutput, average_outputs
from ..inputs import checks
from ..inputs.task import Known, Needs
from ..tracing.order import minus_quantile, quantile
from .guards import explained, unless_single_row


def _pinball(errors: Array, *levels: float) -> Array:
    """At one quantile, or at one for each column."""
    for level in levels:
        checks.number("alpha", level, "between 0 and 1", lambda x: 0 <= x <= 1)
    xp = array_namespace(errors)
    alpha = (
        xp.asarray(levels, dtype=errors.dtype, device=errors.device) if levels[1:] else levels[0]
    )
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


@metric(
    best="lowest",
    stable=True,
    row_ndim=lambda alpha, **_: 0 if isinstance(alpha, tuple) else None,
    needs=lambda alpha, **_: Needs(
        "values", Known.NOTHING, quantiles=alpha if isinstance(alpha, tuple) else ()
    ),
)
def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float | Sequence[float] = 0.5,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``alpha * (y - p)`` where that is positive, else ``(1 - alpha) * (p - y)``.

    For a list of quantiles, ``y_pred`` has the shape of ``y_true`` and a last axis of those, and
    they are the outputs.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        alpha: The quantile that ``y_pred`` estimates, or a list of them.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> mean_pinball_loss([1, 1], [0, 3], alpha=0.75)
    0.625
    """
    if not isinstance(alpha, tuple | list):
        return average_outputs(_pinball(y_true - y_pred, cast(float, alpha)), multioutput, y_true)
    if len(alpha) != (count := y_pred.shape[1] if y_pred.ndim > 1 else 1):
        raise ValueError(
            f"alpha lists {len(alpha)} quantiles, but y_pred has {count} for each entry of y_true. "
            "Give it the shape of y_true, and a last axis of quantiles"
        )
    errors = (y_true[:, None] if count > 1 else y_true) - y_pred
    return average_outputs(_pinball(errors, *alpha), multioutput, y_pred)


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
